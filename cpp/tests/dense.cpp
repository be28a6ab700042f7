// Gram matrices, Cholesky and Householder factors and triangular solves, at the edges of their
// vectors, register blocks, tiles and tasks.
#include "dense/factor.hpp"
#include "dense/rounded_gram.hpp"
#include "tests/check.hpp"

namespace lsq::test {
namespace {

struct Shape {
  Index rows;
  Index pivots;
  Index responses;
};

std::vector<Shape> shapes() {
  std::vector<Shape> all;
  for (Index p = 1; p <= 2 * kGroupColumns + 1; ++p) all.push_back({2 * p + 3, p, p % 4});
  for (const Index n : {kTileRows - 1, kTileRows, kTileRows + 1, 2 * kTileRows + 1})
    all.push_back({n, kGroupColumns + 1, kLanes + 1});
  // Several blocks of rows that merge; then widths around the switch to blocks of columns.
  for (const Shape shape : {Shape{9001, 5, 1},
                            {7003, 41, 2},
                            {700, 129, 30},
                            {801, 399, 1},
                            {802, 401, 2},
                            {1100, 531, 0}})
    all.push_back(shape);
  return all;
}

// Runs `test` on a random [A B] of each shape, and on its cross-product A'[A B].
void for_shapes(FunctionRef<void(Design&, const Array2d& x, const Array2d& products)> test) {
  for (const Shape shape : shapes()) {
    describe("rows, pivots, responses", {shape.rows, shape.pivots, shape.responses});
    const Array2d x = random_array(shape.rows, shape.pivots + shape.responses);
    const DenseMatrix<double> matrix = view_of(x);
    Design design({&matrix}, false);
    test(design, x, naive_cross(x.leftCols(shape.pivots), x));
  }
}

// [R Z] is right if R is upper triangular, R'[R Z] = A'[A B], and ‖z‖² + rss = ‖b‖².
void check_triangle(const Triangle& triangle, const Array2d& x, const Array2d& products) {
  const Index p = products.rows();
  const Index k = x.cols() - p;
  const Array2d entries = triangle.entries().to_array();
  CHECK(entries.leftCols(p).isUpperTriangular(0));
  CHECK_CLOSE(naive_cross(entries.leftCols(p), entries), products, 1e-13);
  CHECK_CLOSE(triangle.rss() + entries.rightCols(k).colwise().squaredNorm().transpose(),
              x.rightCols(k).colwise().squaredNorm().transpose(), 1e-13);
}

TEST(gram_and_cholesky_match_naive_products) {
  for_shapes([](Design& design, const Array2d& x, const Array2d& products) {
    const Index p = products.rows();
    Gram found = gram(design, p);
    CHECK_CLOSE(found.symmetric(), products.leftCols(p), 1e-13);
    CHECK_CLOSE(found.diagonal(), x.colwise().squaredNorm().transpose(), 1e-13);
    const auto triangle = std::move(found).cholesky();
    CHECK(triangle.has_value());
    check_triangle(*triangle, x, products);
  });
}

TEST(rounded_gram_has_four_digits_and_its_sums_have_all) {
  for_shapes([](Design& design, const Array2d& x, const Array2d&) {
    const Vector roots = random_array(x.rows(), 1).cwiseAbs();
    const Array2d weighted = roots.asDiagonal() * x;
    const Array2d products = naive_cross(weighted, weighted);
    const Vector weights = roots.cwiseAbs2();
    design.set_weights(std::span(weights.data(), weights.size()));
    const RoundedGram found = rounded_gram(design);
    CHECK_CLOSE(found.products.symmetric(), products, 1e-4);
    CHECK_CLOSE(found.squares.head(x.cols()), products.diagonal(), 1e-13);
    CHECK_CLOSE(found.sums.head(x.cols()), naive_cross(weighted, roots), 1e-12);
  });
}

TEST(cholesky_refuses_a_negative_pivot_anywhere) {
  for (const Index p : {1, 9, 50, 530}) {
    for (const Index negative : {Index{0}, p / 2, p - 1}) {
      describe("order, pivot", {p, negative});
      Array2d matrix = Array2d::Identity(p, p);
      matrix(negative, negative) = -1;
      Gram found(p, p);
      found.set(matrix);
      CHECK(!std::move(found).cholesky());
    }
  }
}

TEST(householder_matches_naive_products) {
  for_shapes([](Design& design, const Array2d& x, const Array2d& products) {
    const Factor found = factor(design, products.rows(), 0);
    CHECK(!found.by_cholesky);
    check_triangle(found.triangle, x, products);
  });
}

TEST(merged_triangles_are_the_triangle_of_stacked_rows) {
  for_shapes([](Design&, const Array2d& x, const Array2d& products) {
    const auto triangle_of = [&](const Array2d& rows) {
      const DenseMatrix<double> matrix = view_of(rows);
      Design design({&matrix}, false);
      return factor(design, products.rows(), 0).triangle;
    };
    const Index split = x.rows() / 3;
    Triangle merged = triangle_of(x.topRows(split));
    merged.merge(triangle_of(x.bottomRows(x.rows() - split)));
    check_triangle(merged, x, products);
  });
}

TEST(triangular_solves_satisfy_their_equations) {
  for_shapes([](Design& design, const Array2d& x, const Array2d& products) {
    const Index p = products.rows();
    const Triangle triangle = factor(design, p, 0).triangle;
    const Array2d entries = triangle.entries().to_array();
    const Array2d r = entries.leftCols(p);
    const Array2d b = random_array(p, 1 + p % (kGroupColumns + 2));
    const Array2d identity = Array2d::Identity(p, p);
    CHECK_CLOSE(naive_times(r, triangle.solve(b.col(0))), b.col(0), 1e-12);
    CHECK_CLOSE(naive_cross(r, triangle.solve_transposed(b.col(0))), b.col(0), 1e-12);
    CHECK_CLOSE(naive_times(r, triangle.coefficients()), entries.rightCols(x.cols() - p), 1e-12);
    CHECK_CLOSE(naive_cross(products.leftCols(p), triangle.solve_normal(b)), b, 1e-12);
    CHECK_CLOSE(naive_cross(r, triangle.inverse_transposed().to_array()), identity, 1e-12);
    CHECK_CLOSE(naive_cross(products.leftCols(p), Gram::inverse_of(triangle).symmetric()), identity,
                1e-12);
  });
}

TEST(factors_do_not_depend_on_the_thread_count) {
  for (const Shape shape : {Shape{20'000, 30, 1}, {900, 450, 2}}) {
    const Array2d x = random_array(shape.rows, shape.pivots + shape.responses);
    const DenseMatrix<double> matrix = view_of(x);
    for (const bool by_cholesky : {false, true}) {
      describe("rows, by Cholesky", {shape.rows, by_cholesky});
      const auto entries_on = [&](int count) {
        const Threads threads(count);
        Design design({&matrix}, false);
        const Factor found = factor(design, shape.pivots, by_cholesky ? kRefinableCondition : 0);
        CHECK(found.by_cholesky == by_cholesky);
        return found.triangle.entries().to_array();
      };
      CHECK_CLOSE(entries_on(7), entries_on(1), 0);
    }
  }
}

}  // namespace
}  // namespace lsq::test
