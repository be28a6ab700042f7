// The thread pool: nesting, exceptions, and results that no thread count changes.
#include "runtime/parallel.hpp"

#include <future>

#include "tests/check.hpp"

namespace lsq::test {
namespace {

// Enough work for any loop to be offered to other threads.
constexpr double kHeavy = 1e12;
constexpr int kThreadCounts[] = {1, 2, 5, 16};

// Returns once `count` callers are inside at the same time, or fails after a minute.
void meet(std::atomic<int>& arrived, int count) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (++arrived; arrived < count; std::this_thread::yield())
    CHECK(std::chrono::steady_clock::now() < deadline);
}

void check_nested_loops(int thread_count) {
  const Threads threads(thread_count);
  std::vector<std::atomic<int>> runs(5 * 7 * 11);
  parallel_for(5, kHeavy, [&](Index i) {
    parallel_for(7, kHeavy, [&](Index j) {
      parallel_pieces({0, 11}, 3, kHeavy, [&](Range piece) {
        for (Index k = piece.begin; k < piece.end; ++k) ++runs[(i * 7 + j) * 11 + k];
      });
    });
  });
  for (const auto& count : runs) CHECK(count == 1);
}

TEST(nested_loops_run_every_task_once) {
  for (const int count : kThreadCounts) {
    describe("threads", {count});
    for (int repeat = 0; repeat < 20; ++repeat) check_nested_loops(count);
  }
  parallel_for(0, kHeavy, [](Index) { CHECK(false); });
}

TEST(idle_threads_join_nested_loops) {
  const Threads threads(6);
  std::atomic<int> arrived = 0;
  parallel_for(2, kHeavy,
               [&](Index) { parallel_for(3, kHeavy, [&](Index) { meet(arrived, 6); }); });
  CHECK(arrived == 6);
}

TEST(several_callers_share_the_pool) {
  std::vector<std::future<void>> callers;
  for (const int count : kThreadCounts) {
    callers.push_back(std::async(std::launch::async, [count] {
      for (int repeat = 0; repeat < 20; ++repeat) check_nested_loops(count);
    }));
  }
  for (auto& caller : callers) caller.get();
}

TEST(an_exception_leaves_nested_loops_after_their_tasks_end) {
  for (const int count : kThreadCounts) {
    for (Index thrower = 0; thrower < 36; ++thrower) {
      describe("threads, failing task", {count, thrower});
      const Threads threads(count);
      const Call call([](const char*, double) {});
      std::atomic<int> running = 0;
      // The other tasks are cancelled at their checkpoints, which must not hide the first error.
      CHECK(throws<NonFinite>([&] {
        parallel_for(6, kHeavy, [&](Index i) {
          parallel_for(6, kHeavy, [&](Index j) {
            checkpoint();
            if (6 * i + j == thrower) throw NonFinite();
            ++running;
            std::this_thread::yield();
            --running;
          });
        });
      }));
      CHECK(running == 0);
    }
    check_nested_loops(count);
  }
}

TEST(reductions_merge_in_task_order) {
  struct Sequence {
    Indices tasks;
    void merge(const Sequence& right) {
      tasks.insert(tasks.end(), right.tasks.begin(), right.tasks.end());
    }
  };
  for (const int count : kThreadCounts) {
    const Threads threads(count);
    for (Index tasks = 1; tasks <= 35; ++tasks) {
      describe("threads, tasks", {count, tasks});
      const auto merged = parallel_reduce(tasks, kHeavy, [](Index i) { return Sequence{{i}}; });
      CHECK(merged.tasks == indices({0, tasks}));
    }
  }
}

TEST(nested_sums_do_not_depend_on_the_thread_count) {
  // Terms of very different sizes make the rounding depend on the order.
  const Array2d terms = random_array(13, 37).array() * (30 * random_array(13, 37)).array().exp();
  const auto sum_on = [&](int count) {
    const Threads threads(count);
    return parallel_sum(terms.rows(), kHeavy, [&](Index i) {
      return parallel_sum(terms.cols(), kHeavy, [&](Index j) { return terms(i, j); });
    });
  };
  CHECK(std::abs(sum_on(1) - terms.sum()) <= 1e-13 * terms.cwiseAbs().sum());
  for (const int count : kThreadCounts) CHECK(sum_on(count) == sum_on(1));
}

TEST(a_pipeline_orders_its_steps) {
  for (const int count : kThreadCounts) {
    const Threads threads(count);
    Pipeline pipeline;
    Indices order;
    parallel_for(40, kHeavy, [&](Index step) {
      if (step > 0) pipeline.wait_for(step - 1);
      order.push_back(step);
      pipeline.publish(step);
    });
    CHECK(order == indices({0, 40}));
  }
}

}  // namespace
}  // namespace lsq::test
