#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "fisherflow/io/sweep_case.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

std::vector<double> read_range(const Section& range, const Names& names) {
  const bool is_log = range.get("spacing").choice({"linear", "log"}) == 1;
  const auto end = [&](const char* key) {
    return is_log ? std::log(names.positive_number(range.get(key)))
                  : names.finite_number(range.get(key));
  };
  const double from = end("from");
  const double to = end("to");
  const std::size_t count = names.count(range.get("count"), 2, max_sweep_points);
  std::vector<double> values;
  for (std::size_t k = 0; k < count; ++k) {
    const auto after = static_cast<double>(k);
    const auto before = static_cast<double>(count - 1 - k);
    double place = (before * from + after * to) / (before + after);
    // Rounded, so that the user finds 0.3 and 0 where they were meant.
    if (std::abs(place) < 1e-14 * std::abs(to - from)) place = 0.0;
    const std::string rounded = fmt::format("{:.14g}", is_log ? std::exp(place) : place);
    values.push_back(std::strtod(rounded.c_str(), nullptr));
  }
  values.front() = names.finite_number(range.get("from"));
  values.back() = names.finite_number(range.get("to"));
  return values;
}

std::vector<double> read_values(const Value& entry, const Names& names) {
  if (entry.kind == Value::Kind::table) {
    return read_range(Section(entry, "sweep.parameters.NAME"), names);
  }
  std::vector<double> values;
  for (const Value& item : entry.one_or_many()) values.push_back(names.finite_number(item));
  if (values.empty()) entry.reject_for("at least one value");
  return values;
}

void check_name(const Value& entry, const Value& parameters) {
  const Value* defined = parameters.find(entry.name);
  if (defined == nullptr) {
    std::vector<std::string> known;
    for (const Value& parameter : parameters.items) known.push_back(parameter.name);
    entry.reject("[parameters] has no such name" + suggest(entry.name, known));
  }
  if (entry.name == "point") entry.reject("the result keeps 'point' for the points; rename this");
  if (defined->origin.ends_with("--set")) {
    defined->reject("the sweep sets this; for a single run, add --set 'sweep={}'");
  }
}

/// The last list varies fastest.
Matrix product(const std::vector<std::vector<double>>& lists, const Value& where) {
  std::size_t points = 1;
  for (const std::vector<double>& list : lists) {
    points *= list.size();
    if (points > max_sweep_points) {
      where.reject(fmt::format("a sweep may have at most {} points", max_sweep_points));
    }
  }
  Matrix values(lists.size(), points);
  std::size_t stride = points;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    stride /= lists[i].size();
    for (std::size_t k = 0; k < points; ++k) values(i, k) = lists[i][k / stride % lists[i].size()];
  }
  return values;
}

Matrix zip(const std::vector<std::vector<double>>& lists, const Value& where) {
  Matrix values = product({lists.front()}, where);
  values.reshape(lists.size(), lists.front().size());
  for (std::size_t i = 0; i < lists.size(); ++i) {
    if (lists[i].size() != values.columns()) {
      where.items[i].reject(fmt::format("has {} values, and combine = \"zip\" needs the {} of {}",
                                        lists[i].size(), values.columns(), where.items[0].name));
    }
    std::ranges::copy(lists[i], values.row(i).begin());
  }
  return values;
}

}  // namespace

std::vector<KeyTable> sweep_keys() {
  // clang-format off
  return {
  {"sweep", "Runs the command once for each set of parameters.", {
    {"parameters", "table", "", "for each name, a list of values or a range"},
    {"combine", "word", "\"product\"", "product: every combination; zip: the first values together, then the second"},
    {"ranks_per_point", "count", "1", "the fewest ranks that work on a point together"}}},
  {"sweep.parameters.NAME", "A range of values, in place of a list.", {
    {"from", "number", "", "the first value"},
    {"to", "number", "", "the last value"},
    {"count", "count", "", "how many values"},
    {"spacing", "word", "\"linear\"", "linear or log"}}},
  };
  // clang-format on
}

std::optional<Sweep> read_sweep(const Case& input) {
  const CaseSource& source = *input.source;
  const Value* table = source.root.find("sweep");
  if (table == nullptr || table->entries().empty()) return std::nullopt;
  const Value parameters = Section::of(source.root, "parameters").table();
  for (const Value& entry : table->items) {
    if (parameters.find(entry.name) != nullptr && entry.name != "parameters" &&
        entry.name != "combine" && entry.name != "ranks_per_point") {
      entry.reject("a parameter's values belong under [sweep.parameters]");
    }
  }
  const Section section = Section::of(source.root, "sweep");
  const Value swept = section.get("parameters");
  if (swept.entries().empty()) swept.reject_for("at least one parameter");
  std::vector<std::string> names;
  std::vector<std::vector<double>> lists;
  for (const Value& entry : swept.items) {
    check_name(entry, parameters);
    names.push_back(entry.name);
    lists.push_back(read_values(entry, source.names));
  }
  const bool zips = section.get("combine").choice({"product", "zip"}) == 1;
  return Sweep{names, zips ? zip(lists, swept) : product(lists, swept), zips ? "zip" : "product",
               source.names.count(section.get("ranks_per_point"), 1, max_count)};
}

std::vector<std::string> Sweep::overrides(std::size_t point) const {
  std::vector<std::string> assignments{"sweep={}"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    assignments.push_back(fmt::format("parameters.\"{}\"={}", names[i], values(i, point)));
  }
  return assignments;
}

std::string Sweep::describe(std::size_t point) const {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < names.size(); ++i) {
    parts.push_back(fmt::format("{} = {}", names[i], values(i, point)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace fisherflow
