#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "filter/series/run.hpp"

// How a projection filter finds out whether its degree is high enough.
namespace fisherflow {

/// The filters that a member is compared with, in the order in which to try them. Empty if it is
/// exact, or is not to be checked.
[[nodiscard]] std::vector<FilterMethod> witnesses_of(const Series& series,
                                                     const FilterMethod& method);

struct AccuracyVerdict {
  bool is_met = false;  ///< Whether the member or a substitute is known to meet the tolerance.

  /// The number of the witness that takes the place of a member that misses the tolerance.
  std::optional<std::size_t> substitute{};

  /// That witness's run, if it has all the outputs already.
  std::shared_ptr<SeriesRun> substitute_run{};

  std::string judge{};           ///< The filter that the errors are measured against, if any.
  std::vector<double> errors{};  ///< Of the substitute or the member: for each of its first rows.
  double seconds = 0.0;
};

/// Runs the witnesses in turn, until the member or a substitute is known to meet the tolerance.
[[nodiscard]] AccuracyVerdict check_member(const Series& series, const SeriesRun& member,
                                           const Checkpoint& checkpoint);

}  // namespace fisherflow
