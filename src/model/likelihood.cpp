#include "fisherflow/model/likelihood.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

using LawKind = ChannelLaw::Kind;
using std::numbers::pi;

Expr log_of(const Expr& x) { return call(Function::log, {x}); }

/// The logarithm of a variance or a scale, taken through products and exponentials. It is plus
/// infinity for a negative one.
Expr log_of_spread(const Expr& spread) {
  return expanded_log(spread) + (1.0 / call(Function::step, {spread}) - 1.0);
}

/// The logarithm of a Poisson law's rate. One such as 2 exp(x) needs no call.
Expr log_of_rate(const Expr& rate, std::size_t states) {
  const Expr plain = expanded_log(rate);
  const bool is_positive =
      substitute(rate, std::vector<Expr>(states)).constant().value_or(0.0) > 0.0;
  if (is_positive && !rate.depends_on_time() && is_affine(plain, states)) return plain;
  return log_of(rate + std::numeric_limits<double>::min());  // That keeps 0 log 0 at 0.
}

/// Builds the log-likelihood as a sum, and keeps apart the terms that are free of the state.
class LikelihoodBuilder {
 public:
  LikelihoodBuilder(const ObservationModel& observation, ChannelSet present)
      : observation_(observation),
        interval_(observation.is_continuous()
                      ? Expr::variable(observation.states + observation.channels())
                      : Expr(1.0)) {
    std::vector<std::size_t> channels;
    for (std::size_t j = 0; j < observation.channels(); ++j) {
      if ((present >> j & 1U) != 0) channels.push_back(j);
    }
    if (channels.empty()) return;
    if (observation.is_gaussian()) add_gaussian(channels);
    if (!observation.distributions.empty()) {
      for (const std::size_t j : channels) add_law(j);
    }
    const std::uint64_t missing = std::uint64_t{observation.all_channels() & ~present}
                                  << observation.states;
    for (const Expr& term : observation.terms) {
      if ((term.node().variables & missing) == 0) add(term);
    }
  }

  LikelihoodFormula result;

 private:
  void add(const Expr& term) {
    const std::uint64_t states = (std::uint64_t{1} << observation_.states) - 1;
    Expr& sum = (term.node().variables & states) != 0 ? result.varying : result.constant;
    sum = sum + term;
  }

  [[nodiscard]] Expr value(std::size_t j) const { return Expr::variable(observation_.states + j); }

  /// The datum less the sensor, brought within half a period of zero.
  [[nodiscard]] Expr miss(std::size_t j) const {
    const Expr raw = value(j) - observation_.sensor[j] * interval_;
    const double period = observation_.period[j];
    return period == 0.0 ? raw : raw - period * call(Function::floor, {raw / period + 0.5});
  }

  /// Each channel in turn, given those before it: Gaussian elimination, which needs no root.
  void add_gaussian(const std::vector<std::size_t>& channels) {
    ExprMatrix covariance = observation_.covariance;
    std::vector<Expr> misses(observation_.channels());
    for (const std::size_t j : channels) misses[j] = miss(j);
    for (const std::size_t j : channels) {
      const Expr variance = covariance[j][j];
      add(-0.5 * power(misses[j], 2.0) / (variance * interval_));
      add(-0.5 * log_of_spread(variance));
      add(-0.5 * log_of(2.0 * pi * interval_));
      const auto is_tied = [&](std::size_t i) {
        return i != j && !observation_.covariance[i][j].is_zero();
      };
      if (observation_.period[j] > 0.0 && std::ranges::none_of(channels, is_tied)) {
        add_images(misses[j], variance, observation_.period[j]);
      }
      for (const std::size_t i : channels) {
        if (i <= j) continue;
        const Expr gain = covariance[i][j] / variance;
        misses[i] = misses[i] - gain * misses[j];
        for (const std::size_t k : channels) {
          covariance[i][k] = covariance[i][k] - gain * covariance[j][k];
        }
      }
    }
  }

