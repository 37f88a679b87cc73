#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "filter/gaussian_flow.hpp"
#include "filter/gaussian_posterior.hpp"
#include "filter/kinds.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

/// The continuous-discrete extended and unscented Kalman filters. Of a channel that is not
/// Gaussian they use the mean and the variance.
class KalmanFilter final : public GaussianPosterior<Filter>, public GaussianPredictor {
 public:
  KalmanFilter(const FilterProblem& problem, bool unscented)
      : model_(problem.signal.model),
        observation_(problem.observation),
        flow_(problem.signal, unscented),
        sensors_(model_, unscented, observation_.sensor, entries_of({observation_.covariance}),
                 observation_.period),
        terms_({.mode = observation_.mode,
                .states = observation_.states,
                .columns = observation_.columns,
                .terms = observation_.terms}),
        mean_(model_.dimension(), 1) {
    restart(0);
  }

  void restart(std::uint64_t /*path*/) override {
    gaussian = model_.initial.moments;
    time_ = model_.start;
  }

  void predict(double t) override { advance(t, nullptr); }

  Matrix predict_with_slope(double t) override {
    Matrix slope(model_.dimension(), model_.dimension());
    for (std::size_t i = 0; i < slope.rows(); ++i) slope(i, i) = 1.0;
    advance(t, &slope);
    return slope;
  }

  Correction correct(const Datum& datum) override {
    if (datum.present() == 0) return {};
    const std::size_t m = observation_.channels();
    const double length = datum.interval;
    joint_ = sensors_.regress(datum.time, gaussian);
    for (std::size_t a = 0; a < m; ++a) {
      for (std::size_t b = 0; b < m; ++b)
        joint_.with_self(a, b) += joint_.mean[m + a * m + b] / length;
      const double miss = datum.values[a] / length - joint_.mean[a];
      const double period = observation_.period[a];
      joint_.mean[a] = period > 0.0 ? std::remainder(miss, period) : miss;
    }
    Correction result;
    for (std::size_t a = 0; a < m; ++a) {
      if (std::isnan(datum.values[a])) continue;
      const double log_density = condition(a) - std::log(length);
      const bool is_binary = !observation_.distributions.empty() &&
                             observation_.distributions[a].kind == ChannelLaw::Kind::bernoulli;
      // A normal density says nothing of the chance of a 0 or a 1, but their mean does.
      result.log_evidence += is_binary
                                 ? std::log(std::clamp(1.0 - std::abs(joint_.mean[a]), 1e-16, 1.0))
                                 : log_density;
    }
    keep_inside();
    if (!observation_.terms.empty()) {
      double term = 0.0;
      terms_.evaluate(datum, mean_, {&term, 1});
      result.log_evidence += term;
    }
    if (!std::isfinite(result.log_evidence)) {
      throw NumericalError(fmt::format(
          "at t = {:g} the sensor is not finite, or its variance not positive", datum.time));
    }
    return result;
  }

  [[nodiscard]] std::string save() const override {
    return pack_bytes(time_, gaussian.mean, gaussian.covariance);
  }
  void load(std::string_view bytes) override {
    unpack_bytes(bytes, time_, gaussian.mean, gaussian.covariance);
  }

 private:
  void advance(double t, Matrix* slope) {
    if (t <= time_) return;
    flow_.advance(gaussian, time_, t, slope);
    time_ = t;
    keep_inside();
  }

  void keep_inside() {
    std::ranges::copy(gaussian.mean, mean_.values().begin());
    fold_into(model_.domain, mean_);
    std::ranges::copy(mean_.values(), gaussian.mean.begin());
  }

  /// Conditions the state and the later channels on channel `a`.
  /// @return the logarithm of that channel's density
  double condition(std::size_t a) {
    const std::size_t d = model_.dimension();
    const double variance = joint_.with_self(a, a);
    const double miss = joint_.mean[a];
    for (std::size_t i = 0; i < d; ++i) {
      gaussian.mean[i] += joint_.with_state(a, i) / variance * miss;
      for (std::size_t j = 0; j < d; ++j) {
        gaussian.covariance(i, j) -= joint_.with_state(a, i) * joint_.with_state(a, j) / variance;
      }
    }
    for (std::size_t b = a + 1; b < observation_.channels(); ++b) {
      const double gain = joint_.with_self(b, a) / variance;
      joint_.mean[b] -= gain * miss;
      for (std::size_t i = 0; i < d; ++i) joint_.with_state(b, i) -= gain * joint_.with_state(a, i);
      for (std::size_t c = a + 1; c < observation_.channels(); ++c) {
        joint_.with_self(b, c) -= gain * joint_.with_self(a, c);
      }
    }
    return -0.5 * (miss * miss / variance + std::log(2.0 * std::numbers::pi * variance));
  }

  Model model_;
  ObservationModel observation_;
  GaussianFlow flow_;
  Linearisation sensors_;
  Likelihood terms_;  ///< The small terms that correlated noise adds, taken at the mean.
  double time_ = 0.0;
  Matrix mean_;
  Regression joint_;  ///< Of the channels, with each one's miss in the place of its mean.
};

}  // namespace

std::unique_ptr<Filter> make_kalman_filter(const FilterProblem& problem,
                                           const FilterMethod& method) {
  if (problem.observation.sensor.empty()) {
    throw InputError("a Kalman filter needs a sensor or a distribution, not a log-likelihood");
  }
  if (problem.signal.model.absorbs()) {
    throw InputError(
        R"(a Kalman filter cannot follow an absorbing bound; use "grid" or "particle")");
  }
  return std::make_unique<KalmanFilter>(problem, method.kind == FilterKind::ukf);
}

}  // namespace fisherflow
