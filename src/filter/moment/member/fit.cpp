#include "filter/moment/member/fit.hpp"

#include <utility>

namespace fisherflow::moment {
namespace {

/// The weight of the penalty when Newton's steps raise bumps in the tails.
constexpr double safe_epsilon = 1e-6;

/// While the means miss, the fit goes on from where it stands with this share of the penalty.
constexpr double relaxation = 1e-2;
constexpr int most_relaxations = 3;

/// The Hessian is renewed when a step leaves more than this share of the decrement.
constexpr double slow_fall = 0.02;

constexpr int most_steps = 50;
constexpr double shortest_step = 1e-9;
constexpr double rounding = 1e-10;  ///< Of the objective, as `bounded_exp` leaves it.

/// Weighs the member `theta` of `Size` statistics, and finds their means, in one pass.
template <std::size_t Size>
void weigh_few(const NodeSet& nodes, const Rows& table, const double* theta, double shift,
               NodeDensity& density, double* means) {
  const double* const first = table[0];
  const double* const weight = nodes.weight[0];
  double* const log = density.log[0];
  double* const mass = density.mass[0];
  const std::size_t stride = table.stride();
  auto sums = zeros<Size>();
  Lanes sum(0.0);
  for (std::size_t n = 0, count = nodes.count; n < count; n += width) {
    std::array<Lanes, Size> c;
    Lanes u(0.0);
#pragma GCC unroll 16
    for (std::size_t k = 0; k < Size; ++k)
      u = xsimd::fma(Lanes(theta[k]), c[k] = load(first + k * stride + n), u);
    const Lanes w = masses(load(weight + n), u - shift, sum);
    store(log + n, u);
    store(mass + n, w);
#pragma GCC unroll 16
    for (std::size_t k = 0; k < Size; ++k) sums[k] = xsimd::fma(w, c[k], sums[k]);
  }
  density.shift = shift;
  density.sum = total(sum);
  store_totals(means, sums, 1.0 / density.sum);
}

/// The same for any number, padded to a multiple of `unroll`.
void weigh_member(std::size_t size, const NodeSet& nodes, const Rows& table, const double* theta,
                  double shift, NodeDensity& density, double* means) {
  if (size == 4) return weigh_few<4>(nodes, table, theta, shift, density, means);
  if (size == 8) return weigh_few<8>(nodes, table, theta, shift, density, means);
  combine(theta, table, size, nodes.count, density.log[0]);
  density.weigh(nodes, shift);
  dot_rows(density.mass[0], table, size, nodes.count, means);
  for (std::size_t k = 0; k < size; k += width) store(means + k, load(means + k) / density.sum);
}

}  // namespace

MemberFit::MemberFit(const Statistics& statistics, double tolerance)
    : statistics_(statistics),
      size_(statistics.padded()),
      goal_(tolerance),
      vectors_(vector_count, size_),
      inverse_hessian_(size_, size_) {
  reset();
}

void MemberFit::assign(const double* theta) {
  std::copy_n(theta, size_, vectors_[current]);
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
  weigh_member(size_, nodes, table, theta, inner(theta, vectors_[eta]), density, vectors_[means]);
  has_density_ = true;

  double* const offset = vectors_[gradient];  // Free until `aim`.
  for (std::size_t k = 0; k < size_; k += width) {
    store(offset + k, load(theta + k) - load(vectors_[anchor] + k));
  }
  multiply(statistics_.penalty(), offset, size_, size_, vectors_[pull]);
  for (std::size_t k = 0; k < size_; k += width) {
    store(vectors_[pull] + k, epsilon_ * load(vectors_[pull] + k));
  }
  const double gap = std::log(density.sum);
  log_partition_ = density.shift + gap;
  return gap + 0.5 * inner(offset, vectors_[pull]);
}

double MemberFit::aim() {
  for (std::size_t k = 0; k < size_; k += width) {
    store(vectors_[gradient] + k,
          load(vectors_[eta] + k) - load(vectors_[pull] + k) - load(vectors_[means] + k));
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
    if (has_hessian_ && has_density_ && decrement < goal) return true;
    if (!has_hessian_ || !(decrement <= std::min(large_decrement, slow_fall * previous))) {
      if (!has_density_) evaluate(current, density);
      if (!refresh_hessian(density)) return false;
      decrement = aim();
    }
    if (iteration == 0) goal = goal_.from(decrement);
    previous = decrement;

    for (double length = 1.0;; length *= 0.25) {
      if (length < (is_hasty ? 1.0 : shortest_step)) {
        evaluate(current, density);
        return false;
      }
      for (std::size_t k = 0; k < size_; k += width) {
        store(vectors_[trial] + k, load(vectors_[current] + k) + length * load(vectors_[step] + k));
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
  if (std::exchange(level_, level) != level) has_hessian_ = false;
  has_density_ = false;
  epsilon_ = first_epsilon;
  density.reserve(statistics_.ladder()[level]);
  copy(vectors_[current], before);
  copy(vectors_[current], anchor);
  for (std::size_t k = 0; k < size_; k += width) store(vectors_[pull] + k, Lanes(0.0));
  double value =
      has_hessian_ ? log_partition_ - inner(theta(), vectors_[eta]) : evaluate(current, density);
  // In its own frame, any law gives N(0, I) this value: the Gaussian's entropy.
  constexpr double entropy = 1.4189385332046727;
  if (!(value <= entropy * static_cast<double>(statistics_.states()) + large_decrement)) {
    reset();
    copy(vectors_[current], anchor);
    value = evaluate(current, density);
  }
  was_easy_ = descend(value, density, true);
  if (!was_easy_ && !retry(safe_epsilon, density) && !retry(safe_epsilon / relaxation, density)) {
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
  if (!has_hessian_) return state;
  for (std::size_t j = 0; j <= size_; ++j) {
    const double* const row = j < size_ ? inverse_hessian_[j] : vectors_[means];
    state.insert(state.end(), row, row + size_);
  }
  state.insert(state.end(), {log_partition_, static_cast<double>(level_)});
  return state;
}

void MemberFit::restore(const std::vector<double>& state) {
  std::copy_n(state.begin(), size_, vectors_[current]);
  has_hessian_ = state.size() > size_;
  if (!has_hessian_) return;
  for (std::size_t j = 0; j <= size_; ++j) {
    std::copy_n(&state[(j + 1) * size_], size_, j < size_ ? inverse_hessian_[j] : vectors_[means]);
  }
  log_partition_ = state[state.size() - 2];
  level_ = static_cast<std::size_t>(state.back());
}

}  // namespace fisherflow::moment
