#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/filter/ensemble_options.hpp"
#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Paths to simulate, and the filters to try on each.
struct Experiment {
  FilterProblem believed;  ///< What the filters are given.
  FilterProblem truth;     ///< What the paths and the data come from.
  std::vector<FilterMethod> methods;
  EnsembleOptions options;
};

/// The times of the data: every `interval` after the start, up to the end.
[[nodiscard]] std::vector<double> datum_times(double start, double end, double interval);

/// The method that the others are measured against: the grid filter, or else the largest particle
/// filter. Unset if there is neither.
[[nodiscard]] std::optional<std::size_t> reference_method(const std::vector<FilterMethod>& methods);

/// A figure and its standard error; NaN where there is none.
struct Statistic {
  double value = std::numeric_limits<double>::quiet_NaN();
  double error = std::numeric_limits<double>::quiet_NaN();
};

struct FailedPath {
  std::uint64_t path = 0;
  double time = 0.0;  ///< Of the first datum that was not filtered.
  std::string cause{};
};

/// How one method did. Errors and coverage are those of the paths that it finished.
struct MethodScore {
  std::string name{};
  Statistic rmse{};                   ///< Of the posterior mean, against the simulated state.
  std::vector<Statistic> coverage{};  ///< For each of `EnsembleOptions::levels`.
  Statistic log_likelihood{};

  // Against the reference.
  Statistic median_hellinger{};      ///< Of each path's mean over the output times.
  Statistic median_max_hellinger{};  ///< Of each path's largest.
  Statistic mean_error{};
  Statistic covariance_error{};

  Statistic lost_fraction{};
  Statistic seconds_per_step{};

  std::size_t lost = 0;     ///< Paths that failed, or strayed from the reference.
  std::size_t flagged = 0;  ///< Paths on which the method doubted itself.
  std::size_t failed = 0;
  std::vector<FailedPath> failures{};  ///< The first `max_listed_failures` of them.
  double compute_seconds = 0.0;        ///< Summed over the ranks.
};

/// Every failed path keeps its status; this bounds the memory that the causes' text takes.
inline constexpr std::size_t max_listed_failures = 100'000;

struct EnsembleResult {
  std::vector<MethodScore> scores{};  ///< In the order of the methods.
  std::size_t data = 0;               ///< Of each path.
  std::size_t simulation_steps = 0;   ///< Of each path.
};

/// Simulates, filters and scores the paths, and writes /ensemble as it goes. All but the timings
/// are the same, bit for bit, on any number of ranks. Collective.
/// @throws InputError, on every rank. A path's failure does not throw: see `MethodScore::failures`.
[[nodiscard]] EnsembleResult run_experiment(const Communicator& comm, const Experiment& experiment,
                                            Sink& sink, const Progress& progress = ignore_progress,
                                            const Checkpoint& checkpoint = {});

}  // namespace fisherflow
