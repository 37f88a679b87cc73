#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/observation_file.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

/// The text with N for a number of one or two digits, and Y for one that could be a year.
std::string shape_of(std::string_view text) {
  std::string shape;
  while (!text.empty()) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const bool is_year = digits == 4 && (text.starts_with("19") || text.starts_with("20"));
    shape += is_year ? 'Y' : (digits == 1 || digits == 2 ? 'N' : text[0]);
    text.remove_prefix(std::max<std::size_t>(digits, 1));
  }
  return shape;
}

/// As formulas, these would be subtractions and divisions.
bool looks_like_a_date(std::string_view text) {
  const auto fits = [](char c, char form) {
    return form == '0' ? c >= '0' && c <= '9' : c == form;
  };
  if (std::ranges::equal(text.substr(0, 10), std::string_view("0000-00-00"), fits)) return true;
  const std::string shape = shape_of(text);
  constexpr std::array dates{"Y-N", "Y-N-N", "Y/N/N", "Y.N.N", "N-N-Y", "N/N/Y", "N.N.Y"};
  return std::ranges::count(dates, shape.substr(0, shape.find_first_of("T "))) > 0;
}

std::optional<Date> date_of(const Value& value) {
  const auto* text = std::get_if<std::string>(&value.scalar);
  if (text == nullptr || (value.kind != Value::Kind::date && !looks_like_a_date(*text)))
    return std::nullopt;
  const std::optional<Date> date = parse_date(*text);
  if (!date) value.reject("this is not a valid date, such as 2024-03-09 or 2024-03-09T14:05:30");
  return date;
}

std::string read_unit(const Section& time) {
  const Value* unit = time.find("unit");
  if (unit == nullptr) return "";
  if (!seconds_in(unit->text())) {
    unit->reject_for(fmt::format("one of {}", fmt::join(time_unit_names(), ", ")));
  }
  return unit->text();
}

bool has_observation_file(const Value& root) {
  const Value* observation = root.find("observation");
  return observation != nullptr && observation->find("file") != nullptr;
}

/// The case's [time], with dates as times.
class TimeTable {
 public:
  explicit TimeTable(const CaseSource& source)
      : source_(source), section_(Section::of(source.root, "time")) {}

  [[nodiscard]] const Section& section() const { return section_; }

  /// May be infinite.
  [[nodiscard]] double time(const Value& value) {
    const std::optional<Date> date = date_of(value);
    if (!date) return source_.names.extended_number(value);
    if (!calendar_) calendar_ = read_calendar(source_.root, source_.folder);
    if (!calendar_->origin) {
      value.reject(
          "found a date; then time.start or the times of the observations must be dates too");
    }
    if (calendar_->unit.empty())
      value.reject("found a date; give the model's unit of time as time.unit");
    return calendar_->time(*date);
  }

  [[nodiscard]] TimeLimit limit(std::string_view key) const {
    const Value* value = section_.find(key);
    if (value == nullptr) return {};
    if (const std::optional<Date> date = date_of(*value)) return *date;
    return source_.names.extended_number(*value);
  }

 private:
  const CaseSource& source_;
  Section section_;
  std::optional<Calendar> calendar_;
};

ObservationFileSpec observation_file_spec(const CaseSource& source) {
  using Values = ObservationFileSpec::Values;
  const Section section = Section::of(source.root, "observation");
  const TimeTable time(source);
  ObservationFileSpec spec{.file = section.get("file").file(source.folder),
                           .time_column = section.get("time_column").text(),
                           .columns = observation_columns(section),
                           .start = time.limit("start"),
                           .end = time.limit("end"),
                           .unit = read_unit(time.section())};
  if (section.get("mode").choice({"discrete", "continuous"}) == 1) {
    const bool is_path = section.get("values").choice({"increments", "path"}) == 1;
    spec.values = is_path ? Values::path : Values::increments;
  } else if (const Value* values = section.find("values")) {
    values->reject("only the file of a continuous sensor holds increments or a path");
  }
  return spec;
}

