// The 16-bit products of packed calls, and the screen that is built on them.
#include "genotypes/short_products.hpp"

#include "lasso/screen.hpp"
#include "tests/storages.hpp"

namespace lsq::test {
namespace {

// Only packed calls take less than a byte an entry.
void for_packed(Index n, Index p, FunctionRef<void(const PackedMatrix&, const Stored&)> test) {
  for_storages(n, p, [&](const Stored& x) {
    if (x.matrix.bytes() < x.matrix.stored()) test(static_cast<const PackedMatrix&>(x.matrix), x);
  });
}

void check_products(const PackedMatrix& g, const Stored& x, double budget) {
  const ShortProducts products(g, budget);
  CHECK(products.bytes() <= budget);
  const Vector center = random_array(g.cols(), 1).array() + 1;
  const Vector fill = random_array(g.cols(), 1).array() + 1;
  std::vector<CenteredVariant> variants(g.cols());
  CenteredVariants pointers;
  Array2d centered = x.values;
  for (Index j = 0; j < g.cols(); ++j) {
    variants[j] = products.variant(j, center[j], fill[j]);
    pointers.push_back(&variants[j]);
    centered.col(j) = (x.observed.col(j).array() > 0).select(x.values.col(j), fill[j]);
  }
  centered = transformed(centered, center);
  for (const auto& [slices, tolerance] : {std::pair{1, 3e-4}, {2, 1e-8}, {4, 1e-13}}) {
    for (const Index width : {1, 3, 9}) {
      const Array2d v = random_array(g.rows(), width);
      CHECK_CLOSE(products.cross(pointers, products.round(v, slices)), naive_cross(centered, v),
                  tolerance);
    }
    const Vector b = random_array(g.cols(), 1);
    CHECK_CLOSE(products.times(pointers, b, slices), naive_times(centered, b), tolerance);
  }
  // The largest units everywhere, where a sum would overflow first.
  const Vector ones = Vector::Ones(g.rows());
  CHECK_CLOSE(products.cross(pointers, products.round(ones, 1)), naive_cross(centered, ones),
              1e-11);
  const Vector weights = random_array(g.rows(), 1).cwiseAbs();
  CHECK_CLOSE(products.cross(pointers, products.weighted(variants[1], products.round(weights, 1))),
              naive_cross(centered, weights.cwiseProduct(centered.col(1))), 1e-3);
}

TEST(short_products_match_plain_ones) {
  const std::pair<Index, Index> shapes[] = {{3, 2},    {64, 5},    {255, 63}, {256, 64},
                                            {257, 65}, {700, 131}, {4100, 7}, {70'001, 3}};
  for (const auto& [n, p] : shapes) {
    for_packed(n, p, [](const PackedMatrix& g, const Stored& x) {
      for (const double budget : {0.0, 1e9}) check_products(g, x, budget);
    });
  }
}

TEST(the_packed_screen_keeps_within_its_bounds) {
  for (const Index n : {5, 1025, 2100}) {
    for_packed(n, 140, [&](const PackedMatrix& g, const Stored& x) {
      const Vector center = x.values.colwise().mean();
      const auto screen = make_packed_screen(g, center, 1e9);
      Array2d v = random_array(n, 5);
      v(0, 1) = 30;  // an outlier leaves the other entries fewer bits
      const Array2d exact = naive_cross(transformed(x.values, center), v);
      Indices visits(g.cols());
      screen->products(indices({0, g.cols()}), v,
                       [&](Index first, const Array2d& products, const Vector& errors) {
                         for (Index c = 0; c < products.rows(); ++c) {
                           ++visits[first + c];
                           CHECK(errors[c] <= 1e-3 * x.values.col(first + c).norm() + 1e-12);
                           const Vector found = (products.row(c) - exact.row(first + c)).cwiseAbs();
                           const Vector norms = v.colwise().norm();
                           CHECK((found.array() <= errors[c] * norms.array() + 1e-13).all());
                         }
                       });
      CHECK(visits == Indices(g.cols(), 1));
    });
  }
}

}  // namespace
}  // namespace lsq::test
