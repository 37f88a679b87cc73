#include "fisherflow/io/observation_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"

namespace fisherflow {
namespace {

using Values = ObservationFileSpec::Values;

constexpr double missing = std::numeric_limits<double>::quiet_NaN();

/// A time that a program summed up, such as 1.4000000000000001, may pass a limit by this fraction
/// of the file's span.
constexpr double rounding = 1e-9;

std::optional<double> limit_time(const TimeLimit& limit, std::string_view key,
                                 const CsvColumns& csv, const Calendar& calendar) {
  if (const double* time = std::get_if<double>(&limit)) return *time;
  const Date* date = std::get_if<Date>(&limit);
  if (date == nullptr) return std::nullopt;
  if (!csv.has_dates(0)) csv.reject(0, 0, fmt::format("is a number, but {} is a date", key));
  return calendar.time(*date);
}

void check_order(const CsvColumns& csv, std::span<const double> times, Values values) {
  for (std::size_t row = 0; row < times.size(); ++row) {
    if (std::isnan(times[row])) {
      throw InputError(
          fmt::format("{}: this row has no time; fill it in or remove the row", csv.place(row)));
    }
    if (row == 0 || times[row] > times[row - 1]) continue;
    if (times[row] < times[row - 1]) {
      csv.reject(row, 0,
                 fmt::format("is earlier than \"{}\" on line {}; sort the rows by increasing time",
                             csv.cell(row - 1, 0), csv.line(row - 1)));
    }
    if (values != Values::samples) {
      csv.reject(row, 0,
                 fmt::format("repeats the time of line {}; a continuous sensor's times increase",
                             csv.line(row - 1)));
    }
  }
}

/// The first increment ends at the first row, so the run starts before it. Evenly spaced rows tell
/// by how much.
double start_before_increments(const CsvColumns& csv, std::span<const double> times) {
  const double spacing = (times.back() - times.front()) / static_cast<double>(times.size() - 1);
  const auto uneven = [&](double a, double b) {
    return std::abs(b - a - spacing) > 1e-3 * spacing;
  };
  if (times.size() < 2 || std::ranges::adjacent_find(times, uneven) != times.end()) {
    throw InputError(fmt::format(
        "{}: this increment ends at its row's time; give time.start to say when it begins",
        csv.place(0)));
  }
  const double start = times.front() - spacing;
  return std::abs(start) < 1e-6 * spacing ? 0.0 : start;
}

void keep_within_limits(const CsvColumns& csv, ObservationFile& data) {
  const double slack = rounding * (data.times.back() - data.times.front());
  for (std::size_t row = 0; row < data.times.size(); ++row) {
    double& time = data.times[row];
    const bool early = time < data.start - slack;
    if (early || time > data.end + slack) {
      csv.reject(row, 0,
                 fmt::format("{}is {} = {}; move that limit or remove the row",
                             data.calendar.origin ? fmt::format("(t = {}) ", time) : "",
                             early ? "before time.start" : "after time.end",
                             early ? data.start : data.end));
    }
    time = std::min(std::max(time, data.start), data.end);
  }
}

/// A gap in the path leaves out the increments on both of its sides.
void take_differences(Matrix& path) {
  for (std::size_t row = path.rows(); row-- > 1;) {
    for (std::size_t j = 0; j < path.columns(); ++j) path(row, j) -= path(row - 1, j);
  }
  std::ranges::fill(path.row(0), missing);
}

}  // namespace

ObservationFile read_observation_file(const ObservationFileSpec& spec) {
  std::vector<std::string> names{spec.time_column};
  names.insert(names.end(), spec.columns.begin(), spec.columns.end());
  const CsvColumns csv(spec.file, names);

  ObservationFile data{.calendar = {.unit = spec.unit}};
  if (const Date* date = std::get_if<Date>(&spec.start)) data.calendar.origin = *date;
  data.times = csv.times(0, data.calendar);
  check_order(csv, data.times, spec.values);

  data.values = Matrix(csv.rows(), spec.columns.size());
  for (std::size_t j = 0; j < spec.columns.size(); ++j) {
    const std::vector<double> column = csv.numbers(j + 1);
    for (std::size_t row = 0; row < csv.rows(); ++row) data.values(row, j) = column[row];
  }
  for (std::size_t row = 0; row < csv.rows(); ++row) data.lines.push_back(csv.line(row));
  if (spec.values == Values::path) take_differences(data.values);

  const bool begins_with_increment =
      spec.values == Values::increments &&
      std::ranges::any_of(data.values.row(0), [](double y) { return std::abs(y) > 0.0; });
  const std::optional<double> start = limit_time(spec.start, "time.start", csv, data.calendar);
  data.start = start.value_or(data.times.front());
  if (!start && begins_with_increment) data.start = start_before_increments(csv, data.times);
  data.end = limit_time(spec.end, "time.end", csv, data.calendar).value_or(data.times.back());
  keep_within_limits(csv, data);

  if (spec.values == Values::increments && data.times.front() == data.start) {
    if (begins_with_increment) {
      throw InputError(fmt::format(
          "{}: this increment ends at time.start, so it spans no time; an increment's row has the "
          "time at which it ends",
          csv.place(0)));
    }
    std::ranges::fill(data.values.row(0), missing);
  }
  return data;
}

}  // namespace fisherflow
