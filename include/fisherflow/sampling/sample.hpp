#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

inline constexpr std::size_t min_paths = 2;
inline constexpr std::size_t max_paths = 1'000'000'000'000;
inline constexpr std::size_t max_steps_per_path = 2'000'000;

struct SampleOptions {
  std::size_t paths = 100'000;
  std::uint64_t seed = 1;

  /// Fixes the longest time step, whose bias is then not checked. Unset: steps are shortened until
  /// the bias of every output is below its standard error.
  std::optional<double> step{};

  /// For the command: whether to simulate the SDE whose law is the projected density.
  bool is_designed = false;
};

/// Every output at one time, or the standard error of each.
struct SampleValues {
  Summary summary;

  /// For each absorbing side, by state and the lower one first: the mass that has left through it.
  std::vector<double> absorbed{};

  /// The integral of the mass over time so far. It tends to the mean exit time.
  double time_inside = 0.0;
};

struct SampleReport {
  SampleValues estimate;
  SampleValues standard_error;
};

struct SampleResult {
  std::vector<SampleReport> reports{};  ///< One for each output time that can be vouched for.
  std::string failure{};                ///< Empty if that is all of them; otherwise the cause.
  std::size_t steps = 0;                ///< Of each path.
  double compute_seconds = 0.0;

  /// Under absorption, and with its standard error. NaN unless every path leaves, which they may do
  /// after the end if the model does not depend on time.
  double mean_exit_time = std::numeric_limits<double>::quiet_NaN();
  double mean_exit_time_error = std::numeric_limits<double>::quiet_NaN();
};

/// Monte Carlo estimates from paths of the SDE, the same bit for bit on any number of ranks.
/// Collective. A numerical failure does not throw: see `SampleResult::failure`.
/// @throws InputError, on every rank.
[[nodiscard]] SampleResult sample_paths(const Communicator& comm, const Problem& problem,
                                        const SampleOptions& options,
                                        const Progress& progress = ignore_progress,
                                        const Checkpoint& checkpoint = {});

/// The group /sample.
[[nodiscard]] Record sample_record(const Problem& problem, const SampleOptions& options,
                                   const SampleResult& result);

}  // namespace fisherflow
