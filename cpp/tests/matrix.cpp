// The products and moments of every storage, and the kernels on loose columns.
#include "dense/gram.hpp"
#include "matrix/columns.hpp"
#include "matrix/products.hpp"
#include "tests/storages.hpp"

namespace lsq::test {
namespace {

// Rows around a byte and a word of calls, a tile and a task; columns around a vector, a register
// block and a block of variants.
void for_edges(FunctionRef<void(const Stored&)> test) {
  const std::pair<Index, Index> shapes[] = {{1, 1},
                                            {3, kLanes - 1},
                                            {31, kLanes},
                                            {32, kLanes + 1},
                                            {33, kGroupColumns - 1},
                                            {kTileRows - 1, kGroupColumns},
                                            {kTileRows + 1, kGroupColumns + 1},
                                            {4099, 11},
                                            {67, 515}};
  for (const auto& [rows, cols] : shapes) for_storages(rows, cols, test);
}

// A sparse product takes 31 columns in pieces of every length that it has.
constexpr Index kWidths[] = {1, 2, kLanes + 1, kGroupColumns + 1, 31};

TEST(tiles_and_columns_hold_the_entries) {
  for_edges([](const Stored& x) {
    CHECK_CLOSE(materialize(x.matrix), x.values, 0);
    const Design design({&x.matrix}, false);
    CHECK_CLOSE(materialize(design), x.values, 0);
    CHECK_CLOSE(materialize(design.transposed()), x.values.transpose(), 0);
  });
}

TEST(centred_products_match_naive_ones) {
  const auto test = [](const Stored& x) {
    const Vector center = random_array(x.values.cols(), 1);
    const Array2d centred = transformed(x.values, center);
    for (const Index width : kWidths) {
      const Array2d v = random_array(centred.rows(), width);
      const Array2d b = random_array(centred.cols(), width);
      CHECK_CLOSE(x.matrix.cross(center, v), naive_cross(centred, v), 1e-12);
      CHECK_CLOSE(x.matrix.times(center, b), naive_times(centred, b), 1e-12);
    }
  };
  for_edges(test);
  for_storages(41, 2563, test);  // enough variants for lookups by bytes, in two blocks
}

TEST(gram_matrices_of_storages_match_naive_ones) {
  for_edges([](const Stored& x) {
    const Index n = x.values.rows();
    const Vector center = random_array(x.values.cols(), 1);
    // Genotypes multiply as bytes where the summed axis has one weight, and otherwise do not. These
    // two cases take both routes, for A'A and for AA'.
    for (const bool weighted : {false, true}) {
      const Vector weights = random_array(weighted ? n : 0, 1).cwiseAbs();
      Vector scale = random_array(x.values.cols(), 1).array() + 2;
      if (weighted) scale.setConstant(1.5);
      const Array2d a = transformed(x.values, center, weights.cwiseSqrt(), scale);
      CHECK_CLOSE(x.matrix.gram({center, scale, weights, false}).symmetric(), naive_cross(a, a),
                  1e-12);
      if (n > 1000) continue;
      CHECK_CLOSE(x.matrix.gram({center, scale, weights, true}).symmetric(),
                  naive_times(a, a.transpose()), 1e-12);
    }
  });
}

TEST(moments_and_norms_match_two_passes) {
  for_edges([](const Stored& x) {
    const Index n = x.values.rows();
    // Equal weights, a fold's zeros and ones, and arbitrary ones.
    Array2d weights = Array2d::Ones(n, 3);
    for (Index i = 1; i < n; i += 3) weights(i, 1) = 0;
    weights.col(2) = random_array(n, 1).cwiseAbs();
    ColumnMoments expected{Array2d(x.values.cols(), 3), Array2d(x.values.cols(), 3)};
    for (Index k = 0; k < 3; ++k) {
      for (Index j = 0; j < x.values.cols(); ++j) {
        const Vector used = weights.col(k).cwiseProduct(x.observed.col(j));
        expected.mean(j, k) = used.dot(x.values.col(j)) / used.sum();
        const Vector squares = (x.values.col(j).array() - expected.mean(j, k)).square();
        expected.sd(j, k) = std::sqrt(used.dot(squares) / weights.col(k).sum());
      }
    }
    for (const Range sets : {Range{0, 1}, Range{1, 2}, Range{2, 3}, Range{0, 3}}) {
      const ColumnMoments found = x.matrix.moments(weights.middleCols(sets.begin, sets.size()));
      CHECK_CLOSE(found.mean, expected.mean.middleCols(sets.begin, sets.size()), 1e-13);
      CHECK_CLOSE(found.sd, expected.sd.middleCols(sets.begin, sets.size()), 1e-13);
    }
    const Vector center = expected.mean.col(2);
    CHECK_CLOSE(x.matrix.norms(center), transformed(x.values, center).colwise().norm().transpose(),
                1e-13);
  });
}

TEST(column_kernels_match_naive_products) {
  for (const Index rows : {1, 7, 8, 9, 63, 65, 321, 2049}) {
    for (const Index left : {1, 2, 3, 4, 5, 6, 7, 49}) {
      for (Index right = 1; right <= 5; ++right) {
        describe("rows, left, right", {rows, left, right});
        const Array2d a = random_array(rows, left);
        const Array2d b = random_array(rows, right);
        CHECK_CLOSE(column_dots(pointers_to(a), pointers_to(b), rows), naive_cross(a, b), 1e-13);
        const Array2d coefficients = random_array(left, right);
        Array2d sum = b;
        add_combinations(pointers_to(a), coefficients, sum);
        CHECK_CLOSE(sum, b + naive_times(a, coefficients), 1e-13);
      }
    }
  }
}

}  // namespace
}  // namespace lsq::test
