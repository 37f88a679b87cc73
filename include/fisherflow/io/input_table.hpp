#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/io/dates.hpp"

namespace fisherflow {

/// The keys of one [inputs.NAME] table.
struct InputTableSpec {
  std::string name;
  std::filesystem::path file;
  std::vector<std::string> axes;  ///< The columns of the one or two arguments.
  std::string column;
  Interpolation interpolation = Interpolation::linear;

  /// Asked only if an axis holds dates.
  std::function<Calendar()> calendar{};
};

/// Reads a table with one row for each knot, or for each pair of knots, in any order.
/// @throws InputError naming the file, the line and the cause.
[[nodiscard]] std::shared_ptr<const Table> read_input_table(const InputTableSpec& spec);

}  // namespace fisherflow
