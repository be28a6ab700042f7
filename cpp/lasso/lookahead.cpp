#include "lasso/lookahead.hpp"

#include <Eigen/Cholesky>

#include "lasso/certificate.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Rows in one task. Its vectors stay in the second-level cache, and its columns in the third.
constexpr Index kBandRows = 512;
// With fewer rows for each column, the shared Gram matrix is too far from each penalty's own.
constexpr Index kRowsPerColumn = 16;
// A penalty is given up when a pass leaves more than this share of its error.
constexpr double kSlowest = 0.7;
constexpr Index kMaxPasses = 16;
// It is also given up where its total weight and that of the Gram matrix differ by this factor.
constexpr double kLargestRatio = 10;
// After this many passes the gradients are too near their limits to show more missing columns.
constexpr Index kScreenedPasses = 2;
// The error of b = 0 is at most this, since the columns and the response have unit norms.
constexpr double kLargestError = 1;
// More than a Gram matrix and its factor take for each entry, with their space to grow.
constexpr double kGramBytes = 32;

// What a pass sums over the rows, with one column for each point.
struct Sums {
  Array2d products;  // with Z, and then with Q
  Array2d hessians;
  Vector squared_norms;
  Vector weights;
  Vector rss;

  void merge(const Sums& other) {
    products += other.products;
    hessians += other.hessians;
    squared_norms += other.squared_norms;
    weights += other.weights;
    rss += other.rss;
  }
};

}  // namespace

bool Lookahead::suits(const WorkingSet& set) {
  for (Index s = 0; s < set.size(); ++s) {
    if (set[s].squared_norm > 0 && (set[s].sparse || set[s].values.empty())) return false;
  }
  return set.problem().y.size() >= kRowsPerColumn * set.size() &&
         set.spare_bytes() >= kGramBytes * set.size() * set.size();
}

Lookahead::Lookahead(const WorkingSet& set, Subproblem& subproblem, const Vector& inverse_roots)
    : set_(set), problem_(set.problem()), subproblem_(subproblem), inverse_roots_(inverse_roots) {}

// One pass, which sets the fit and the derivatives of each point from its b and a.
void Lookahead::evaluate(const std::vector<Point*>& points) {
  const Likelihood& likelihood = *problem_.likelihood;
  const Index n = problem_.y.size();
  const Index rank = problem_.basis.cols();
  const Index count = std::ssize(points);
  Array2d b(set_.size(), count);
  Array2d a(rank, count);
  for (Index k = 0; k < count; ++k) {
    points[k]->b.conservativeResizeLike(Vector::Zero(set_.size()));
    points[k]->fit.resize(n);
    points[k]->score.resize(n);
    b.col(k) = points[k]->b;
    a.col(k) = points[k]->a;
  }
  const Indices support = support_of(b.cwiseAbs().rowwise().sum());
  const Array2d coefficients = b(support, Eigen::indexing::all);
  ColumnPointers active;
  for (const Index s : support) active.push_back(set_[s].values.data());
  Indices slots;
  Indices columns;
  ColumnPointers all;
  for (Index s = 0; s < set_.size(); ++s) {
    columns.push_back(set_[s].column);
    if (set_[s].squared_norm == 0) continue;
    slots.push_back(s);
    all.push_back(set_[s].values.data());
  }
  const ColumnPointers basis = pointers_to(problem_.basis);
  all.insert(all.end(), basis.begin(), basis.end());

  const Range rows{0, n};
  const double flops = (100 + 4.0 * all.size()) * n * count;
  const Sums total = parallel_reduce(rows.pieces(kBandRows), flops, [&](Index task) {
    const Range band = rows.piece(task, kBandRows);
    const Index height = band.size();
    const auto part = [&](auto& vector) { return vector.segment(band.begin, height); };
    Sums sums{
        {}, Array2d((rank + 1) * (rank + 1), count), Vector(count), Vector(count), Vector(count)};
    // Each column holds Zb, until its residual takes its place.
    Array2d values = Array2d::Zero(height, count);
    add_combinations_serially(from_row(active, band.begin), coefficients, values);
    ColumnPointers directions = from_row(basis, band.begin);
    directions.emplace_back();
    Array2d weighted(height, rank + 1);
    Vector eta(height);
    Vector curvature(height);
    for (Index k = 0; k < count; ++k) {
      auto fit = part(points[k]->fit);
      auto score = part(points[k]->score);
      fit = values.col(k);
      for (Index j = 0; j < rank; ++j) axpy(a(j, k), directions[j], fit.data(), height);
      fit.array() *= part(inverse_roots_).array();
      eta = part(likelihood.offset) + likelihood.unit * fit;
      evaluate_rows(likelihood.family, part(likelihood.y), eta, score, curvature);
      score.array() *= part(likelihood.weights).array() * (1 / likelihood.unit);
      curvature.array() *= part(likelihood.weights).array();
      sums.weights[k] = curvature.sum();
      curvature.array() *= part(inverse_roots_).array().square();
      directions.back() = values.col(k).data();
      for (Index j = 0; j <= rank; ++j)
        weighted.col(j) = Vector::Map(directions[j], height).cwiseProduct(curvature);
      sums.hessians.col(k) = column_dots(directions, pointers_to(weighted), height).reshaped();
      sums.squared_norms[k] = values.col(k).squaredNorm();
      values.col(k) = score.cwiseProduct(part(inverse_roots_));
      sums.rss[k] = values.col(k).squaredNorm();
    }
    sums.products = column_dots(from_row(all, band.begin), pointers_to(values), height);
    checkpoint();
    return sums;
  });

  const double gram_weight = problem_.root_weights.squaredNorm();
  for (Index k = 0; k < count; ++k) {
    Point& point = *points[k];
    point.products.setZero(set_.size());
    point.products(slots) = total.products.col(k).head(slots.size());
    point.columns = columns;
    point.basis_products = total.products.col(k).tail(rank);
    point.hessian = total.hessians.col(k).reshaped(rank + 1, rank + 1);
    point.squared_norm = total.squared_norms[k];
    point.weight_ratio = total.weights[k] / gram_weight;
    point.rss = total.rss[k];
  }
  gradients_ += count;
}

