// The lasso's updated factor, its screens' error bounds, and the optimality of its solvers.
#include "lasso/descent.hpp"
#include "lasso/qr_newton.hpp"
#include "lasso/solver.hpp"
#include "tests/storages.hpp"

namespace lsq::test {
namespace {

// Keeps the factor of the rows and columns `members` of a matrix, and checks it by a solve.
struct FactorOfSubmatrix {
  const Array2d& matrix;
  Indices members = {};
  UpdatedCholesky factor = {};

  void add(Range added, bool from_scratch) {
    for (Index j = added.begin; j < added.end; ++j) members.push_back(j);
    const auto column = [&](Index j, double* upper) {
      for (Index i = 0; i <= j; ++i) upper[i] = matrix(members[i], members[j]);
    };
    from_scratch ? factor.factor(std::ssize(members), column) : factor.append(added.size(), column);
    check();
  }

  void remove(Index position) {
    const Vector x = random_array(factor.size(), 1);
    factor.solve(naive_cross(matrix(members, members), x));
    members.erase(members.begin() + position);
    factor.remove(position, x[position]);
    Indices kept = indices({0, x.size()});
    std::erase(kept, position);
    CHECK_CLOSE(factor.solution(), x(kept), 1e-12);
    check();
  }

  void check() {
    CHECK(factor.size() == std::ssize(members));
    Vector rhs = random_array(factor.size(), 1);
    rhs.head(random_index(factor.size())).setZero();
    CHECK_CLOSE(naive_cross(matrix(members, members), factor.solve(rhs)), rhs, 1e-12);
  }
};

TEST(updated_cholesky_follows_appends_and_removals) {
  const Array2d x = random_array(900, 640);
  const Array2d matrix = naive_cross(x, x);
  for (const Index start : {1, 7, 8, 9, 48, 49, 63, 64, 65, 128, 513}) {
    FactorOfSubmatrix sub{matrix};
    sub.add({0, start}, true);
    Index next = start;
    for (const Index count : {1, 3, 7, 13, 49, 50}) {
      describe("start, appended", {start, count});
      sub.add({next, next + count}, false);
      next += count;
      const Index size = sub.factor.size();
      sub.remove(count == 1 ? 0 : count == 3 ? size - 1 : random_index(size));
    }
    // Enough to have the holes closed.
    for (Index count = 0; count < 60; ++count) sub.remove(random_index(sub.factor.size()));
    sub.add({next, next + 3}, false);
  }
}

TEST(updated_cholesky_steps_along_a_null_direction) {
  for (const Index size : {5, 70}) {
    Array2d x = random_array(100, size);
    x.col(size - 1) = x.col(0);
    const Array2d matrix = naive_cross(x, x);
    UpdatedCholesky factor;
    factor.factor(size, [&](Index j, double* upper) { std::copy_n(&matrix(0, j), j + 1, upper); });
    const Vector step = factor.solve(Vector::Unit(size, 0));
    CHECK(step[0] > 1e9);
    CHECK_CLOSE(step / step[0], Vector::Unit(size, 0) - Vector::Unit(size, size - 1), 1e-9);
  }
}

TEST(updated_cholesky_stays_finite_over_many_dependent_columns) {
  constexpr Index kSize = 150;
  UpdatedCholesky factor;
  factor.factor(kSize, [](Index j, double* upper) {
    for (Index i = 0; i <= j; ++i) upper[i] = std::exp(-1e-3 * (i - j) * (i - j));
  });
  const Vector rhs = random_array(kSize, 1);
  const Vector step = factor.solve(rhs);
  CHECK(step.allFinite() && step.dot(rhs) > 0);
}

// The bounds must hold, and be small enough to clear columns: under `useful` of ‖x‖‖v‖.
void check_screen(const Screen& screen, const Array2d& x, const Vector& center, const Array2d& v,
                  double useful) {
  const Array2d exact = naive_cross(transformed(x, center), v);
  Indices columns;
  for (Index j = 0; j < x.cols(); ++j) {
    if (j % 5 != 3) columns.push_back(j);
  }
  Indices visits(columns.size());
  screen.products(columns, v, [&](Index first, const Array2d& products, const Vector& errors) {
    for (Index c = 0; c < products.rows(); ++c) {
      const Index j = columns[first + c];
      ++visits[first + c];
      CHECK(errors[c] <= useful * x.col(j).stableNorm() + 1e-7);
      for (Index t = 0; t < v.cols(); ++t)
        CHECK(std::abs(products(c, t) - exact(j, t)) <= errors[c] * v.col(t).norm());
    }
  });
  CHECK(visits == Indices(columns.size(), 1));
}

Vector means_of(const Array2d& x) { return x.colwise().mean().transpose(); }

Array2d centred(const Array2d& x) { return transformed(x, means_of(x)); }

TEST(screens_keep_within_their_bounds) {
  const std::pair<Index, Index> shapes[] = {{5, 3},    {31, 6},    {33, 650},
                                            {1023, 9}, {1025, 21}, {2100, 7}};
  for (const auto& [n, p] : shapes) {
    for_storages(n, p, [&](const Stored& x) {
      const Index rows = x.values.rows();
      const Vector center = means_of(x.values);
      // With no budget, a screen reads the matrix itself.
      for (const double budget : {0.0, 1e9}) {
        const auto screen = make_screen(x.matrix, center, budget);
        CHECK(screen->bytes() <= budget);
        for (const Index width : {1, 2, 5, 13}) {
          const Array2d v = centred(random_array(rows, width));
          check_screen(*screen, x.values, center, v, 0.3 / std::sqrt(rows));
          // Nearly parallel residuals, as on a path, which the screen of genotypes compresses.
          const Array2d path = v.col(0).replicate(1, width) + 1e-3 * v;
          check_screen(*screen, x.values, center, path, 0.3 / std::sqrt(rows));
        }
      }
    });
  }
}

TEST(the_16_bit_screen_survives_extreme_columns) {
  for (const Index n : {1024, 3001}) {
    describe("rows", {n});
    Array2d x = random_array(n, 8);
    x.col(0) = x.col(0).cwiseSign();  // the largest sums that 32 bits must hold
    x.col(1).setZero();
    x(n - 1, 2) = 1e6;  // one entry that takes the whole range
    x.col(4) *= 1e150;
    x.col(5) *= 1e-150;
    x.col(6).array() += 1e8;
    const Vector center = means_of(x);
    const Array2d v = centred(x(Eigen::indexing::all, Indices{0, 1, 2, 7}));
    const DenseMatrix<double> matrix = view_of(x);
    check_screen(*make_quantized_screen(matrix, center), x, center, v, 5e-3);
  }
}

// Columns that share one factor, of which five have an effect.
struct Example {
  Array2d x;
  LassoProblem problem;
  Array2d z;

