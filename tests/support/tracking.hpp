#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/io/filter_case.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "support/cases.hpp"

// Filtering problems, paths of data, and distances between filters.
namespace fisherflow::tracking {

/// The problem of a case's text, with data every `interval`.
[[nodiscard]] inline FilterProblem problem_of(const std::string& text, double interval,
                                              const std::vector<std::string>& overrides = {}) {
  const Case input = parse_case(text, shipped_case_path("case"), overrides);
  FilterProblem problem{make_problem(input), {}, interval};
  problem.observation = make_observation_model(read_filter_case(input).observation, input.model,
                                               problem.signal.model, input.parameters);
  return problem;
}

[[nodiscard]] inline FilterProblem shipped(const std::string& name, double interval,
                                           const std::vector<std::string>& overrides = {}) {
  return problem_of(read_case_text(shipped_case_path(name)), interval, overrides);
}

[[nodiscard]] inline std::unique_ptr<Filter> moment_filter(
    const FilterProblem& problem, std::size_t degree, const MomentFilterOptions& options = {}) {
  return make_moment_filter(problem, {.family = {.degree = degree}}, options);
}

[[nodiscard]] inline std::unique_ptr<Filter> grid_filter(const FilterProblem& problem,
                                                         double tolerance = 1e-6) {
  return make_filter(problem, {.kind = FilterKind::grid, .tolerance = tolerance});
}

/// Draws a path by Euler's method from a point of `start`, and its data up to the problem's end.
[[nodiscard]] inline Observations draw_data(const FilterProblem& problem, const Cloud& start,
                                            std::uint64_t path, int substeps = 10) {
  const Model& model = problem.signal.model;
  const std::size_t d = model.dimension();
  std::vector<Expr> formulas = model.drift;
  for (const auto& row : model.noise) formulas.insert(formulas.end(), row.begin(), row.end());
  const Program coefficients(formulas);
  DatumSampler sampler(problem.observation);
  std::mt19937_64 random(path);
  std::normal_distribution<double> normal;

  const auto node =
      std::discrete_distribution<>(start.weights.begin(), start.weights.end())(random);
  Matrix x(d, 1);
  for (std::size_t i = 0; i < d; ++i) x(i, 0) = start.points(i, node);
  const auto count = std::lround((problem.signal.times.back() - model.start) / problem.interval);
  const double h = problem.interval / substeps;
  const std::size_t motions = model.noise[0].size();
  Observations data{.values = Matrix(count, problem.observation.channels())};
  Matrix values;
  for (std::uint32_t k = 0; k < count; ++k) {
    for (int step = 0; step < substeps; ++step) {
      coefficients.evaluate(model.start + k * problem.interval + step * h, x, values);
      for (std::size_t i = 0; i < d; ++i) x(i, 0) += h * values(i, 0);
      for (std::size_t j = 0; j < motions; ++j) {
        const double increment = std::sqrt(h) * normal(random);
        for (std::size_t i = 0; i < d; ++i) x(i, 0) += values(d + i * motions + j, 0) * increment;
      }
    }
    data.times.push_back(model.start + (k + 1) * problem.interval);
    if (problem.observation.is_continuous()) data.intervals.push_back(problem.interval);
    sampler.draw(data.times[k], problem.interval, x, {}, {.seed = 7, .path = path}, k, values);
    std::ranges::copy(values.values(), data.values.row(k).begin());
  }
  return data;
}

[[nodiscard]] inline Cloud cloud_of(const Posterior& posterior) {
  Cloud cloud;
  posterior.fill_cloud(cloud);
  return cloud;
}

/// Hellinger's distance from the density on a cloud.
[[nodiscard]] inline double hellinger(const Cloud& truth, const Posterior& other) {
  const std::vector<double> logs = other.log_density(truth.points);
  double affinity = 0.0;
  for (std::size_t n = 0; n < logs.size(); ++n) {
    if (truth.weights[n] <= 0.0) continue;
    affinity += truth.weights[n] * std::exp(0.5 * (logs[n] - truth.log_density[n]));
  }
  return std::sqrt(std::abs(1.0 - affinity));
}

/// What a filter made of one path, with its posterior at up to `looks` evenly spread data.
struct Pass {
  FilterTrack track;
  std::vector<Cloud> clouds;
  std::vector<double> distances;  ///< From the clouds of the reference, if there is one.

  [[nodiscard]] double worst_distance() const { return std::ranges::max(distances); }
};

[[nodiscard]] inline Pass pass(Filter& filter, const Observations& data,
                               const Pass* reference = nullptr, std::size_t looks = 10) {
  looks = std::min(looks, data.size());
  std::vector<std::size_t> stops;
  for (std::size_t k = 1; k <= looks; ++k) stops.push_back(k * data.size() / looks - 1);
  Pass result;
  const auto look = [&](std::size_t /*input*/, std::size_t stop, const Posterior& posterior) {
    if (reference == nullptr) return result.clouds.push_back(cloud_of(posterior));
    result.distances.push_back(hellinger(reference->clouds.at(stop), posterior));
  };
  filter.run(std::array{FilterInput{0, &data}}, stops, look, {&result.track, 1});
  if (reference != nullptr) result.distances.resize(looks, 1.0);
  return result;
}

}  // namespace fisherflow::tracking
