#include "genotypes/linkage.hpp"

#include <deque>

#include "matrix/columns.hpp"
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

  bool varies() const { return counts.squares() > 0; }
};

struct Sums {
  double sum;
  double squares;
  double count;

  // The variance, times the square of the count.
  double scaled_variance() const { return count * squares - sum * sum; }
};

bool correlated(const Sums& x, const Sums& y, double products, double r2) {
  const double covariance = x.count * products - x.sum * y.sum;
  return covariance * covariance > r2 * x.scaled_variance() * y.scaled_variance();
}

// The sums of a's values over the samples that b has called.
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

// Whether r² is below `r2` whichever samples the missing calls belong to, given the sum of
// products. Values lie in [−1, 1], so each call that the other variant lacks moves a sum by at
// most 1.
bool surely_unlinked(const CallCounts& a, const CallCounts& b, double products, double r2) {
  const auto sum = [](const CallCounts& c) { return 1.0 * (c.copies[2] - c.copies[0]); };
  const auto least_variance = [&](const CallCounts& c, double lost) {
    const double squares = std::max(c.copies[0] + c.copies[2] - lost, 0.0);
    const double largest_sum = std::abs(sum(c)) + lost;
    return std::max((c.observed() - lost) * squares - largest_sum * largest_sum, 0.0);
  };
  const double largest_covariance = std::abs(a.observed() * products - sum(a) * sum(b)) +
                                    b.missing * (std::abs(products) + std::abs(sum(b))) +
                                    a.missing * (std::abs(sum(a)) + b.missing);
  return largest_covariance * largest_covariance <
         r2 * least_variance(a, b.missing) * least_variance(b, a.missing);
}

bool linked(const Planes& a, const Planes& b, double r2) {
  Index both = 0, opposed = 0;
  for (std::size_t w = 0; w < a.words.size(); ++w) {
    const std::uint64_t shared = a.words[w].homozygous & b.words[w].homozygous;
    both += std::popcount(shared);
    opposed += std::popcount(shared & (a.words[w].positive ^ b.words[w].positive));
  }
  const double products = both - 2.0 * opposed;
  if (surely_unlinked(a.counts, b.counts, products, r2)) return false;
  return correlated(shared_sums(a, b), shared_sums(b, a), products, r2);
}

// A variant's dosages about their mean, with 0 for those that are missing.
struct Deviations {
  Index column;
  Index rows;
  std::vector<double> values;
  Indices missing;
  double squares;

  Deviations(const DosageMatrix& g, Index j)
      : column(j), rows(g.rows()), values(round_up(rows, kLanes)) {
    g.centre(j, values.data(), missing);
    squares = dot(values.data(), values.data(), rows);
  }

  bool varies() const { return squares > 0; }
};

Sums shared_sums(const Deviations& a, const Deviations& b) {
  Sums sums{0, a.squares, 1.0 * (a.rows - std::ssize(a.missing))};
  for (const Index i : b.missing) {
    sums.sum -= a.values[i];
    sums.squares -= a.values[i] * a.values[i];
    sums.count -= !std::ranges::binary_search(a.missing, i);
  }
  return sums;
}

bool linked(const Deviations& a, const Deviations& b, double r2) {
  const Sums x = shared_sums(a, b), y = shared_sums(b, a);
  // Less than this share of a sum of squares is what rounding leaves of a constant.
  constexpr double kRounding = 1e-10;
  if (x.scaled_variance() <= kRounding * x.count * a.squares ||
      y.scaled_variance() <= kRounding * y.count * b.squares)
    return false;
  // Rounding must not take the r² of two equal variants past 1.
  return correlated(x, y, dot(a.values.data(), b.values.data(), a.rows), r2 * (1 + kRounding));
}

// How each kind of genotypes holds a variant while it is compared with others.
template <typename Genotypes>
using Column = std::conditional_t<std::is_same_v<Genotypes, PackedMatrix>, Planes, Deviations>;

