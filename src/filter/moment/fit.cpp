#include "filter/moment/fit.hpp"

namespace fisherflow::moment {
namespace {

/// The weight of the penalty: at first, and when Newton's steps raise bumps in the tails.
const double first_epsilon = tune("EPS", 1e-8);
const double safe_epsilon = tune("SAFE", 1e-6);

/// A sharp member has large parameters, which the penalty may hold too far from their means. While
/// the means miss by more than this, in units of their spread under N(0, I), the fit goes on from
/// where it stands with less penalty.
const double allowed_mismatch = tune("MIS", 1e-3);
constexpr double relaxation = 1e-2;
constexpr int most_relaxations = 3;

/// The decrement is twice the Kullback-Leibler divergence from the best member. A fit ends when it
/// is below the first bound and has fallen by the second, so that small steps lose no share of
/// their effect; or when it is below the third, where rounding hides it.
const double absolute_share = tune("ABS", 0.05);
const double relative_share = tune("REL", 2.0);
constexpr double least_decrement = 1e-15;

/// The Hessian is renewed above this decrement, and when a step cuts it by less than `slow_fall`.
constexpr double large_decrement = 0.1;
const double slow_fall = tune("SLOW", 0.02);

constexpr int most_steps = 50;
constexpr double shortest_step = 1e-9;
constexpr double rounding = 1e-10;  ///< Of the objective, as `bounded_exp` leaves it.

/// Gauss-Jordan elimination without pivoting, in place. False if `a` is not positive definite.
bool invert(Rows& a, std::size_t size) {
  for (std::size_t p = 0; p < size; ++p) {
    const double pivot = a[p][p];
    if (!(pivot > 0.0)) return false;
    const double inverse = 1.0 / pivot;
    double* const source = a[p];
    source[p] = 1.0;
    for (std::size_t k = 0; k < size; k += width) store(source + k, inverse * load(source + k));
    for (std::size_t j = 0; j < size; ++j) {
      if (j == p) continue;
      double* const row = a[j];
      const double factor = row[p];
      for (std::size_t k = 0; k < size; k += width) {
        store(row + k, xsimd::fnma(Lanes(factor), load(source + k), load(row + k)));
      }
      row[p] = -factor * inverse;
    }
  }
  return true;
}

}  // namespace

MemberFit::MemberFit(const Statistics& statistics, double tolerance)
    : statistics_(statistics),
      size_(statistics.padded()),
small_decrement_(std::pow(absolute_share * tolerance, 2)),
enough_fall_(std::pow(relative_share * tolerance, 2)),
      vectors_(vector_count, size_),
      inverse_hessian_(size_, size_) {
  reset();
}

void MemberFit::reset() {
  copy(statistics_.gaussian(), current);
  has_hessian_ = false;
}

void MemberFit::undo() {
  copy(vectors_[before], current);
  has_hessian_ = false;
}

inline double MemberFit::inner(const double* a, const double* b) const {
  Lanes sum(0.0);
  for (std::size_t k = 0; k < size_; k += width) {
    sum = xsimd::fma(load(a + k), load(b + k), sum);
  }
  return total(sum);
}

inline void MemberFit::copy(const double* from, Vector to) {
  for (std::size_t k = 0; k < size_; k += width) store(vectors_[to] + k, load(from + k));
}

double MemberFit::evaluate(Vector at, NodeDensity& density) {
  const NodeSet& nodes = statistics_.ladder()[level_];
  const Rows& table = statistics_.table(level_);
  const double* const theta = vectors_[at];
  combine(theta, table, statistics_.size(), nodes.count, density.log[0]);
  density.weigh(nodes, inner(theta, vectors_[eta]));
  dot_rows(density.mass[0], table, size_, nodes.count, vectors_[means]);

  double* const offset = vectors_[gradient];  // Free until `aim`.
  for (std::size_t k = 0; k < size_; k += width) {
    store(offset + k, load(theta + k) - load(vectors_[anchor] + k));
  }
  multiply(statistics_.penalty(), offset, size_, size_, vectors_[pull]);
  const double scale = 1.0 / density.sum;
  for (std::size_t k = 0; k < size_; k += width) {
    store(vectors_[means] + k, scale * load(vectors_[means] + k));
    store(vectors_[pull] + k, epsilon_ * load(vectors_[pull] + k));
  }
  return std::log(density.sum) + 0.5 * inner(offset, vectors_[pull]);
}

double MemberFit::aim() {
  for (std::size_t k = 0; k < size_; k += width) {
    store(vectors_[gradient] + k, load(vectors_[eta] + k) -
                                      load(vectors_[pull] + k) -
                                      load(vectors_[means] + k));
  }
  multiply(inverse_hessian_, vectors_[gradient], size_, size_, vectors_[step]);
  return inner(vectors_[gradient], vectors_[step]);
}

bool MemberFit::refresh_hessian(const NodeDensity& density) {
  constexpr double ridge = 1e-12;  // Of the second moments, whose rounding it covers.
  Rows& hessian = inverse_hessian_;
  gram_rows(density.mass[0], statistics_.table(level_), size_, statistics_.ladder()[level_].count,
            hessian);
  const double scale = 1.0 / density.sum;
  const double* const mean = vectors_[means];
  for (std::size_t j = 0; j < size_; ++j) {
    const double second = scale * hessian[j][j];
    for (std::size_t k = 0; k < size_; k += width) {
      store(hessian[j] + k, scale * load(hessian[j] + k) - mean[j] * load(mean + k) +
                                epsilon_ * load(statistics_.penalty()[j] + k));
    }
    hessian[j][j] += ridge * second;
  }
  has_hessian_ = invert(hessian, statistics_.size());
  if (!has_hessian_) hessian = Rows(size_, size_);  // No NaN may stay in the padding.
  return has_hessian_;
}

bool MemberFit::descend(double value, NodeDensity& density, bool is_hasty) {
  double goal = 0.0;
  double previous = std::numeric_limits<double>::infinity();
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    double decrement = has_hessian_ ? aim() : previous;
    if (has_hessian_ && decrement < std::max(goal, least_decrement)) return true;
    if (!has_hessian_ || !(decrement <= std::min(large_decrement, slow_fall * previous))) {
      if (!refresh_hessian(density)) return false;
      decrement = aim();
    }
    if (iteration == 0) goal = std::min(small_decrement_, enough_fall_ * decrement);
    previous = decrement;

    for (double length = 1.0;; length *= 0.25) {
      if (length < (is_hasty ? 1.0 : shortest_step)) {
        evaluate(current, density);
        return false;
      }
      for (std::size_t k = 0; k < size_; k += width) {
        store(vectors_[trial] + k,
              load(vectors_[current] + k) + length * load(vectors_[step] + k));
      }
      const double reached = evaluate(trial, density);
      // A density that has underflowed on every node seems better than it is.
      if (reached <= value - 0.1 * length * decrement + rounding && density.sum > 1e-50) {
        value = reached;
        break;
      }
      has_hessian_ = false;
    }
    copy(vectors_[trial], current);
  }
  return false;
}

