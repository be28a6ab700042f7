#include "matrix/carriers.hpp"

namespace lsq {
namespace {

// Any matrix, from one pass over it.
class SummarizedColumns final : public CodedColumns {
 public:
  SummarizedColumns(const Matrix& x, const Vector& weights) : x_(x), codings_(x.cols()) {
    const Vector padded_weights = padded(weights);
    x.for_each_column([&](Index j, ColumnView column) {
      Vector filled(column.sparse ? x.rows() : 0);
      if (column.sparse) column.copy_to(filled);
      codings_[j] = summarise(column.sparse ? filled.data() : column.values.data(), padded_weights);
    });
  }

  Coding coding(Index j) const override { return codings_[j]; }

  Carriers carriers(Index j, const Coding& coding) const override {
    Carriers found;
    x_.visit_dense_columns({&j, 1}, [&](Index, const double* values) {
      for (Index i = 0; i < x_.rows(); ++i) {
        if (!(std::abs(values[i] - coding.base) > 0)) continue;
        found.rows.push_back(i);
        found.u.push_back((values[i] - coding.base) / coding.step);
      }
    });
    return found;
  }

 private:
  // body(i, x) for each vector of a column. NaN pads the last.
  template <typename Body>
  LSQ_INLINE void for_vectors(const double* values, const Body& body) const {
    const Index n = x_.rows();
    Index i = 0;
    for (; i + kLanes <= n; i += kLanes) body(i, load(values + i));
    if (i < n) body(i, make_lanes([&](int l) { return i + l < n ? values[i + l] : kNaN; }));
  }

  Coding summarise(const double* values, const Vector& weights) const {
    Lanes lows = splat(kInfinity), highs = -lows, sums{}, counts{};
    for_vectors(values, [&](Index, Lanes x) {
      lows = x < lows ? x : lows;
      highs = x > highs ? x : highs;
      sums += x == x ? x : Lanes{};
      counts += x == x ? splat(1) : Lanes{};
    });
    double low = kInfinity, high = -kInfinity;
    for (int lane = 0; lane < kLanes; ++lane) {
      low = std::min<double>(low, lows[lane]);
      high = std::max<double>(high, highs[lane]);
    }
    const double mean = sum_lanes(sums) / sum_lanes(counts);
    Coding coding = mean - low <= high - mean ? Coding{low, high / 2 - low / 2}
                                              : Coding{high, low / 2 - high / 2};
    const double base = coding.base;
    const double scale = 1 / coding.step;
    Lanes squares{}, carriers{};
    for_vectors(values, [&](Index i, Lanes x) {
      const Lanes u = (x - base) * scale;
      squares += u > 0.0 ? u * u * load(&weights[i]) : Lanes{};
      carriers += u > 0.0 ? splat(1) : Lanes{};
    });
    coding.carriers = static_cast<Index>(sum_lanes(carriers));
    coding.weighted_squares = sum_lanes(squares);
    return coding;
  }

  const Matrix& x_;
  std::vector<Coding> codings_;
};

}  // namespace

std::unique_ptr<CodedColumns> Matrix::coded_columns(const Vector& weights) const {
  return std::make_unique<SummarizedColumns>(*this, weights);
}

}  // namespace lsq
