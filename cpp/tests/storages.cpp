#include "tests/storages.hpp"

#include "genotypes/packed.hpp"
#include "matrix/sparse.hpp"

namespace lsq::test {
namespace {

using Test = FunctionRef<void(const Stored&)>;

void test_complete(const char* name, const Matrix& matrix, const Array2d& values, Test test) {
  describe(name, {values.rows(), values.cols()});
  test({matrix, values, Array2d::Ones(values.rows(), values.cols())});
}

// `count` distinct rows among `total`, in random order.
Indices random_subset(Index count, Index total) {
  Indices rows = indices({0, total});
  for (Index i = 0; i < count; ++i) std::swap(rows[i], rows[i + random_index(total - i)]);
  rows.resize(count);
  return rows;
}

void test_dense(Index n, Index p, Test test) {
  const Array2d x = random_array(n, p);
  test_complete("column-major", view_of(x), x, test);
  const RowMajor by_rows = x;
  test_complete("row-major", DenseMatrix<double>(by_rows.data(), n, p, p, 1), x, test);
  const Eigen::MatrixXf single = x.cast<float>();
  test_complete("float32", DenseMatrix<float>(single.data(), n, p, 1, n), single.cast<double>(),
                test);
  const RowMajor taller = random_array(n + 5, p);
  const Indices rows = random_subset(n, n + 5);
  test_complete("subset of rows", DenseMatrix<double>(taller.data(), n, p, p, 1, rows.data()),
                taller(rows, Eigen::indexing::all), test);
}

// The first column is full, the second empty, and the others hold a tenth of their entries.
void test_sparse(Index n, Index p, Test test) {
  Array2d x = random_array(n, p);
  Indices starts{0};
  std::vector<std::int32_t> rows;
  std::vector<double> values;
  for (Index j = 0; j < p; ++j) {
    for (Index i = 0; i < n; ++i) {
      if (j == 0 || (j > 1 && random_index(10) == 0)) {
        rows.push_back(static_cast<std::int32_t>(i));
        values.push_back(x(i, j));
      } else {
        x(i, j) = 0;
      }
    }
    starts.push_back(std::ssize(rows));
  }
  test_complete("sparse", SparseMatrix(n, starts, rows.data(), values.data()), x, test);
}

// Every third variant counts the other allele, and every second one misses 5% of its calls: few
// enough in all for the Gram kernel that works in bytes.
void test_packed(Index n, Index p, bool subset, Test test) {
  constexpr int kMissing = 1;
  constexpr double kCopies[] = {2, kNaN, 1, 0};  // by code, as in a PLINK 1 .bed file
  const Index file_rows = subset ? n + 7 : n;
  const Indices samples = subset ? random_subset(n, file_rows) : indices({0, n});
  const Index stride = ceil_div(file_rows, 4);
  std::vector<std::uint8_t> bytes(stride * p);
  std::vector<PackedMatrix::Variant> variants;
  Array2d x(n, p);
  Array2d observed = Array2d::Ones(n, p);
  for (Index j = 0; j < p; ++j) {
    const PackedMatrix::Variant variant{&bytes[j * stride], 0.7, j % 3 == 2, j % 2 == 1};
    variants.push_back(variant);
    for (Index i = 0; i < n; ++i) {
      Index code = random_index(4);
      const bool may_miss = variant.may_have_missing && i > 0 && random_index(5) == 0;
      if (code == kMissing && !may_miss) code = 3;
      bytes[j * stride + samples[i] / 4] |= code << (samples[i] % 4 * 2);
      x(i, j) = variant.flipped ? 2 - kCopies[code] : kCopies[code];
      if (code != kMissing) continue;
      x(i, j) = variant.fill;
      observed(i, j) = 0;
    }
  }
  describe(subset ? "subset of genotypes" : "genotypes", {n, p});
  const PackedMatrix matrix(variants, file_rows, subset ? std::optional(samples) : std::nullopt);
  test({matrix, x, observed});
}

}  // namespace

void for_storages(Index rows, Index cols, Test test) {
  test_dense(rows, cols, test);
  test_sparse(rows, cols, test);
  test_packed(rows, cols, false, test);
  test_packed(rows, cols, true, test);
}

}  // namespace lsq::test
