// A minimal test harness. It needs no library, so the tests build wherever the core does.
//
// `TEST(name) { … }` defines a test, and the first failed check ends it. The naive computations
// here are the oracles: plain loops that share no code with the kernels.
#pragma once

#include <initializer_list>
#include <string>

#include "matrix/dense.hpp"

namespace lsq::test {

bool register_test(const char* name, void (*body)());
[[noreturn]] void fail(const char* file, int line, const std::string& message);

#define TEST(name)                                                  \
  static void name();                                               \
  static const bool name##_registered = register_test(#name, name); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, #__VA_ARGS__))

// The shapes agree, and no entry differs by more than `tolerance` times the largest expected one,
// or times 1 if that is larger.
#define CHECK_CLOSE(found, expected, tolerance) \
  check_close(found, expected, tolerance, __FILE__, __LINE__)
void check_close(const Array2d& found, const Array2d& expected, double tolerance, const char* file,
                 int line);

// Names the case that a loop has reached, for the report of a failure.
void describe(const char* label, std::initializer_list<Index> numbers);

template <typename Error>
bool throws(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Every test starts from the same seed.
Index random_index(Index count);
// Uniform on (−1, 1).
Array2d random_array(Index rows, Index cols);

// A'B
Array2d naive_cross(const Array2d& a, const Array2d& b);
// AB
Array2d naive_times(const Array2d& a, const Array2d& b);
// (X − center) with its rows and columns scaled. An empty vector leaves its step out.
Array2d transformed(Array2d x, const Vector& center, const Vector& row_scale = {},
                    const Vector& column_scale = {});

inline DenseMatrix<double> view_of(const Array2d& x) {
  return {x.data(), x.rows(), x.cols(), 1, x.rows()};
}

// Sets the thread count for its scope.
class Threads {
 public:
  explicit Threads(int count);
  ~Threads();

 private:
  int previous_;
};

}  // namespace lsq::test
