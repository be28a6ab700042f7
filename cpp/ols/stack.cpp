#include "ols/stack.hpp"

#include <bit>

#include "ols/lstsq.hpp"
#include "ols/stack_lanes.hpp"
#include "runtime/double_double.hpp"
#include "runtime/parallel.hpp"

namespace lsq {
namespace {

using namespace stacked;
using Exact = DoubleDouble<Lanes>;

// The layout of a float64.
constexpr int kFractionBits = 52, kExponentBias = 1023, kNonFiniteExponent = 1024;

Lanes power_of_two(Bits exponent) {
  return std::bit_cast<Lanes>((exponent + kExponentBias) << kFractionBits);
}

// Divides by a power of two near the largest entry, and returns its exponent. `finite` gets the
// lanes that hold no NaN or infinity.
Bits normalize(Lanes* values, Index size, Bits& finite) {
  Bits largest{};
  for (Index i = 0; i < size; ++i) {
    const Bits magnitude = std::bit_cast<Bits>(values[i]) & std::numeric_limits<Index>::max();
    largest = magnitude > largest ? magnitude : largest;
  }
  Bits exponent = (largest >> kFractionBits) - kExponentBias;
  finite = exponent < kNonFiniteExponent;
  exponent = exponent > 1022 ? 1022 : exponent < -1022 ? -1022 : exponent;
  const Lanes unit = power_of_two(-exponent);
  for (Index i = 0; i < size; ++i) values[i] *= unit;
  return exponent;
}

// Copies kLanes consecutive members to the lanes of a grid, by columns or by rows.
class Reader {
 public:
  Reader(const Stack& stack, bool by_rows) : stack_(stack) {
    const bool row_major = std::abs(stack.col_stride) <= std::abs(stack.row_stride);
    for (Index e = 0; e < stack.rows * stack.cols; ++e) {
      const Index i = row_major ? e / stack.cols : e % stack.rows;
      const Index j = row_major ? e % stack.cols : e / stack.rows;
      sources_.push_back(i * stack.row_stride + j * stack.col_stride);
      targets_.push_back(by_rows ? i * stack.cols + j : j * stack.rows + i);
      contiguous_ = contiguous_ && sources_.back() == e;
    }
  }

  // Lanes past the end of the stack repeat its last member.
  void read(Index first, Lanes* grid) const {
    stack_.is_float32 ? read_as<float>(first, grid) : read_as<double>(first, grid);
  }

 private:
  template <typename T>
  void read_as(Index first, Lanes* grid) const {
    const T* data = static_cast<const T*>(stack_.data);
    const T* members[kLanes];
    for (int l = 0; l < kLanes; ++l)
      members[l] = data + std::min(first + l, stack_.count - 1) * stack_.member_stride;
    const Index ahead = first + 2 * kLanes <= stack_.count ? kLanes * stack_.member_stride : 0;
    const Index size = std::ssize(sources_);
    Index e = 0;
    for (; contiguous_ && e + kLanes <= size; e += kLanes) {
      Lanes square[kLanes];
      LSQ_UNROLL
      for (int l = 0; l < kLanes; ++l) {
        T __attribute__((vector_size(kLanes * sizeof(T)))) run;
        std::memcpy(&run, members[l] + e, sizeof run);
        square[l] = __builtin_convertvector(run, Lanes);
        __builtin_prefetch(members[l] + ahead + e, 0, 2);
      }
      transpose(square);
      LSQ_UNROLL
      for (int l = 0; l < kLanes; ++l) grid[targets_[e + l]] = square[l];
    }
    for (; e < size; ++e)
      grid[targets_[e]] = make_lanes([&](int l) { return members[l][sources_[e]]; });
  }

