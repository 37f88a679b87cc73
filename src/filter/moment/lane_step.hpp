#pragma once

#include "filter/moment/convoy.hpp"
#include "filter/moment/limits.hpp"
#include "filter/moment/sensing.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow::moment {

using LaneMask = xsimd::batch_bool<double>;

/// A plain step of the filter of degree K, for one path in each lane. Every row of numbers holds
/// the lanes of the first node, then those of the second, and so on.
template <std::size_t K>
class LaneStep {
 public:
  using Vector = std::array<Lanes, K>;

  struct Members {
    Vector theta = zeros<K>();
    Lanes mean = Lanes(0.0);
    Lanes variance = Lanes(1.0);
  };

  explicit LaneStep(const ConvoySetting& setting)
      : setting_(setting),
        nodes_(setting.statistics.ladder()[0]),
        goal_(setting.tolerance),
        kicks_(gauss_hermite(kick_count)),
        rows_(row_count + setting.observation.channels() + 1, nodes_.count * width) {
    const auto formula =
        likelihood_formula(setting.observation, setting.observation.all_channels());
    varying_ = Program({formula.varying});
    constant_ = Program({formula.constant});
    variables_.push_back(rows_[states]);
    for (std::size_t j = 0; j <= setting.observation.channels(); ++j) {
      variables_.push_back(rows_[row_count + j]);
    }
  }

  /// Must follow any change of `members` from outside.
  void weigh();

  /// `values` has the lanes of each channel, then those of the interval. Sets `posterior_mean` and
  /// `evidence`, and returns the lanes in which the datum was mild.
  [[nodiscard]] LaneMask correct(double t, const double* values);

  /// Moves `members` on from the posterior, and returns those of the `wanted` lanes that got there.
  [[nodiscard]] LaneMask predict(const Transition& transition, LaneMask wanted);

  Members members;
  Lanes posterior_mean;
  Lanes evidence;

 private:
  static constexpr std::size_t kick_count = K <= 4 ? 3 : 5;
  enum Row { exponent, posterior, mass, states, row_count };

  [[nodiscard]] Vector cloud_means(const Lanes& slope, const Lanes& noise) const;

  /// Newton's step towards `target`, with the penalty about `anchor`. Returns the decrement.
  Lanes aim(const Vector& target, const Vector& anchor, Vector& step, Lanes& mismatch) const;

  ConvoySetting setting_;
  const NodeSet& nodes_;
  FitGoal goal_;
  Rule kicks_;
  Program varying_;
  Program constant_;
  Rows rows_;
  std::vector<const double*> variables_;

  // Of the members.
  Lanes sum_;
  Vector means_;
  std::array<Lanes, K*(K + 1) / 2> seconds_;

  // Of the posterior, in z.
  Lanes posterior_sum_;
  Lanes centre_;
  Lanes spread_;
  Lanes roughness_;
};

template <std::size_t K>
void LaneStep<K>::weigh() {
  const Rows& table = setting_.statistics.table(0);
  const Vector theta = members.theta;
  double* const out = rows_[exponent];
  Lanes sum(0.0);
  Vector firsts = zeros<K>();
  auto seconds = zeros<K*(K + 1) / 2>();
  for (std::size_t n = 0, count = nodes_.count; n < count; ++n) {
    Lanes u(0.0);
#pragma GCC unroll 8
    for (std::size_t k = 0; k < K; ++k) u = xsimd::fma(theta[k], Lanes(table[k][n]), u);
    const Lanes w = masses(Lanes(nodes_.weight[0][n]), u, sum);
#pragma GCC unroll 8
    for (std::size_t j = 0; j < K; ++j) {
      const Lanes term = w * table[j][n];
      firsts[j] += term;
#pragma GCC unroll 8
      for (std::size_t k = 0; k <= j; ++k) {
        Lanes& second = seconds[j * (j + 1) / 2 + k];
        second = xsimd::fma(term, Lanes(table[k][n]), second);
      }
    }
    store(out + n * width, u);
  }
  sum_ = sum;
  const Lanes scale = 1.0 / sum;
#pragma GCC unroll 8
  for (std::size_t k = 0; k < K; ++k) means_[k] = scale * firsts[k];
#pragma GCC unroll 36
  for (std::size_t k = 0; k < K * (K + 1) / 2; ++k) seconds_[k] = scale * seconds[k];
}