std::vector<Range> runs_of(const Counts& labels) {
  std::vector<Range> runs;
  for (Index j = 0; j < labels.size(); ++j) {
    if (j == 0 || labels[j] != labels[j - 1]) runs.push_back({j, j});
    runs.back().end = j + 1;
  }
  return runs;
}

// A stretch of a chromosome, with the columns in the window on entering it and on leaving it.
struct Segment {
  Range chromosome;
  Range columns;
  Indices entry, exit;
  Indices kept;  // the columns that the window left behind on the way
};

template <typename Genotypes>
class PruningWindow {
  using Member = Column<Genotypes>;

 public:
  PruningWindow(const Genotypes& g, const Vector& maf, Index width, double r2)
      : g_(g), maf_(maf), width_(width), r2_(r2) {}

  Indices members() const {
    Indices columns;
    for (const Member& member : members_) columns.push_back(member.column);
    return columns;
  }

  void insert(const Indices& columns) {
    for (const Index j : columns) {
      if (Member member(g_, j); member.varies()) members_.push_back(std::move(member));
    }
  }

  // Prunes a chromosome's first window, whose variants all arrive at once. In each round every
  // variant settles with the next later one that it is linked to. This order gives plink2's choice.
  void prune_all_pairs() {
    const Index count = std::ssize(members_);
    Indices next = indices({1, count + 1});
    std::vector<bool> gone(count);
    for (bool changed = true; std::exchange(changed, false);) {
      for (Index a = 0; a < count; ++a) {
        while (!gone[a] && next[a] < count) {
          const Index b = next[a]++;
          if (gone[b] || !linked(members_[a], members_[b], r2_)) continue;
          gone[rarer(members_[a], members_[b]) ? a : b] = changed = true;
          break;
        }
        checkpoint();
      }
    }
    for (Index a = count - 1; a >= 0; --a) {
      if (gone[a]) members_.erase(members_.begin() + a);
    }
  }

  // Takes in these columns one by one, and returns those that leave the window unpruned.
  Indices slide(Range columns) {
    Indices kept;
    for (Index j = columns.begin; j < columns.end; ++j) {
      if (!members_.empty() && j - members_.front().column > width_) {
        kept.push_back(members_.front().column);
        members_.pop_front();
      }
      Member member(g_, j);
      if (member.varies() && admit(member)) members_.push_back(std::move(member));
      if (j % 16 == 0) checkpoint(16.0 / g_.cols());
    }
    return kept;
  }

 private:
  bool rarer(const Member& a, const Member& b) const { return maf_[a.column] < maf_[b.column]; }

  // Removes the rarer members that the newcomer meets before a commoner one removes it. Commoner
  // members are tested only when the answer is needed, and nearest first, where linkage is likely.
  bool admit(const Member& newcomer) {
    const auto loses_to = [&](Range candidates) {
      for (Index k = candidates.end - 1; k >= candidates.begin; --k) {
        if (!rarer(members_[k], newcomer) && linked(members_[k], newcomer, r2_)) return true;
      }
      return false;
    };
    Index passed = 0;
    for (Index k = 0; k < std::ssize(members_); ++k) {
      if (!rarer(members_[k], newcomer) || !linked(members_[k], newcomer, r2_)) continue;
      if (loses_to({passed, k})) return false;
      members_.erase(members_.begin() + k);
      passed = k--;
    }
    return !loses_to({passed, std::ssize(members_)});
  }

  const Genotypes& g_;
  const Vector& maf_;
  Index width_;
  double r2_;
  std::deque<Member> members_;
};

// A segment's task guesses its entry by pruning this many windows before it. A longer lead-in
// guesses right more often, and a longer segment hides its cost but makes fewer tasks.
constexpr Index kLeadInWindows = 2;
constexpr Index kSegmentWindows = 16;
constexpr Index kShortestSegment = 1024;

}  // namespace