bool MemberFit::retry(double epsilon, NodeDensity& density) {
  epsilon_ = epsilon;
  has_hessian_ = false;
  const bool converged = descend(evaluate(current, density), density);
  has_hessian_ = false;
  return converged;
}

bool MemberFit::fit(std::size_t level, NodeDensity& density) {
  level_ = level;
  epsilon_ = first_epsilon;
  density.reserve(statistics_.ladder()[level]);
  copy(vectors_[current], before);
  copy(vectors_[current], anchor);
  double value = evaluate(current, density);
  // In its own frame, any law gives N(0, I) this value: the Gaussian's entropy.
  constexpr double entropy = 1.4189385332046727;
  if (!(value <= entropy * static_cast<double>(statistics_.states()) + large_decrement)) {
    reset();
    copy(vectors_[current], anchor);
    value = evaluate(current, density);
  }
  if (!descend(value, density, true) && !retry(safe_epsilon, density) &&
!retry(safe_epsilon / relaxation, density)) {
return false;
}

  for (int round = 0; round < most_relaxations; ++round) {
    if (inner(vectors_[pull], vectors_[pull]) < allowed_mismatch * allowed_mismatch) break;
    copy(vectors_[current], anchor);
    if (!retry(relaxation * epsilon_, density)) {
      copy(vectors_[anchor], current);
      evaluate(current, density);
      break;
    }
  }
  return true;
}

std::vector<double> MemberFit::save() const {
  std::vector<double> state(theta(), theta() + size_);
  for (std::size_t j = 0; has_hessian_ && j < size_; ++j) {
    state.insert(state.end(), inverse_hessian_[j], inverse_hessian_[j] + size_);
  }
  return state;
}

void MemberFit::restore(const std::vector<double>& state) {
  std::copy_n(state.begin(), size_, vectors_[current]);
  has_hessian_ = state.size() > size_;
  for (std::size_t j = 0; has_hessian_ && j < size_; ++j) {
    std::copy_n(&state[(j + 1) * size_], size_, inverse_hessian_[j]);
  }
}

}  // namespace fisherflow::moment
