#include "genotypes/quality.hpp"

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// Walks both ways from the observed count, with probabilities relative to its own, until the terms
// no longer matter.
double exact_test(double hom_first, double het, double hom_second) {
  double tail = 1, rest = 0;
  const auto walk = [&](double step) {
    double probability = 1;
    for (double a = hom_first, h = het, b = hom_second; probability > 1e-18 && rest < 1e300;
         a -= step, h += 2 * step, b -= step) {
      probability *=
          step > 0 ? 4 * a * b / ((h + 2) * (h + 1)) : h * (h - 1) / (4 * (a + 1) * (b + 1));
      (probability <= 1 + 1e-10 ? tail : rest) += probability;
    }
  };
  walk(1);
  walk(-1);
  return rest < 1e300 ? tail / (tail + rest) : 0.0;
}

}  // namespace

CountTable count_calls(const PackedMatrix& g) {
  const Stage stage("counting calls");
  CountTable table(g.cols(), 4);
  parallel_pieces({0, g.cols()}, 256, g.stored(), [&](Range block) {
    for (Index j = block.begin; j < block.end; ++j) {
      const CallCounts counts = g.counts(j);
      table.row(j) << counts.copies[0], counts.copies[1], counts.copies[2], counts.missing;
    }
    checkpoint(1.0 * block.size() / g.cols());
  });
  return table;
}

Counts count_missing_by_sample(const PackedMatrix& g) {
  constexpr Index kBlock = 4096;
  const Range all{0, g.cols()};
  return parallel_sum(all.pieces(kBlock), g.stored(), [&](Index b) {
    Counts counts = Counts::Zero(g.rows());
    Indices missing;
    for (const Index j : indices(all.piece(b, kBlock))) {
      g.missing_rows(j, missing);
      for (const Index i : missing) ++counts[i];
    }
    checkpoint();
    return counts;
  });
}

Vector hardy_weinberg(const CountTable& counts) {
  Vector p(counts.rows());
  parallel_pieces({0, counts.rows()}, 1024, 2000.0 * counts.rows(), [&](Range block) {
    for (Index j = block.begin; j < block.end; ++j)
      p[j] = exact_test(counts(j, 0), counts(j, 1), counts(j, 2));
    checkpoint();
  });
  return p;
}

}  // namespace lsq