  /// Makes a normal law a wrapped one, with the images that lie within 8 standard deviations.
  void add_images(const Expr& miss, const Expr& variance, double period) {
    const double reach = 8.0 * std::sqrt(variance.constant().value_or(0.09 * period * period));
    const int images = static_cast<int>(std::min(reach / period + 0.5, 50.0));
    Expr sum;
    for (int k = -images; k <= images; ++k) {
      const double shift = k * period;
      if (k != 0) sum = sum + call(Function::exp, {-shift * (miss + 0.5 * shift) / variance});
    }
    add(call(Function::log1p, {sum}));
  }

  void add_bernoulli(const Expr& y, const Expr& probability) {
    // For p = 1 / (1 + exp(u)), 1 - p rounds to 0 long before its logarithm is large.
    const Expr odds_against = 1.0 / probability - 1.0;
    const ExprNode& node = odds_against.node();
    if (node.kind == ExprNode::Kind::call && node.function == Function::exp) {
      const Expr& u = node.operands[0];
      add(-call(Function::max, {(2.0 * y - 1.0) * u, 0.0}) -
          call(Function::log1p, {call(Function::exp, {-call(Function::abs, {u})})}));
      return;
    }
    const Expr valid = call(Function::step, {probability * (1.0 - probability)});
    add(log_of(valid * (y * probability + (1.0 - y) * (1.0 - probability))));
  }

  void add_law(std::size_t j) {
    const ChannelLaw& law = observation_.distributions[j];
    const Expr& location = law.location.expr;
    if (law.kind == LawKind::normal) add_gaussian({j});
    if (law.kind == LawKind::bernoulli) add_bernoulli(value(j), location);
    if (law.kind == LawKind::poisson) {
      add(value(j) * log_of_rate(location, observation_.states) - location);
      add(-call(Function::lgamma, {value(j) + 1.0}));
    }
    if (law.kind == LawKind::student) {
      const Expr& nu = law.freedom.expr;
      const Expr squares = power(miss(j) / law.scale.expr, 2.0);
      add(-0.5 * (nu + 1.0) * call(Function::log1p, {squares / nu}));
      add(-log_of_spread(law.scale.expr));
      add(call(Function::lgamma, {0.5 * (nu + 1.0)}) - call(Function::lgamma, {0.5 * nu}) -
          0.5 * log_of(pi * nu));
    }
  }

  const ObservationModel& observation_;
  Expr interval_;
};

double draw_from(LawKind kind, double location, double scale, double freedom,
                 RandomStream& random) {
  constexpr double none = std::numeric_limits<double>::quiet_NaN();
  if (kind == LawKind::bernoulli) {
    return location >= 0.0 && location <= 1.0 ? (random.uniform() < location ? 1.0 : 0.0) : none;
  }
  if (kind == LawKind::poisson) {
    if (!(location > 0.0 && location < 1e15)) return location == 0.0 ? 0.0 : none;
    return static_cast<double>(std::poisson_distribution<std::int64_t>(location)(random));
  }
  if (kind == LawKind::normal) return location + scale * std::normal_distribution<>()(random);
  return freedom > 0.0 ? location + scale * std::student_t_distribution<>(freedom)(random) : none;
}

}  // namespace

LikelihoodFormula likelihood_formula(const ObservationModel& observation, ChannelSet present) {
  return LikelihoodBuilder(observation, present).result;
}

Likelihood::Likelihood(ObservationModel observation) : observation_(std::move(observation)) {}

void Likelihood::evaluate(const Datum& datum, std::span<const double* const> states,
                          std::span<double> values) {
  constexpr std::size_t block = 512;
  const ChannelSet present = datum.present();
  auto found = compiled_.find(present);
  if (found == compiled_.end()) {
    const auto [varying, constant] = likelihood_formula(observation_, present);
    found = compiled_.emplace(present, Compiled{Program({varying}), Program({constant})}).first;
  }
  const std::size_t d = observation_.states;
  const std::size_t m = observation_.channels();
  repeated_.reshape(m + 1, std::clamp<std::size_t>(values.size(), 1, block));
  variables_.resize(d + m + 1);
  for (std::size_t j = 0; j <= m; ++j) {
    std::ranges::fill(repeated_.row(j), j < m ? datum.values[j] : datum.interval);
    variables_[d + j] = repeated_.row(j).data();
  }
  double constant = 0.0;
  found->second.constant.evaluate(datum.time, variables_, std::array{&constant}, 1);
  for (std::size_t first = 0; first < values.size(); first += block) {
    const std::size_t count = std::min(block, values.size() - first);
    double* const part = values.data() + first;
    for (std::size_t i = 0; i < d; ++i) variables_[i] = states[i] + first;
    found->second.varying.evaluate(datum.time, variables_, std::array{part}, count);
#pragma omp simd
    for (std::size_t k = 0; k < count; ++k) {
      const double sum = part[k] + constant;
      part[k] = std::isnan(sum) ? -std::numeric_limits<double>::infinity() : sum;
    }
  }
}

