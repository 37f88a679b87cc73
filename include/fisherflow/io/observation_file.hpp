#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/io/dates.hpp"

namespace fisherflow {

/// time.start or time.end: not given, a time, or a date.
using TimeLimit = std::variant<std::monostate, double, Date>;

/// What a case says about its file of observations.
struct ObservationFileSpec {
  enum class Values {
    samples,     ///< Of a discrete sensor.
    increments,  ///< Of a continuous sensor's path. Each ends at its row's time.
    path         ///< That path itself.
  };

  std::filesystem::path file;
  std::string time_column;
  std::vector<std::string> columns;
  Values values = Values::samples;
  TimeLimit start{};
  TimeLimit end{};
  std::string unit{};  ///< time.unit; empty if it is not given.
};

/// The rows of a file of observations, in their order.
struct ObservationFile {
  double start = 0.0;  ///< As given, or else from the first row.
  double end = 0.0;    ///< As given, or else the last row's time.

  /// They never decrease, and lie from `start` to `end`.
  std::vector<double> times{};

  /// A row for each time and a column for each channel, with NaN where a value is missing. A
  /// continuous sensor's are increments, each over the span from the row before, or from `start`,
  /// to its own time; where that span is empty they are NaN.
  Matrix values{};

  std::vector<std::size_t> lines{};  ///< Of each row in the file, for messages.

  /// Has an origin if the times are dates: time.start if that is a date, or else the first row's.
  Calendar calendar{};
};

/// @throws InputError naming the file, the line and the cause.
[[nodiscard]] ObservationFile read_observation_file(const ObservationFileSpec& spec);

struct Case;

/// The file that the case's [observation] names, read as that table and [time] say.
/// @throws InputError naming the key, or the file and the line.
[[nodiscard]] ObservationFile read_observation_file(const Case& input);

}  // namespace fisherflow