/// As given, or else from the observations or the quotes.
std::pair<double, double> read_horizon(const CaseSource& source, TimeTable& table) {
  const Value* start = table.section().find("start");
  const Value* end = table.section().find("end");
  std::pair<double, std::optional<double>> horizon{0.0, std::nullopt};
  if ((start == nullptr || end == nullptr) && has_observation_file(source.root)) {
    // Only a command that uses the observations minds rows that lie past the end.
    ObservationFileSpec spec = observation_file_spec(source);
    spec.end = {};
    const ObservationFile file = read_observation_file(spec);
    horizon = {file.start, file.end};
  } else if (end == nullptr) {
    horizon.second = last_maturity(source);
  }
  if (start != nullptr) horizon.first = table.time(*start);
  if (std::isinf(horizon.first)) start->reject_for("a finite number");
  if (end != nullptr || !horizon.second) {
    if (source.root.find("time") == nullptr) source.root.reject("the table [time] is missing");
    horizon.second = table.time(table.section().get("end"));
  }
  if (*horizon.second > horizon.first) return {horizon.first, *horizon.second};
  if (end != nullptr) end->reject_for(fmt::format("a time after start = {}", horizon.first));
  table.section().table().reject(fmt::format(
      "the data end at t = {}, which is not after the start; give an earlier start or a later end",
      *horizon.second));
}

std::vector<double> listed_times(const Value& outputs, TimeTable& table, double start, double end) {
  if (outputs.items.size() > max_output_times) {
    outputs.reject_for(fmt::format("at most {} times", max_output_times));
  }
  // "3*0.1" and 0.3 are the same time to the user.
  const auto coincide = [](double a, double b) { return std::abs(a - b) <= 1e-15 * std::abs(a); };
  std::vector<double> times{start};
  double previous = -std::numeric_limits<double>::infinity();
  for (const Value& item : outputs.items) {
    const double time = table.time(item);
    if (time <= previous) item.reject_for(fmt::format("a time later than {}", previous));
    previous = time;
    if (time == end || (std::isfinite(time) && (coincide(time, start) || coincide(time, end)))) {
      continue;
    }
    if (time < start || time > end)
      item.reject_for(fmt::format("a time from {} to {}", start, end));
    times.push_back(time);
  }
  times.push_back(end);
  return times;
}

}  // namespace

std::vector<KeyTable> time_keys() {
  // clang-format off
  return {
  {"time", "The horizon and the output times.", {
    {"start", "number or date", "", "the time of the initial law; by default 0, or the first observation's"},
    {"end", "number or date", "", "the last time; inf for the stationary density; by default the last observation's, or the last maturity"},
    {"outputs", "count, or list of numbers", "20", "equal intervals, or times; start and end are always written"},
    {"unit", "text", "", "the model's unit of time, such as second, hour, day or year; required with dates"}}},
  };
  // clang-format on
}

Calendar read_calendar(const Value& root, const std::filesystem::path& folder) {
  const Section time = Section::of(root, "time");
  Calendar calendar{.unit = read_unit(time)};
  if (const Value* start = time.find("start")) calendar.origin = date_of(*start);
  if (!calendar.origin && has_observation_file(root)) {
    const Section observation = Section::of(root, "observation");
    const CsvColumns csv(observation.get("file").file(folder),
                         std::vector{observation.get("time_column").text()});
    static_cast<void>(csv.times(0, calendar));
  }
  return calendar;
}

ObservationFile read_observation_file(const Case& input) {
  return read_observation_file(observation_file_spec(*input.source));
}

std::vector<double> read_times(const CaseSource& source) {
  TimeTable table(source);
  static_cast<void>(read_unit(table.section()));
  const auto [start, end] = read_horizon(source, table);

  const Value outputs = table.section().get("outputs");
  if (outputs.kind == Value::Kind::list) return listed_times(outputs, table, start, end);
  const std::size_t intervals = source.names.count(outputs, 1, max_output_times);
  // An infinite horizon has no equal intervals.
  if (std::isinf(end)) return {start, end};
  std::vector<double> times(intervals + 1, end);
  for (std::size_t k = 0; k < intervals; ++k) {
    times[k] = start + (end - start) * static_cast<double>(k) / static_cast<double>(intervals);
  }
  if (std::ranges::adjacent_find(times, std::not_fn(std::less{})) != times.end()) {
    outputs.reject("the output times cannot be told apart in double precision");
  }
  return times;
}

std::vector<double> read_finite_times(const CaseSource& source) {
  std::vector<double> times = read_times(source);
  if (std::isinf(times.back()))
    Section::of(source.root, "time").get("end").reject_for("a finite time");
  return times;
}

}  // namespace fisherflow
