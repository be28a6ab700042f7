// Runs every test, or those whose names contain the first argument.
#include "tests/check.hpp"

#include <cstdio>
#include <random>
#include <sstream>

#include "runtime/parallel.hpp"

namespace lsq::test {
namespace {

struct Test {
  std::string name;
  void (*body)();
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

std::mt19937_64 generator;
std::string current_case;

int run(const std::string& filter) {
  const Threads threads(3);
  int passed = 0;
  int failed = 0;
  for (const Test& test : tests()) {
    if (test.name.find(filter) == std::string::npos) continue;
    generator.seed(1);
    current_case.clear();
    try {
      test.body();
      ++passed;
    } catch (const std::exception& error) {
      std::printf("FAILED %s%s\n  %s\n", test.name.c_str(), current_case.c_str(), error.what());
      ++failed;
    }
  }
  std::printf("%s, %d doubles a vector, compiler %s: %d passed, %d failed\n", LSQ_LEVEL, kLanes,
              __VERSION__, passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace

bool register_test(const char* name, void (*body)()) {
  tests().push_back({name, body});
  return true;
}

void fail(const char* file, int line, const std::string& message) {
  throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + message);
}

void check_close(const Array2d& found, const Array2d& expected, double tolerance, const char* file,
                 int line) {
  if (found.rows() != expected.rows() || found.cols() != expected.cols())
    fail(file, line, "the shapes differ");
  const double allowed = tolerance * std::max(1.0, expected.lpNorm<Eigen::Infinity>());
  for (Index j = 0; j < found.cols(); ++j) {
    for (Index i = 0; i < found.rows(); ++i) {
      if (std::abs(found(i, j) - expected(i, j)) <= allowed) continue;
      std::ostringstream message;
      message.precision(17);
      message << "entry (" << i << ", " << j << ") is " << found(i, j) << ", not "
              << expected(i, j);
      fail(file, line, message.str());
    }
  }
}

void describe(const char* label, std::initializer_list<Index> numbers) {
  current_case = std::string(", ") + label + ":";
  for (const Index number : numbers) current_case.append(" ").append(std::to_string(number));
}

Index random_index(Index count) { return static_cast<Index>(generator() % count); }

Array2d random_array(Index rows, Index cols) {
  Array2d x(rows, cols);
  for (Index k = 0; k < x.size(); ++k) x(k) = 0x1p-52 * (generator() >> 11) - 1;
  return x;
}

Array2d naive_cross(const Array2d& a, const Array2d& b) {
  CHECK(a.rows() == b.rows());
  Array2d product(a.cols(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index i = 0; i < a.cols(); ++i) {
      double sum = 0;
      for (Index k = 0; k < a.rows(); ++k) sum += a(k, i) * b(k, j);
      product(i, j) = sum;
    }
  }
  return product;
}

Array2d naive_times(const Array2d& a, const Array2d& b) { return naive_cross(a.transpose(), b); }

Array2d transformed(Array2d x, const Vector& center, const Vector& row_scale,
                    const Vector& column_scale) {
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) {
      if (center.size()) x(i, j) -= center[j];
      if (row_scale.size()) x(i, j) *= row_scale[i];
      if (column_scale.size()) x(i, j) *= column_scale[j];
    }
  }
  return x;
}

Threads::Threads(int count) : previous_(exchange_thread_count(count, false)) {}

Threads::~Threads() { exchange_thread_count(previous_, false); }

}  // namespace lsq::test

int main(int argc, char** argv) { return lsq::test::run(argc > 1 ? argv[1] : ""); }
