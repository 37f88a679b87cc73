#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "filter/cloud.hpp"
#include "filter/kalman/gaussian_flow.hpp"
#include "filter/kalman/gaussian_posterior.hpp"
#include "filter/kinds.hpp"
#include "filter/smoothing/smoothable.hpp"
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
    const std::vector<double>& expected = sensors_.regress(datum.time, gaussian).mean;
    Matrix noise(m, m);
    std::ranges::transform(std::span(expected).subspan(m), noise.values().begin(),
                           [=](double entry) { return entry / length; });
    noise = covariance_root(noise);
    factor_ = sensors_.joint_factor(gaussian, m);
    misses_.resize(m);
    for (std::size_t a = 0; a < m; ++a) {
      std::ranges::copy(noise.row(a), factor_.row(a).last(m).begin());
      const double miss = datum.values[a] / length - expected[a];
      const double period = observation_.period[a];
      misses_[a] = period > 0.0 ? std::remainder(miss, period) : miss;
    }
    Correction result;
    for (std::size_t a = 0; a < m; ++a) {
      if (std::isnan(datum.values[a])) continue;
      const double log_density = condition(a) - std::log(length);
      const bool is_binary = !observation_.distributions.empty() &&
                             observation_.distributions[a].kind == ChannelLaw::Kind::bernoulli;
      // A normal density says nothing of the chance of a 0 or a 1, but their mean does.
      result.log_evidence +=
          is_binary ? std::log(std::clamp(1.0 - std::abs(misses_[a]), 1e-16, 1.0)) : log_density;
    }
    for (std::size_t i = 0; i < model_.dimension(); ++i) {
      for (std::size_t j = 0; j < model_.dimension(); ++j)
        gaussian.covariance(i, j) = covariance(m + i, m + j);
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

  [[nodiscard]] double covariance(std::size_t a, std::size_t b) const {
    const auto row = factor_.row(a);
    return std::inner_product(row.begin(), row.end(), factor_.row(b).begin(), 0.0);
  }

  /// Conditions the later channels and the state on channel `a`. Working on a factor keeps the
  /// variance that is left accurate, however diffuse the prior.
  /// @return the logarithm of that channel's density
  double condition(std::size_t a) {
    const std::size_t m = misses_.size();
    const double variance = covariance(a, a);
    const double miss = misses_[a];
    for (std::size_t b = a + 1; b < factor_.rows(); ++b) {
      const double gain = covariance(b, a) / variance;
      if (b < m) misses_[b] -= gain * miss;
      if (b >= m) gaussian.mean[b - m] += gain * miss;
      for (std::size_t k = 0; k < factor_.columns(); ++k) factor_(b, k) -= gain * factor_(a, k);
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
  Matrix factor_;  ///< Of the covariance of the channels and the state.
  std::vector<double> misses_;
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