  Stack stack_;
  Indices sources_, targets_;
  bool contiguous_ = true;
};

struct Problem {
  Reader a, b;
  Index count, n, p, k;
  double rcond;
};

// The saved vectors of a group: the columns of R down to the diagonal, then the scale of A.
Index saved_vectors(Index order) { return order * (order + 1) / 2 + 1; }

// Solves one group of kLanes members at a time by Householder QR: of A if it is tall, and of A' if
// it is wide. Lanes whose full rank is not proved take the SVD of the triangle.
class GroupSolver {
 public:
  explicit GroupSolver(const Problem& problem)
      : problem_(problem),
        n_(problem.n),
        p_(problem.p),
        k_(problem.k),
        order_(std::min(n_, p_)),
        length_(std::max(n_, p_)) {}

  void solve(Index first, const StackSolutions& out) {
    read(first);
    factor();
    save_triangle(out.triangles + first * saved_vectors(order_));
    substitute();
    const Conditions squared = conditions();
    const double cutoff = 2 * std::max(problem_.rcond, order_ * kEpsilon);  // as in a single call
    const Bits unproved = ~(squared.as_given * cutoff * cutoff < 1);
    const Bits rank = any(unproved) ? truncate(unproved) : Bits{} + order_;
    if (is_tall()) {
      const Bits ill_conditioned =
          (rank == order_) & (squared.scaled > kRefineFrom) & (squared.scaled < kRefineUpTo);
      if (any(ill_conditioned)) refine(first, ill_conditioned);
    } else {
      for (Index c = 0; c < k_; ++c) {
        std::fill(x_[c] + order_, x_[c] + p_, Lanes{});
        for (Index j = order_ - 1; j >= 0; --j) reflect(j, x_[c]);
      }
    }
    write(first, rank, out);
  }

 private:
  // Squared Frobenius bounds on the condition number: of R, and of R⁻¹ for columns of norm 1.
  struct Conditions {
    Lanes as_given{}, scaled{};
  };

  bool is_tall() const { return n_ >= p_; }

  void read(Index first) {
    Bits finite;
    problem_.a.read(first, a_[0]);
    a_exponent_ = normalize(a_[0], n_ * p_, finite);
    if (any(~finite)) throw NonFinite();
    problem_.b.read(first, b_[0]);
    for (Index c = 0; c < k_; ++c) b_exponents_[c] = normalize(b_[c], n_, b_finite_[c]);
  }

  LSQ_INLINE void reflect(Index j, Lanes* column) const {
    const Lanes* v = a_[j] + j;
    add_multiple(column + j, weights_[j] * dot(v, column + j, length_ - j), v, length_ - j);
  }

  // Leaves R in `r_`, the reflections in `a_`, and Q'b in `b_` if A is tall.
  void factor() {
    for (Index j = 0; j < order_; ++j) {
      Lanes* v = a_[j] + j;
      const Lanes square = dot(v, v, length_ - j);
      const Lanes pivot = v[0] < 0 ? root(square) : -root(square);
      v[0] -= pivot;
      weights_[j] = square > kNegligibleSquare ? 1 / (pivot * v[0]) : Lanes{};
      std::copy_n(a_[j], j, r_[j]);
      r_[j][j] = pivot;
      reciprocals_[j] = 1 / pivot;
      for (Index c = j + 1; c < order_; ++c) reflect(j, a_[c]);
      for (Index c = 0; is_tall() && c < k_; ++c) reflect(j, b_[c]);
    }
  }

  void save_triangle(double* saved) const {
    for (Index j = 0; j < order_; ++j) {
      for (Index i = 0; i <= j; ++i, saved += kLanes) store(saved, r_[j][i]);
    }
    store(saved, power_of_two(a_exponent_));
  }

  // z ← R⁻¹z, for a z that is zero after its first `size` entries.
  void solve_upper(Lanes* z, Index size) const {
    for (Index j = size - 1; j >= 0; --j) {
      z[j] *= reciprocals_[j];
      add_multiple(z, -z[j], r_[j], j);
    }
  }

  // z ← R⁻ᵀz
  void solve_lower(Lanes* z) const {
    for (Index j = 0; j < order_; ++j) z[j] = (z[j] - dot(r_[j], z, j)) * reciprocals_[j];
  }

