#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/io/case.hpp"
#include "fisherflow/io/input_table.hpp"

namespace fisherflow {

/// The case's text with new values of its free parameters, and with its data files named so that it
/// runs from `folder`.
/// @param table  if it has a name, that input is to be read from its file, as a cubic
[[nodiscard]] std::string fitted_case_text(const Case& input, std::span<const double> parameters,
                                           const std::filesystem::path& folder,
                                           const InputTableSpec& table);

/// A table on two axes as the CSV text that `read_input_table` reads back exactly.
[[nodiscard]] std::string table_text(const InputTableSpec& spec,
                                     const std::vector<std::vector<double>>& axes,
                                     std::span<const double> values);

/// Writes under another name first, so that a file of this name is always whole.
/// @throws std::runtime_error if that fails.
void publish_text(const std::filesystem::path& file, const std::string& text);

}  // namespace fisherflow
