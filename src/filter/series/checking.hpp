#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "filter/series/run.hpp"

// How a projection filter finds out whether its degree is high enough.
namespace fisherflow {

struct AccuracyVerdict {
  bool is_met = false;  ///< Whether the member or a substitute is known to meet the tolerance.

  /// The number of the witness that takes the place of a member that misses the tolerance.
  std::optional<std::size_t> substitute{};

  /// That witness's run, if it has all the outputs already.
  std::shared_ptr<SeriesRun> substitute_run{};

  std::string judge{};           ///< The filter that the errors are measured against, if any.
  std::vector<double> errors{};  ///< Of the substitute or the member: for each of its first rows.
};

/// The run that answers for a method.
struct CheckedRun {
  std::shared_ptr<SeriesRun> run;
  std::optional<AccuracyVerdict> verdict{};  ///< Unset if there is no check.
  double other_seconds = 0.0;                ///< Of all the other runs.
};

/// Runs the method, and then its witnesses in turn until it or a substitute is known to meet the
/// tolerance.
[[nodiscard]] CheckedRun checked_run(const Series& series, const FilterMethod& method,
                                     const FilterOutputs& outputs, const Checkpoint& checkpoint);

/// The method, or its substitute, if only the moments and the likelihood count. Collective.
[[nodiscard]] FilterMethod checked_method(const Communicator& comm, const Series& series,
                                          const FilterMethod& method, const Checkpoint& checkpoint);

}  // namespace fisherflow
