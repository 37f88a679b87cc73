#include "fisherflow/filter/filter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "filter/cloud.hpp"
#include "filter/kinds.hpp"
#include "filter/marginal.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::string method_name(const FilterMethod& method) {
  if (method.kind == FilterKind::projection) return member_name(method.family);
  if (method.kind == FilterKind::particle) return fmt::format("particle_{}", method.particles);
  if (method.kind == FilterKind::grid) return "grid";
  return method.kind == FilterKind::ekf ? "ekf" : "ukf";
}

std::string predictor_name(PredictorKind predictor) {
  return std::array{"auto", "cvode", "moments"}.at(static_cast<std::size_t>(predictor));
}

std::string describe_flags(FilterFlags flags) {
  constexpr std::array names{"tail", "unresolved", "unfitted", "depleted", "coarse"};
  std::vector<std::string_view> raised;
  for (std::size_t k = 0; k < names.size(); ++k) {
    if ((flags >> k & 1U) != 0) raised.emplace_back(names.at(k));
  }
  return fmt::format("{}", fmt::join(raised, ", "));
}

Moments Posterior::moments() const {
  thread_local Cloud cloud;
  fill_cloud(cloud);
  return cloud_moments(cloud.points, cloud.weights);
}

void Posterior::write_mean(std::span<double> mean) const {
  std::ranges::copy(moments().mean, mean.begin());
}

Matrix Posterior::quantiles(std::span<const double> levels) const {
  thread_local Cloud cloud;
  fill_cloud(cloud);
  Matrix result(cloud.points.rows(), levels.size());
  for (std::size_t i = 0; i < result.rows() && !levels.empty(); ++i) {
    if (cloud.log_density.empty()) {
      std::ranges::copy(cloud_quantiles(cloud, i, levels), result.row(i).begin());
      continue;
    }
    const Marginal marginal(*this, cloud, i);
    for (std::size_t k = 0; k < levels.size(); ++k) result(i, k) = marginal.quantile(levels[k]);
  }
  return result;
}

void Filter::run(std::span<const FilterInput> inputs, std::span<const std::size_t> stops,
                 const PosteriorVisitor& visit, std::span<FilterTrack> tracks) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const Observations& data = *inputs[input].data;
    FilterTrack& track = tracks[input];
    track = {.means = std::move(track.means)};
    try {
      restart(inputs[input].path);
      track.means.reshape(data.size(), moments().mean.size());
      for (std::size_t k = 0, stop = 0; k < data.size(); ++k) {
        predict(data.times[k]);
        const Correction correction = correct(data[k]);
        track.log_likelihood += correction.log_evidence;
        track.flags |= correction.flags;
        track.flagged += correction.flags != 0 ? 1 : 0;
        write_mean(track.means.row(k));
        track.done = k + 1;
        for (; stop < stops.size() && stops[stop] == k; ++stop) visit(input, stop, *this);
      }
    } catch (const NumericalError& error) {
      track.failure = error.what();
    }
  }
}

std::unique_ptr<Filter> make_filter(const FilterProblem& problem, const FilterMethod& method) {
  if (problem.observation.is_correlated()) {
    throw std::invalid_argument("a problem with correlated noise must go through condition_on");
  }
  if (method.kind == FilterKind::projection) return make_projection_filter(problem, method);
  if (method.kind == FilterKind::grid) return make_grid_filter(problem, method);
  if (method.kind == FilterKind::particle) return make_particle_filter(problem, method);
  return make_kalman_filter(problem, method);
}

double log_likelihood(const FilterProblem& problem, const FilterMethod& method,
                      const Observations& data) {
  const std::unique_ptr<Filter> filter = make_filter(condition_on(problem, data), method);
  double sum = 0.0;
  for (std::size_t k = 0; k < data.size(); ++k) {
    filter->predict(data.times[k]);
    sum += filter->correct(data[k]).log_evidence;
  }
  return sum;
}

}  // namespace fisherflow