  Example(Index n, Index p) : x(random_array(n, p) + random_array(n, 1).replicate(1, p)) {
    problem.root_weights = Vector::Ones(n);
    problem.basis = Array2d::Constant(n, 1, 1 / std::sqrt(n));
    problem.y = centred(x.leftCols(5).rowwise().sum() + random_array(n, 1)).normalized();
    problem.center = means_of(x);
    problem.scale = centred(x).colwise().norm().cwiseInverse().transpose();
    problem.l1_factor = 1 + 0.1 * random_array(p, 1).array();
    problem.l2_factor = 1 + 0.5 * random_array(p, 1).array();
    z = transformed(x, problem.center, {}, problem.scale);
  }

  // The largest error in the optimality conditions.
  double violation(Penalty penalty, const Vector& b) const {
    const Vector products = naive_cross(z, problem.y - naive_times(z, b));
    double worst = 0;
    for (Index j = 0; j < b.size(); ++j) {
      const double gradient = products[j] - penalty.l2 * problem.l2_factor[j] * b[j];
      const double threshold = penalty.l1 * problem.l1_factor[j];
      worst = std::max(worst, b[j] == 0 ? std::abs(gradient) - threshold
                                        : std::abs(gradient - std::copysign(threshold, b[j])));
    }
    return b.allFinite() ? worst : kInfinity;
  }
};

TEST(each_solver_meets_the_optimality_conditions) {
  const Example example(53, 301);
  const DenseMatrix<double> matrix = view_of(example.x);
  // The smaller budget caches only some of the columns.
  for (const double budget : {1e9, 5e4}) {
    WorkingSet set(matrix, example.problem, budget);
    set.add(indices({0, matrix.cols()}));
    NewtonSolver newton(set);
    DualNewtonSolver dual(set);
    Vector by_newton = Vector::Zero(set.size());
    Vector by_dual = by_newton;
    Vector by_descent = by_newton;
    Vector by_qr = by_newton;
    Vector residual = example.problem.y;
    for (const double l1 : {2.0, 0.5, 0.3, 0.1, 0.03, 0.01}) {
      const Penalty penalty{l1, 30 * l1};
      do {
        newton.solve(penalty, by_newton);
      } while (newton.invite_violators(l1, by_newton, set.products(set.residual(by_newton))));
      CHECK(example.violation(penalty, by_newton) < 1e-13);
      CHECK(dual.solve(penalty, by_dual));
      CHECK(example.violation(penalty, by_dual) < 1e-13);
      CHECK(coordinate_descent(set, penalty, 1e-12, 100'000, by_descent).converged);
      CHECK(example.violation(penalty, by_descent) < 1e-6);
      if (l1 < 0.3) continue;  // it factors again for each column that enters
      qr_newton(set, penalty, by_qr, residual);
      CHECK(example.violation(penalty, by_qr) < 1e-13);
    }
    CHECK(std::ssize(support_of(by_dual)) > matrix.rows());
  }
}

TEST(paths_are_optimal_on_all_columns_at_any_thread_count) {
  const Example example(41, 6000);
  const DenseMatrix<double> matrix = view_of(example.x);
  const auto screen = make_screen(matrix, example.problem.center, 1e9);
  // A lasso and an elastic net advance together.
  Array2d l1(30, 2);
  Array2d l2 = Array2d::Zero(30, 2);
  for (Index k = 0; k < l1.rows(); ++k) l1.row(k).setConstant(std::pow(0.87, k));
  l2.col(1) = 20 * l1.col(1);
  const auto paths_on = [&](int count) {
    const Threads threads(count);
    LassoSolver solver(matrix, *screen, {example.problem, example.problem}, 1e9);
    return solver.solve(l1, l2, 1e-12, matrix.cols());
  };
  const auto paths = paths_on(1);
  const auto threaded = paths_on(7);
  for (Index f = 0; f < 2; ++f) {
    const LassoSolutions& path = paths[f];
    CHECK(path.values == threaded[f].values && path.columns == threaded[f].columns);
    CHECK(std::ssize(path.gaps) == l1.rows());
    for (Index k = 0; k < l1.rows(); ++k) {
      describe("problem, penalty", {f, k});
      Vector b = Vector::Zero(matrix.cols());
      for (Index e = path.starts[k]; e < path.starts[k + 1]; ++e)
        b[path.columns[e]] = path.values[e] / example.problem.scale[path.columns[e]];
      CHECK(example.violation({l1(k, f), l2(k, f)}, b) < 1e-8);
    }
  }
}

}  // namespace
}  // namespace lsq::test
