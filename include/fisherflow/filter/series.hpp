#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// What a filter's run over one series of data leaves, beside its record.
struct SeriesReport {
  std::size_t done = 0;  ///< How many data were filtered.
  Summary last{};        ///< After the last of those.
  double log_likelihood = 0.0;
  double largest_error = 0.0;  ///< NaN for a method that has none.

  FilterFlags flags = 0;               ///< All that were raised.
  std::vector<std::size_t> flagged{};  ///< The numbers of the data that raised one.

  double compute_seconds = 0.0;
  std::string failure{};  ///< Empty if all was done; otherwise the cause.
};

inline auto members_of(SeriesReport& report) {
  Summary& last = report.last;
  return std::tie(report.done, last.time, last.moments.mean, last.moments.covariance,
                  last.expectations, report.log_likelihood, report.largest_error, report.flags,
                  report.flagged, report.compute_seconds, report.failure);
}

struct FilteredSeries {
  // The groups of the method, or of its substitute, as docs/filter.md describes them.
  Record record;
  Record forecast;  ///< Has no datasets if there is none.

  SeriesReport report;
};

/// Filters the data, forecasts to the problem's times that lie past them, checks a projection
/// filter as `method.check` asks, and smooths if asked to. After a numerical failure it returns
/// what was reached. Never communicates.
/// @throws InputError if the method cannot take the problem.
[[nodiscard]] FilteredSeries filter_series(const FilterProblem& problem, const FilterMethod& method,
                                           const Observations& data, const FilterOutputs& outputs,
                                           const Progress& progress = ignore_progress,
                                           const Checkpoint& checkpoint = {});

/// A filter whose moments and likelihood meet `method.check`: `method`, or a substitute for it.
/// Collective.
[[nodiscard]] FilterMethod answering_method(const Communicator& comm, const FilterProblem& problem,
                                            const FilterMethod& method, const Observations& data,
                                            const Progress& progress = ignore_progress,
                                            const Checkpoint& checkpoint = {});

}  // namespace fisherflow
