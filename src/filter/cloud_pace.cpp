#include "filter/cloud_pace.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "filter/traits.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_points = 32;

/// Across a jump of the noise, a step's error falls only as the root of its length. A second
/// difference over a quarter of a probe, with this weight, counts a jump 100-fold and smooth noise
/// little.
constexpr double roughness_weight = 400.0;

/// A probe goes at least this share of the standard deviation, so that some cross any jump.
constexpr double least_reach = 0.25;

/// The errors of an orbit add up for at most so many of its time scales.
constexpr double longest_memory = 8.0;

/// An orbit's error is set against at least this share of its movement.
constexpr double least_width = 1e-3;

/// The probes ask for at most so many time scales in a span. A state without noise that sticks to a
/// jump chatters as widely as the step is long, and would ask for ever shorter ones.
constexpr double most_scales = 200.0;

/// The mean of `term(k)` for k < count, in which a term that is not finite counts as zero.
double finite_mean(std::size_t count, const auto& term) {
  double sum = 0.0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t k = 0; k < count; ++k) {
    const double value = term(k);
    sum += std::abs(value) <= std::numeric_limits<double>::max() ? value : 0.0;
  }
  return sum / static_cast<double>(count);
}

}  // namespace

CloudPace::CloudPace(const Model& model)
    : domain_(model.domain),
      pace_(model),
      drift_(model.drift),
      is_constant_(pace_.is_constant() && is_linear(model)),
      is_periodic_(std::ranges::any_of(domain_, &Range::is_periodic)),
      states_(model.dimension()),
      slopes_(model.dimension(), model.dimension()),
      powers_(2, model.dimension()) {
  std::vector<Expr> coefficients = model.drift;
  std::vector<Expr> diagonal;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    diagonal.push_back(model.diffusion[i][i]);
    for (const Expr& entry : model.noise[i]) {
      if (!entry.depends_on_variables()) continue;
      coefficients.push_back(entry);
      noise_rows_.push_back(i);
    }
  }
  coefficients_ = Program(coefficients);
  diffusion_ = Program(diagonal);
}

void CloudPace::survey(double t, const Matrix& points) {
  thin_out(points, most_points, sample_);
  const std::size_t count = sample_.columns();
  coefficients_.evaluate(t, sample_, at_sample_);
  diffusion_.evaluate(t, sample_, at_probes_);
  for (std::size_t i = 0; i < states_.size(); ++i) {
    const double* const x = sample_.row(i).data();
    const double* const diffusion = at_probes_.row(i).data();
    // About one of the points, so that equal points have no variance at all.
    const double mean = x[0] + finite_mean(count, [=](std::size_t k) { return x[k] - x[0]; });
    states_[i].spread =
        finite_mean(count, [=](std::size_t k) { return (x[k] - mean) * (x[k] - mean); });
    states_[i].diffusion = finite_mean(count, [=](std::size_t k) { return diffusion[k]; });
  }
}

double CloudPace::reach(std::size_t state, double from, double to) const {
  const Range& range = domain_[state];
  if (range.is_periodic()) return to;
  return std::min(std::max(to, 0.5 * (from + range.lower.at)), 0.5 * (from + range.upper.at));
}

void CloudPace::evaluate_beside(double t, std::size_t state, double length, double clearance) {
  const std::size_t count = sample_.columns();
  probes_.reshape(sample_.rows(), 2 * count);
  for (std::size_t i = 0; i < sample_.rows(); ++i) {
    std::ranges::copy(sample_.row(i), probes_.row(i).begin());
    std::ranges::copy(sample_.row(i), probes_.row(i).subspan(count).begin());
  }
  const Range& range = domain_[state];
  for (std::size_t k = 0; k < count; ++k) {
    const double x = sample_(state, k);
    if (!range.is_periodic() && std::min(x - range.lower.at, range.upper.at - x) < clearance)
      continue;
    probes_(state, k) = reach(state, x, x - length);
    probes_(state, count + k) = reach(state, x, x + length);
  }
  if (is_periodic_) fold_into(domain_, probes_);
  coefficients_.evaluate(t, probes_, at_probes_);
}

void CloudPace::probe(double t, double time) {
  const std::size_t d = states_.size();
  const std::size_t count = sample_.columns();
  const auto mean_of = [&](std::size_t row, auto of_changes) {
    const double* const centre = at_sample_.row(row).data();
    const double* const moved = at_probes_.row(row).data();
    return 0.5 * finite_mean(count, [=](std::size_t k) {
             return of_changes(moved[k] - centre[k], moved[count + k] - centre[k]);
           });
  };
  const auto squares = [](double below, double above) { return below * below + above * above; };
  const auto bend = [](double below, double above) { return (below + above) * (below + above); };

  for (Stirring& state : states_) state.drift = state.noise = state.roughness = 0.0;
  std::ranges::fill(slopes_.values(), 0.0);
  for (std::size_t j = 0; j < d; ++j) {
    const double stirred = states_[j].diffusion * time;
    const double square = stirred + least_reach * least_reach * states_[j].spread;
    if (!(square > 0.0)) continue;
    const double share = stirred / square;
    const double length = std::sqrt(square);
    evaluate_beside(t, j, length, 0.0);
    for (std::size_t i = 0; i < d; ++i) {
      const double change = mean_of(i, squares);
      slopes_(i, j) = std::sqrt(change / square);
      states_[i].drift += share * change;
    }
    if (noise_rows_.empty() || share == 0.0) continue;
    for (std::size_t k = 0; k < noise_rows_.size(); ++k)
      states_[noise_rows_[k]].noise += share * mean_of(d + k, squares);
    // A square-root edge is rough at every scale, but the step allows for that.
    evaluate_beside(t, j, 0.25 * length, length);
    for (std::size_t k = 0; k < noise_rows_.size(); ++k)
      states_[noise_rows_[k]].roughness += share * mean_of(d + k, bend);
  }
}