// Newton's step from one point, towards the penalty of the other, which may be the same one.
void Lookahead::step(const Point& from, Point& to) {
  const Penalty penalty = to.penalty;
  const double ratio = from.weight_ratio;
  Vector end = to.b;
  subproblem_.retarget(from.b, from.products / ratio);
  subproblem_.solve({penalty.l1 / ratio, penalty.l2 / ratio}, 0, end);

  // That step is now corrected along b and Q, where the Hessian is known.
  double slope = from.b.dot(from.products);
  double ridge = 0;
  for (const Index s : support_of(from.b)) {
    slope -= penalty.l1 * set_[s].l1_factor * std::abs(from.b[s]);
    ridge += penalty.l2 * set_[s].l2_factor * from.b[s] * from.b[s];
  }
  slope -= ridge;
  const Index rank = from.a.size();
  Array2d hessian = from.hessian;
  hessian(rank, rank) += ridge;
  Vector gradient(rank + 1);
  gradient << from.basis_products, slope;
  const Vector amounts = hessian.ldlt().solve(gradient);
  if (from.squared_norm > 0) {
    const double already_taken = slope / (ratio * from.squared_norm + ridge);
    const Vector stretched = end + (amounts[rank] - already_taken) * from.b;
    end = (stretched.array() * end.array() > 0).select(stretched, 0.0);
  }
  to.a = from.a + amounts.head(rank);
  to.b = std::move(end);
}

std::vector<Lookahead::Point> Lookahead::solve(Point earlier, Point last,
                                               std::span<const Penalty> penalties, double tolerance,
                                               Admit admit) {
  for (Point* point : {&earlier, &last})
    point->a = problem_.basis.transpose() * point->fit.cwiseProduct(problem_.root_weights);
  evaluate({&earlier, &last});
  std::vector<Point> points;
  for (const Penalty penalty : penalties) {
    // The gradient is taken to be linear along the line through the two.
    const double steps = extrapolation(earlier.penalty.l1, last.penalty.l1, penalty.l1);
    const auto beyond = [&](auto field) {
      return (1 + steps) * (last.*field) - steps * (earlier.*field);
    };
    const Point guess{.penalty = penalty,
                      .b = beyond(&Point::b),
                      .fit = {},
                      .a = beyond(&Point::a),
                      .products = beyond(&Point::products),
                      .basis_products = beyond(&Point::basis_products),
                      .hessian = last.hessian,
                      .squared_norm = last.squared_norm,
                      .weight_ratio = last.weight_ratio};
    points.push_back({penalty, points.empty() ? last.b : points.back().b, {}});
    step(guess, points.back());
  }
  return converge(std::move(points), tolerance, admit);
}

std::vector<Lookahead::Point> Lookahead::converge(std::vector<Point> points, double tolerance,
                                                  Admit admit) {
  std::vector<Point*> live;
  for (Point& point : points) live.push_back(&point);
  for (Index pass = 1; !live.empty(); ++pass) {
    const bool can_go_on = pass <= kMaxPasses && suits(set_);
    if (can_go_on) evaluate(live);
    for (Point* point : std::exchange(live, {})) {
      const Certificate found =
          certify(set_, point->penalty, point->b, point->products, point->rss);
      const double basis_error = point->basis_products.norm();
      const double error = found.violation + basis_error;
      const bool is_near = std::abs(std::log(point->weight_ratio)) < std::log(kLargestRatio);
      if (!(can_go_on && is_near && error < kSlowest * std::min(point->error, kLargestError))) {
        points.resize(point - points.data());
        break;
      }
      // Optimising a afterwards moves the gradient by about its own error.
      if (found.gap + 2 * basis_error * point->b.norm() <= tolerance) continue;
      point->error = error;
      step(*point, *point);
      live.push_back(point);
    }
    if (!live.empty() && pass <= kScreenedPasses &&
        admit(live.back()->score, live.back()->penalty)) {
      for (Point* point : live) point->error = kInfinity;
    }
  }
  return points;
}

}  // namespace lsq