// The window soon forgets how it started, so segments are pruned independently. One whose guessed
// entry differs from the exit of the one before is pruned again, which keeps the result exact.
template <typename Genotypes>
Counts prune(const Genotypes& g, const Counts& chromosomes, const Vector& maf, Index window,
             double r2) {
  const Stage stage("pruning");
  window = std::min(window, g.cols());
  const Index length = std::max(kSegmentWindows * window, kShortestSegment);
  std::vector<Segment> segments;
  for (const Range chromosome : runs_of(chromosomes)) {
    for (Index s = 0; s < chromosome.pieces(length); ++s)
      segments.push_back({chromosome, chromosome.piece(s, length), {}, {}, {}});
  }
  const auto is_first = [](const Segment& s) { return s.columns.begin == s.chromosome.begin; };

  parallel_for(std::ssize(segments), 16 * g.stored(), [&](Index s) {
    Segment& segment = segments[s];
    PruningWindow pruner(g, maf, window, r2);
    Range rest = segment.columns;
    if (is_first(segment)) {
      rest.begin = std::min(rest.begin + window + 1, rest.end);
      pruner.insert(indices({segment.columns.begin, rest.begin}));
      pruner.prune_all_pairs();
    } else {
      pruner.slide({rest.begin - kLeadInWindows * window, rest.begin});
      segment.entry = pruner.members();
    }
    segment.kept = pruner.slide(rest);
    segment.exit = pruner.members();
  });

  // Each round settles at least the first wrong segment of every chromosome, and seldom is there
  // a second round: a corrected entry has been forgotten by the segment's exit.
  for (;;) {
    Indices wrong;
    for (Index s = 0; s < std::ssize(segments); ++s) {
      if (is_first(segments[s]) || segments[s].entry == segments[s - 1].exit) continue;
      segments[s].entry = segments[s - 1].exit;
      wrong.push_back(s);
    }
    if (wrong.empty()) break;
    parallel_for(std::ssize(wrong), 16.0 * g.rows() * length * wrong.size(), [&](Index w) {
      Segment& segment = segments[wrong[w]];
      PruningWindow pruner(g, maf, window, r2);
      pruner.insert(segment.entry);
      segment.kept = pruner.slide(segment.columns);
      segment.exit = pruner.members();
    });
  }

  Indices kept;
  for (const Segment& segment : segments) {
    kept.insert(kept.end(), segment.kept.begin(), segment.kept.end());
    if (segment.columns.end == segment.chromosome.end)
      kept.insert(kept.end(), segment.exit.begin(), segment.exit.end());
  }
  return Counts::Map(kept.data(), std::ssize(kept));
}

template <typename Genotypes>
Counts clump(const Genotypes& g, const Counts& chromosomes, const Vector& positions, double window,
             double r2) {
  const Stage stage("clumping");
  const std::vector<Range> runs = runs_of(chromosomes);
  Counts lead_of(g.cols());
  parallel_for(std::ssize(runs), 16 * g.stored(), [&](Index run) {
    std::vector<Column<Genotypes>> leads;
    for (Index j = runs[run].begin; j < runs[run].end; ++j) {
      Column<Genotypes> variant(g, j);
      const auto lead = std::find_if(leads.begin(), leads.end(), [&](const auto& other) {
        const bool far = std::abs(positions[j] - positions[other.column]) > window;
        return !far && linked(variant, other, r2);
      });
      lead_of[j] = lead == leads.end() ? j : lead->column;
      if (lead == leads.end()) leads.push_back(std::move(variant));
      if (j % 16 == 0) checkpoint(16.0 / g.cols());
    }
  });
  return lead_of;
}

template Counts prune(const PackedMatrix&, const Counts&, const Vector&, Index, double);
template Counts prune(const DosageMatrix&, const Counts&, const Vector&, Index, double);
template Counts clump(const PackedMatrix&, const Counts&, const Vector&, double, double);
template Counts clump(const DosageMatrix&, const Counts&, const Vector&, double, double);

}  // namespace lsq