/// The spectral radius of the slopes, which no change of units alters: the growth of a vector over
/// d products, after d that leave only what goes round a loop.
double CloudPace::loop_rate() {
  const std::size_t d = states_.size();
  const std::span<double> vector = powers_.row(0);
  const std::span<double> image = powers_.row(1);
  for (std::size_t i = 0; i < d; ++i) vector[i] = std::sqrt(states_[i].spread) + 1e-100;
  double log_growth = 0.0;
  for (std::size_t round = 0; round < 2 * d; ++round) {
    for (std::size_t i = 0; i < d; ++i)
      image[i] = std::inner_product(vector.begin(), vector.end(), slopes_.row(i).begin(), 0.0);
    const double growth = std::ranges::max(image);
    if (!(growth > 0.0)) return 0.0;
    for (std::size_t i = 0; i < d; ++i) vector[i] = image[i] / growth;
    if (round >= d) log_growth += std::log(growth);
  }
  return std::exp(log_growth / static_cast<double>(d));
}

/// The largest shift of a mean, in standard deviations, between one step of Heun's method and one
/// of the method of order 3 that extends it.
double CloudPace::orbit_error(double middle, double time) {
  const std::size_t count = sample_.columns();
  const double half = 0.499 * time;  // A coefficient may jump at either end.
  const auto slope_after = [&](double t, double share, const Matrix& slope, Matrix& out) {
    probes_.reshape(sample_.rows(), count);
    for (std::size_t i = 0; i < states_.size(); ++i) {
      for (std::size_t k = 0; k < count; ++k)
        probes_(i, k) = reach(i, sample_(i, k), sample_(i, k) + share * time * slope(i, k));
    }
    if (is_periodic_) fold_into(domain_, probes_);
    drift_.evaluate(t, probes_, out);
  };
  drift_.evaluate(middle - half, sample_, stages_);
  slope_after(middle + half, 1.0, stages_, at_probes_);
  std::ranges::transform(stages_.values(), at_probes_.values(), stages_.values().begin(),
                         [](double first, double last) { return 0.5 * (first + last); });
  slope_after(middle, 0.5, stages_, at_probes_);

  double worst = 0.0;
  for (std::size_t i = 0; i < states_.size(); ++i) {
    const double variance = states_[i].variance_after(time);
    if (!(variance > 0.0)) continue;
    const double* const heun = stages_.row(i).data();
    const double* const inner = at_probes_.row(i).data();
    const double miss = finite_mean(count, [=](std::size_t k) { return inner[k] - heun[k]; });
    const double speed =
        finite_mean(count, [=](std::size_t k) { return std::abs(inner[k]) + std::abs(heun[k]); });
    const double width = std::max(std::sqrt(variance), least_width * time * speed);
    worst = std::max(worst, 2.0 / 3.0 * time * std::abs(miss) / width);
  }
  return worst;
}

bool CloudPace::is_rough() const {
  // At a jump the ratio is 1/4; for smooth noise it is below 1/100.
  return std::ranges::any_of(
      states_, [](const Stirring& state) { return state.roughness > 0.05 * state.noise; });
}

double CloudPace::rate(double t, double begin, double end, const Matrix& points) {
  const double span = end - begin;
  const double plain = pace_.rate(t, span, points);
  survey(t, points);

  // The probes go as far as the noise does in the model's own time scale. At a jump that depends on
  // how far they go.
  double time = std::min(span, 1.0 / plain);
  double loops = 0.0;
  for (;;) {
    probe(t, time);
    loops = loop_rate();
    if (!(loops * time > 2.0) || time * most_scales < span) break;
    time = std::max(1.0 / loops, 0.1 * time);
  }

  const double middle = std::min(std::max(t, begin + 0.5 * time), end - 0.5 * time);
  const double orbit = orbit_error(middle, time) * std::min(span / time, longest_memory);
  double rate = std::max(loops, std::sqrt(2.0 * orbit) / time);
  for (const Stirring& state : states_) {
    const double variance = state.variance_after(time);
    if (!(variance > 0.0)) continue;
    // One step leaves out a quarter of the variance that reaches a state through its drift.
    rate = std::max(
        {rate, std::sqrt(state.drift / (3.0 * variance)),
         (state.noise + roughness_weight * state.roughness) / (variance + state.noise * time)});
  }
  return std::max(plain, std::min(rate, most_scales / span));
}

}  // namespace fisherflow