template <std::size_t K>
LaneMask LaneStep<K>::correct(double t, const double* values) {
  const std::size_t count = nodes_.count;
  const double* const z = nodes_.z[0];
  const double* const prior = rows_[exponent];
  double* const u = rows_[posterior];
  const Lanes deviation = xsimd::sqrt(members.variance);
  for (std::size_t j = 0; j < variables_.size(); ++j) {
    // The first variable is the state, and the others do not change from node to node.
    const Lanes slope = j == 0 ? deviation : Lanes(0.0);
    const Lanes base = j == 0 ? members.mean : load(values + (j - 1) * width);
    double* const row = rows_[states + j];
    for (std::size_t n = 0; n < count; ++n)
      store(row + n * width, xsimd::fma(slope, Lanes(z[n]), base));
  }
  constant_.evaluate(t, variables_, std::array{u}, width);
  const Lanes constant = load(u);
  varying_.evaluate(t, variables_, std::array{u}, count * width);
  Lanes peak(log_zero);
  for (std::size_t n = 0; n < count * width; n += width) {
    const Lanes sum = floored(load(u + n)) + load(prior + n);
    store(u + n, sum);
    peak = xsimd::max(peak, sum);
  }

  auto [sum, first, second, rough, rim, typical] = zeros<6>();
  double* const out = rows_[mass];
  for (std::size_t n = 0; n < count; ++n) {
    const double* const here = u + n * width;
    const Lanes w = masses(Lanes(nodes_.weight[0][n]), load(here) - peak, sum);
    store(out + n * width, w);
    first = xsimd::fma(w, Lanes(z[n]), first);
    second = xsimd::fma(w, Lanes(z[n] * z[n]), second);
    rim = xsimd::fma(w, Lanes(nodes_.rim[0][n]), rim);
    typical = xsimd::fma(w, load(prior + n * width), typical);
    if (n == 0 || n + 1 == count) continue;
    const Lanes bend = xsimd::abs(load(here - width) + load(here + width) - 2.0 * load(here));
    rough = xsimd::fma(w, xsimd::min(bend, Lanes(roughness_cap)), rough);
  }
  const Lanes scale = 1.0 / sum;
  posterior_sum_ = sum;
  centre_ = scale * first;
  spread_ = scale * second - centre_ * centre_;
  roughness_ = scale * rough;
  posterior_mean = members.mean + deviation * centre_;
  evidence = constant + peak + xsimd::log(sum / sum_);
  Lanes surprise = -scale * typical;
  for (std::size_t k = 0; k < K; ++k) surprise += members.theta[k] * means_[k];
  return (roughness_ <= setting_.allowed_roughness) & (scale * rim <= allowed_rim) &
         (surprise <= allowed_surprise(1)) & (xsimd::abs(evidence) < -impossible);
}

template <std::size_t K>
auto LaneStep<K>::cloud_means(const Lanes& slope, const Lanes& noise) const -> Vector {
  const Statistics& statistics = setting_.statistics;
  const double taming = statistics.monomials().squared_taming();
  Vector sums = zeros<K>();
  for (std::size_t p = 0; p < kick_count; ++p) {
    const Lanes shift = noise * kicks_.nodes(0, p) - slope * centre_;
    const Lanes share = kicks_.weights[p] / posterior_sum_;
    for (std::size_t n = 0; n < nodes_.count; ++n) {
      const Lanes z = xsimd::fma(slope, Lanes(nodes_.z[0][n]), shift);
      const Lanes tamed = taming * z / xsimd::fma(z, z, Lanes(taming));
      Lanes term = share * load(rows_[mass] + n * width);
#pragma GCC unroll 8
      for (std::size_t k = 0; k < K; ++k) sums[k] += term *= k > 1 && k % 2 == 0 ? tamed : z;
    }
  }
  Vector means;
  for (std::size_t k = 0; k < K; ++k) {
    means[k] = Lanes(statistics.mixing()[0][k]);
    for (std::size_t j = 0; j <= k; ++j) means[k] += statistics.mixing()[j + 1][k] * sums[j];
  }
  return means;
}