  void substitute() {
    for (Index c = 0; c < k_; ++c) {
      std::copy_n(b_[c], order_, x_[c]);
      is_tall() ? solve_upper(x_[c], order_) : solve_lower(x_[c]);
      rss_[c] = dot(b_[c] + order_, b_[c] + order_, n_ - order_);
    }
  }

  Conditions conditions() {
    Conditions squared;
    Lanes total{};
    for (Index j = 0; j < order_; ++j) {
      squares_[j] = dot(r_[j], r_[j], j + 1);
      total += squares_[j];
      std::fill_n(work_.data(), j, Lanes{});
      work_[j] = splat(1);
      solve_upper(work_.data(), j + 1);
      for (Index i = 0; i <= j; ++i) {
        squared.as_given += work_[i] * work_[i];
        squared.scaled += work_[i] * work_[i] * squares_[i];
      }
    }
    squared.as_given *= total;
    return squared;
  }

  // Returns the ranks, and gives the lanes of lower rank their solutions of least norm.
  Bits truncate(Bits unproved) {
    const Grid rows(order_, order_ + k_);  // [R Q'b], or [R' b] for a wide A
    for (Index i = 0; i < order_; ++i) {
      for (Index j = 0; j < order_; ++j)
        (is_tall() ? rows[i][j] : rows[j][i]) = i <= j ? r_[j][i] : Lanes{};
      for (Index c = 0; c < k_; ++c) rows[i][order_ + c] = b_[c][i];
    }
    orthogonalize_rows(rows, order_, k_, squares_.data());
    Lanes largest{};
    for (Index i = 0; i < order_; ++i) largest = squares_[i] > largest ? squares_[i] : largest;
    const Lanes least = unproved ? largest * problem_.rcond * problem_.rcond : splat(-1);
    Bits rank{};
    for (Index i = 0; i < order_; ++i) rank -= squares_[i] > least;  // a true lane is −1
    for (Index c = 0; c < k_; ++c) {
      std::fill_n(work_.data(), order_, Lanes{});
      for (Index i = 0; i < order_; ++i) {
        const Lanes z = rows[i][order_ + c];
        const Bits kept = squares_[i] > least;
        add_multiple(work_.data(), kept ? z / squares_[i] : Lanes{}, rows[i], order_);
        rss_[c] += kept ? Lanes{} : z * z;
      }
      for (Index j = 0; j < order_; ++j) x_[c][j] = rank < order_ ? work_[j] : x_[c][j];
    }
    return rank;
  }

  // The steps of ols/refine.hpp: x += (R'R)⁻¹A'(b − Ax), with the gradient in double-double.
  void refine(Index first, Bits wanted) {
    constexpr int kPasses = 4;
    read(first);
    std::vector<Exact> x(p_), gradient(p_);
    for (Index c = 0; c < k_; ++c) {
      for (Index j = 0; j < p_; ++j) x[j] = {x_[c][j]};
      Bits moving = wanted;
      Lanes last_move = splat(kInfinity);
      for (int pass = 0; pass < kPasses && any(moving); ++pass) {
        std::fill(gradient.begin(), gradient.end(), Exact{});
        Lanes rss{};
        for (Index i = 0; i < n_; ++i) {
          Exact residual{b_[c][i]};
          for (Index j = 0; j < p_; ++j) residual.add_product(-a_[j][i], x[j]);
          residual = residual.normalized();
          rss += residual.high * residual.high;
          for (Index j = 0; j < p_; ++j) gradient[j].add_product(a_[j][i], residual);
        }
        for (Index j = 0; j < p_; ++j) work_[j] = gradient[j].value();
        solve_lower(work_.data());
        const Lanes move = dot(work_.data(), work_.data(), p_);
        moving &= move < last_move;
        last_move = move;
        solve_upper(work_.data(), p_);
        for (Index j = 0; j < p_; ++j) {
          x[j].add(work_[j]);
          x[j] = x[j].normalized();
          x_[c][j] = moving ? x[j].high : x_[c][j];
        }
        if (n_ > p_) rss_[c] = moving ? (rss > move ? rss - move : Lanes{}) : rss_[c];
      }
    }
  }

