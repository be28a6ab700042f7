// The vocabulary of the core: indices, ranges, Eigen's dense types and the errors it raises.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace lsq {

using Index = Eigen::Index;
using Indices = std::vector<Index>;
using Vector = Eigen::VectorXd;
using Counts = Eigen::Matrix<Index, Eigen::Dynamic, 1>;
using Array2d = Eigen::MatrixXd;
using ArrayView = Eigen::Ref<const Array2d>;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  Index pieces(Index length) const { return ceil_div(size(), length); }
  Range piece(Index index, Index length) const {
    return {begin + index * length, std::min(end, begin + (index + 1) * length)};
  }
};

inline Indices indices(Range range) {
  Indices all(range.size());
  std::iota(all.begin(), all.end(), range.begin);
  return all;
}

// The data hold a NaN or an infinity. The caller finds and names the place.
struct NonFinite : std::runtime_error {
  NonFinite() : std::runtime_error("the data hold a value that is not finite") {}
};

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A borrowed callable: std::function without the allocation.
template <typename Signature>
class FunctionRef;

template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename F>
    requires(!std::is_same_v<F, FunctionRef>)
  FunctionRef(const F& function)
      : object_(std::addressof(function)), call_([](const void* object, Args... args) -> Result {
          return (*static_cast<const F*>(object))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace lsq