template <std::size_t K>
Lanes LaneStep<K>::aim(const Vector& target, const Vector& anchor, Vector& step,
                       Lanes& mismatch) const {
  const Rows& penalty = setting_.statistics.penalty();
  // The Hessian as L D L^T, with the forward substitution along with it.
  std::array<Vector, K> lower;
  Vector pivots;
  Vector inverses;
  Lanes decrement(0.0);
  mismatch = Lanes(0.0);
#pragma GCC unroll 8
  for (std::size_t j = 0; j < K; ++j) {
    Lanes pull(0.0);
#pragma GCC unroll 8
    for (std::size_t k = 0; k < K; ++k)
      pull += first_epsilon * penalty[j][k] * (members.theta[k] - anchor[k]);
    mismatch += pull * pull;
    step[j] = target[j] - means_[j] - pull;
#pragma GCC unroll 8
    for (std::size_t k = 0; k <= j; ++k) {
      Lanes entry =
          seconds_[j * (j + 1) / 2 + k] - means_[j] * means_[k] + first_epsilon * penalty[j][k];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < k; ++i) entry -= lower[j][i] * lower[k][i] * pivots[i];
      if (k == j) {
        pivots[j] = entry;
      } else {
        lower[j][k] = entry * inverses[k];
        step[j] -= lower[j][k] * step[k];
      }
    }
    inverses[j] = 1.0 / pivots[j];
    decrement += step[j] * step[j] * xsimd::abs(inverses[j]);
  }
  for (std::size_t j = K; j-- > 0;) {
    step[j] *= inverses[j];
    for (std::size_t k = j + 1; k < K; ++k) step[j] -= lower[k][j] * step[k];
  }
  return decrement;
}

template <std::size_t K>
LaneMask LaneStep<K>::predict(const Transition& transition, LaneMask wanted) {
  constexpr int most_steps = 5;
  const double map = transition.map[0][0];
  const Lanes variance = map * map * members.variance * spread_ + transition.noise[0][0];
  const Lanes precision = 1.0 / variance;
  const Lanes growth = transition.noise[0][0] * precision;
  const Lanes sharpness = xsimd::max(roughness_ / setting_.gaussian_roughness, Lanes(1.0));
  const Vector target =
      cloud_means(map * xsimd::sqrt(members.variance * precision), xsimd::sqrt(growth));
  members.mean = map * posterior_mean + transition.shift[0];
  members.variance = variance;
  wanted = wanted & (growth * sharpness <= setting_.rules.strongest(kick_count)) &
           xsimd::isfinite(variance + precision + members.mean);

  const Vector anchor = members.theta;
  Vector step;
  Lanes mismatch;
  Lanes bound(large_decrement);
  Lanes decrement = aim(target, anchor, step, mismatch);
  const Lanes goal = goal_.from(decrement);
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    const LaneMask moving = wanted & (decrement >= goal) & (decrement < bound);
    if (xsimd::none(moving)) break;
    for (std::size_t k = 0; k < K; ++k) {
      members.theta[k] = xsimd::select(moving, members.theta[k] + step[k], members.theta[k]);
    }
    bound = xsimd::select(moving, decrement, bound);
    weigh();
    decrement = aim(target, anchor, step, mismatch);
  }
  return wanted & (decrement < goal) & (mismatch < allowed_mismatch * allowed_mismatch);
}

}  // namespace fisherflow::moment
