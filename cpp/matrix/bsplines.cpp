#include "matrix/bsplines.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

constexpr Index kTaskPoints = 2048;

// Writes the degree + 1 functions that are not 0 at x, by the recurrence of Cox and de Boor, and
// returns the number of the first.
Index evaluate(double x, const Vector& knots, Index degree, double* values) {
  const double* low = knots.data() + degree;
  const double* high = knots.data() + knots.size() - 1 - degree;
  const double inside = std::clamp(x, *low, *high);
  const double* next = std::upper_bound(low + 1, high, inside);  // the end of x's interval
  values[0] = 1;
  for (Index d = 1; d <= degree; ++d) {
    // A function's slope is `degree` times that of the last step's weights, which are linear. So
    // moving their point by `degree` times the distance outside the range follows the tangent.
    const double at = d < degree ? inside : inside + degree * (x - inside);
    double carried = 0;
    for (Index k = 0; k < d; ++k) {
      const double share = values[k] / (next[k] - next[k - d]);
      values[k] = carried + (next[k] - at) * share;
      carried = (at - next[k - d]) * share;
    }
    values[d] = carried;
  }
  return next - 1 - low;
}

}  // namespace

SparseArrays bspline_matrix(const Vector& points, const Vector& knots, Index degree) {
  const Index width = degree + 1;
  const Index count = points.size() * width;
  require_memory(24.0 * count);
  SparseArrays by_point{knots.size() - width, Indices(points.size() + 1), Eigen::VectorXi(count),
                        Vector(count)};
  parallel_pieces({0, points.size()}, kTaskPoints, 64.0 * count * width, [&](Range own) {
    for (Index i = own.begin; i < own.end; ++i) {
      const Index first = evaluate(points[i], knots, degree, &by_point.values[i * width]);
      std::iota(&by_point.row_indices[i * width], &by_point.row_indices[i * width] + width, first);
      by_point.starts[i + 1] = (i + 1) * width;
    }
  });
  return by_point.view().transposed();
}

}  // namespace lsq
