// For commands whose result is one group, which every rank computes.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/run/geometry_commands.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {

/// The values of a dataset.
[[nodiscard]] std::vector<double> flat(const std::vector<std::vector<double>>& rows);
[[nodiscard]] inline std::vector<double> flat(const Matrix& table) {
  return {table.values().begin(), table.values().end()};
}
[[nodiscard]] inline std::vector<double> flat(std::vector<double> values) { return values; }
[[nodiscard]] inline std::vector<double> flat(double value) { return {value}; }

/// NaN in place of a NumericalError: for a figure beside the main result.
[[nodiscard]] double or_unknown(const std::function<double()>& compute);

/// As in q1, q2, q3.
[[nodiscard]] std::vector<std::string> numbered(const std::string& stem, std::size_t count);

/// A table of a few of the rows, and of their first columns.
[[nodiscard]] std::string format_rows(TextRow titles, const std::vector<std::vector<double>>& rows);

/// Writes the group, with its status and time, and returns the outcome. Collective.
[[nodiscard]] Outcome finish(const Context& context, Record record, const Stopwatch& watch,
                             const Outcome& outcome);

}  // namespace fisherflow
