#include "fisherflow/io/input_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"

namespace fisherflow {
namespace {

std::vector<double> axis_of_dates(const InputTableSpec& spec, const CsvColumns& csv,
                                  std::size_t column) {
  Calendar calendar = spec.calendar ? spec.calendar() : Calendar{};
  if (!calendar.origin) {
    csv.reject(0, column,
               "is a date, so time.start or the times of the observations must be dates too");
  }
  return csv.times(column, calendar);
}

std::vector<double> complete_column(const InputTableSpec& spec, const CsvColumns& csv,
                                    std::size_t column) {
  const bool is_axis = column < spec.axes.size();
  const std::string& name = is_axis ? spec.axes[column] : spec.column;
  std::vector<double> values =
      is_axis && csv.has_dates(column) ? axis_of_dates(spec, csv, column) : csv.numbers(column);
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) {
      throw InputError(fmt::format("{}: column \"{}\" has no value; fill it in or remove the row",
                                   csv.place(row), name));
    }
  }
  return values;
}

std::vector<double> distinct(std::vector<double> values) {
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

using Knot = std::pair<double, double>;  ///< The second is zero on one axis.

std::string describe(const InputTableSpec& spec, const Knot& knot) {
  const std::string first = fmt::format("{} = {}", spec.axes[0], knot.first);
  return spec.axes.size() == 1 ? first
                               : fmt::format("{}, {} = {}", first, spec.axes[1], knot.second);
}

}  // namespace

std::shared_ptr<const Table> read_input_table(const InputTableSpec& spec) {
  const std::size_t arity = spec.axes.size();
  if (arity != 1 && arity != 2) {
    throw InputError(
        fmt::format("inputs.{}.axes: give one or two columns, not {}", spec.name, arity));
  }
  std::vector<std::string> names = spec.axes;
  names.push_back(spec.column);
  const CsvColumns csv(spec.file, names);
  std::vector<double> first = complete_column(spec, csv, 0);
  const std::vector<double> data = complete_column(spec, csv, arity);
  if (arity == 1 && std::ranges::adjacent_find(first, std::greater_equal<>()) == first.end()) {
    std::vector<std::vector<double>> axis;
    axis.push_back(std::move(first));
    return interpolate(spec.name, std::move(axis), data, spec.interpolation);
  }

  const std::vector<double> second =
      arity == 2 ? complete_column(spec, csv, 1) : std::vector<double>(csv.rows());
  const auto knot_of = [&](std::size_t row) { return Knot{first[row], second[row]}; };
  std::vector<std::size_t> rows(csv.rows());
  std::iota(rows.begin(), rows.end(), 0);
  if (!std::ranges::is_sorted(rows, {}, knot_of)) std::ranges::stable_sort(rows, {}, knot_of);

  std::vector<std::vector<double>> axes{distinct(first), distinct(second)};
  std::vector<double> values;
  auto next = rows.begin();
  for (const double x : axes[0]) {
    for (const double y : axes[1]) {
      const Knot knot{x, y};
      if (next == rows.end() || knot_of(*next) != knot) {
        throw InputError(fmt::format("{}: no row has {}; two axes need a row for every pair",
                                     spec.file.string(), describe(spec, knot)));
      }
      const std::size_t row = *next;
      for (; next != rows.end() && knot_of(*next) == knot; ++next) {
        if (data[*next] == data[row]) continue;
        throw InputError(fmt::format("{}: {} already has another value, at {}", csv.place(*next),
                                     describe(spec, knot), csv.place(row)));
      }
      values.push_back(data[row]);
    }
  }
  axes.resize(arity);
  return interpolate(spec.name, std::move(axes), values, spec.interpolation);
}

}  // namespace fisherflow