  void write(Index first, Bits rank, const StackSolutions& out) const {
    const Index members = std::min<Index>(kLanes, problem_.count - first);
    for (Index l = 0; l < members; ++l) out.rank[first + l] = static_cast<std::int32_t>(rank[l]);
    for (Index c = 0; c < k_; ++c) {
      const auto put = [&](Lanes values, double* target, Index stride) {
        values = b_finite_[c] ? values : splat(kNaN);
        for (Index l = 0; l < members; ++l) target[(first + l) * stride] = values[l];
      };
      // The ratio of the two scales may be out of range, so it is applied in halves.
      const Bits shift = b_exponents_[c] - a_exponent_;
      const Lanes half = power_of_two(shift >> 1);
      const Lanes other_half = power_of_two(shift - (shift >> 1));
      for (Index j = 0; j < p_; ++j) put(x_[c][j] * half * other_half, out.x + j * k_ + c, p_ * k_);
      const Lanes b_scale = power_of_two(b_exponents_[c]);
      put(rss_[c] * b_scale * b_scale, out.rss + c, k_);
    }
  }

  const Problem& problem_;
  const Index n_, p_, k_, order_, length_;
  Grid a_{order_, length_}, b_{k_, n_}, r_{order_, order_}, x_{k_, p_};  // by columns
  Buffer<Lanes> weights_{order_}, reciprocals_{order_}, squares_{order_}, work_{order_};
  Buffer<Lanes> rss_{k_ + 1};
  Buffer<Bits> b_exponents_{k_ + 1}, b_finite_{k_ + 1};
  Bits a_exponent_{};
};

// Runs `body` on ranges of whole groups, each of about 2 million flops.
void for_members(Index count, double member_flops, FunctionRef<void(Range)> body) {
  const Index length = round_up(1 + static_cast<Index>(2e6 / member_flops), kLanes);
  parallel_pieces({0, count}, length, count * member_flops, [&](Range members) {
    body(members);
    checkpoint(1.0 * members.size() / count);
  });
}

}  // namespace

Index saved_size(Index count, Index order) {
  return round_up(count, kLanes) * saved_vectors(order);
}

void lstsq_stack(const Stack& a, const Stack& b, double rcond, const StackSolutions& out) {
  const Problem problem{
      Reader(a, a.rows < a.cols), Reader(b, false), a.count, a.rows, a.cols, b.cols, rcond};
  const Stage stage("solving");
  const double flops = 2.0 * a.rows * a.cols * (std::min(a.rows, a.cols) + 2 * b.cols) + 500;
  for_members(a.count, flops, [&](Range members) {
    GroupSolver solver(problem);
    for (Index first = members.begin; first < members.end; first += kLanes)
      solver.solve(first, out);
  });
}

void stack_singular_values(const double* triangles, Index count, Index order, double* s) {
  for_members(count, 30.0 * order * order * order + 500, [&](Range members) {
    const Grid rows(order, order);
    const Buffer<Lanes> values(order);
    for (Index first = members.begin; first < members.end; first += kLanes) {
      const double* saved = triangles + first * saved_vectors(order);
      std::fill_n(rows[0], order * order, Lanes{});
      for (Index j = 0; j < order; ++j) {
        for (Index i = 0; i <= j; ++i, saved += kLanes) rows[i][j] = load(saved);
      }
      orthogonalize_rows(rows, order, 0, values.data());
      for (Index i = 0; i < order; ++i) {  // an insertion sort without branches
        values[i] = root(values[i]) * load(saved);
        for (Index j = i; j > 0; --j) {
          const Lanes left = values[j - 1], right = values[j];
          values[j - 1] = left > right ? left : right;
          values[j] = left > right ? right : left;
        }
      }
      for (Index l = 0; l < std::min<Index>(kLanes, count - first); ++l) {
        for (Index i = 0; i < order; ++i) s[(first + l) * order + i] = values[i][l];
      }
    }
  });
}

}  // namespace lsq
