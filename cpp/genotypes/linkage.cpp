#include "genotypes/linkage.hpp"

#include <deque>

#include "runtime/parallel.hpp"

namespace lsq {
namespace {

// A variant as dosage − 1, one bit a sample: which calls are ±1, which are +1, and which exist.
struct Planes {
  struct Word {
    std::uint64_t homozygous, positive, observed;
  };
  Index column;
  CallCounts counts;
  std::vector<Word> words;

  Planes(const PackedMatrix& g, Index j)
      : column(j), counts(g.counts(j)), words(ceil_div(g.words(), 2)) {
    for (Index w = 0; w < g.words(); ++w) {
      const std::uint64_t bits = g.word(g.variant(j).bytes, w), low = bits, high = bits >> 1;
      Word& out = words[w / 2];
      out.homozygous |= (~(low ^ high) & g.mask(w)) << (w % 2);
      out.positive |= (~(low | high) & g.mask(w)) << (w % 2);
      out.observed |= ((high | ~low) & g.mask(w)) << (w % 2);
    }
  }
};

struct Sums {
  double sum;
  double squares;
  double count;
};

// Of a's values over the samples that b has called.
Sums shared_sums(const Planes& a, const Planes& b) {
  Index homozygous = a.counts.copies[0] + a.counts.copies[2], positive = a.counts.copies[2];
  Index count = a.counts.observed();
  if (b.counts.missing > 0) {
    homozygous = positive = count = 0;
    for (std::size_t w = 0; w < a.words.size(); ++w) {
      homozygous += std::popcount(a.words[w].homozygous & b.words[w].observed);
      positive += std::popcount(a.words[w].positive & b.words[w].observed);
      count += std::popcount(a.words[w].observed & b.words[w].observed);
    }
  }
  return {2.0 * positive - homozygous, 1.0 * homozygous, 1.0 * count};
}

bool linked(const Planes& a, const Planes& b, double r2) {
  Index both = 0, opposed = 0;
  for (std::size_t w = 0; w < a.words.size(); ++w) {
    const std::uint64_t shared = a.words[w].homozygous & b.words[w].homozygous;
    both += std::popcount(shared);
    opposed += std::popcount(shared & (a.words[w].positive ^ b.words[w].positive));
  }
  const Sums x = shared_sums(a, b), y = shared_sums(b, a);
  const double covariance = x.count * (both - 2.0 * opposed) - x.sum * y.sum;
  return covariance * covariance >
         r2 * (x.count * x.squares - x.sum * x.sum) * (y.count * y.squares - y.sum * y.sum);
}

}  // namespace

Counts linkage_leaders(const PackedMatrix& g, const Counts& groups, const Vector& positions,
                       double window, double r2, bool first_wins) {
  const Stage stage("linkage");
  Indices starts;
  for (Index j = 0; j <= g.cols(); ++j) {
    if (j == 0 || j == g.cols() || groups[j] != groups[j - 1]) starts.push_back(j);
  }
  Counts leaders(g.cols());
  parallel_for(std::ssize(starts) - 1, 16 * g.stored(), [&](Index group) {
    const Range members{starts[group], starts[group + 1]};
    const auto own = positions.segment(members.begin, members.size());
    const bool rising = own.allFinite() && std::is_sorted(own.begin(), own.end());
    std::deque<Planes> kept;
    for (Index j = members.begin; j < members.end; ++j) {
      const auto far = [&](const Planes& other) {
        return std::abs(positions[j] - positions[other.column]) > window;
      };
      while (rising && !kept.empty() && far(kept.front())) kept.pop_front();
      Planes planes(g, j);
      leaders[j] = j;
      for (std::size_t k = 0; k < kept.size() && leaders[j] == j; ++k) {
        const Planes& other = kept[first_wins ? k : kept.size() - 1 - k];
        if (!far(other) && linked(planes, other, r2)) leaders[j] = other.column;
      }
      if (leaders[j] == j) kept.push_back(std::move(planes));
      if (j % 16 == 0) checkpoint(16.0 / g.cols());
    }
  });
  return leaders;
}

}  // namespace lsq