void Likelihood::evaluate(const Datum& datum, const Matrix& points, std::span<double> values) {
  std::array<const double*, max_variables> rows{};
  for (std::size_t i = 0; i < points.rows(); ++i) rows.at(i) = points.row(i).data();
  evaluate(datum, std::span(rows).first(points.rows()), values);
}

DatumSampler::DatumSampler(const ObservationModel& observation) : observation_(observation) {
  if (!observation.can_be_simulated()) {
    throw InputError(observation.sources.front().place +
                     ": data cannot be simulated from a log-likelihood; give a sensor and its "
                     "noise, or a distribution");
  }
  // Rows: the sensors; then the factor of the noise that the state does not share and the
  // coupling, or each law's scale and degrees of freedom.
  std::vector<ExprMatrix> parts{{observation.sensor}};
  const ExprMatrix& coupling = observation.coupling;
  if (observation.is_correlated()) {
    parts.push_back(
        cholesky(difference(observation.covariance, product(coupling, transposed(coupling)))));
    parts.push_back(coupling);
  } else if (observation.is_gaussian()) {
    parts.push_back(cholesky(observation.covariance));
  }
  for (const ChannelLaw& law : observation.distributions) {
    parts.push_back({{law.scale.expr, law.freedom.expr}});
  }
  coefficients_ = Program(entries_of(parts));
}

void DatumSampler::draw(double t, double interval, const Matrix& states, const Matrix& brownian,
                        const StreamName& first, std::uint32_t event, Matrix& values) {
  const std::size_t m = observation_.channels();
  const std::size_t count = states.columns();
  coefficients_.evaluate(t, states, evaluated_);
  values.reshape(m, count);
  if (observation_.is_gaussian()) {
    NormalStreams normals({first.seed, first.path, first.purpose + event}, count);
    draw_gaussian(observation_.is_continuous() ? interval : 1.0, normals, brownian, values);
  }
  for (std::size_t k = 0; k < count && !observation_.is_gaussian(); ++k) {
    RandomStream random({first.seed, first.path + k, first.purpose}, event);
    for (std::size_t j = 0; j < m; ++j) {
      values(j, k) = draw_from(observation_.distributions[j].kind, evaluated_(j, k),
                               evaluated_(m + 2 * j, k), evaluated_(m + 2 * j + 1, k), random);
    }
  }
  for (std::size_t j = 0; j < m; ++j) {
    if (observation_.period[j] == 0.0) continue;
    for (double& y : values.row(j)) y = std::remainder(y, observation_.period[j]);
  }
}

void DatumSampler::draw_gaussian(double length, NormalStreams& normals, const Matrix& brownian,
                                 Matrix& values) {
  const std::size_t m = values.rows();
  const std::size_t motions = observation_.is_correlated() ? observation_.coupling[0].size() : 0;
  noise_.reshape(m, values.columns());
  for (std::size_t j = 0; j < m; ++j) {
    const std::span<double> y = values.row(j);
    const auto add = [&](std::size_t coefficient, std::span<const double> noise) {
      const double* const factor = evaluated_.row(coefficient).data();
#pragma omp simd
      for (std::size_t k = 0; k < y.size(); ++k) y[k] = std::fma(factor[k], noise[k], y[k]);
    };
    std::ranges::transform(evaluated_.row(j), y.begin(), [=](double h) { return h * length; });
    normals.next(std::sqrt(length), noise_.row(j));
    for (std::size_t i = 0; i <= j; ++i) add(m + j * m + i, noise_.row(i));
    for (std::size_t i = 0; i < motions; ++i) add(m + m * m + j * motions + i, brownian.row(i));
  }
}

}  // namespace fisherflow
