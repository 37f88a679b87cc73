#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/model/problem.hpp"

namespace fisherflow {

using TextRow = std::vector<std::string>;

/// Aligned columns, each line ending in a newline. The first row is the header.
[[nodiscard]] std::string format_table(const std::vector<TextRow>& rows);

/// At most six of `count` indices, evenly spread, with the first and the last.
[[nodiscard]] std::vector<std::size_t> shown_outputs(std::size_t count);

/// The titles of the columns that all methods share: mass (under absorption), each state's mean and
/// standard deviation, and the expectations.
[[nodiscard]] TextRow summary_titles(const Problem& problem);

/// The cells under `summary_titles`.
[[nodiscard]] TextRow summary_cells(const Problem& problem, const Summary& summary);

/// A title for each absorbing side, by state and the lower one first.
[[nodiscard]] TextRow absorbing_titles(const Model& model);

/// Two digits; "unknown" for NaN.
[[nodiscard]] std::string format_error(double error);

/// `parts` end to end.
[[nodiscard]] TextRow join_cells(const std::vector<TextRow>& parts);

}  // namespace fisherflow
