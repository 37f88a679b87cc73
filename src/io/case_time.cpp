#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "io/case_tables.hpp"

namespace fisherflow {
namespace {

std::vector<double> listed_times(const Value& outputs, const Names& names, double start,
                                 double end) {
  if (outputs.items.size() > max_output_times) {
    outputs.reject_for(fmt::format("at most {} times", max_output_times));
  }
  // "3*0.1" and 0.3 are the same time to the user.
  const auto coincide = [](double a, double b) { return std::abs(a - b) <= 1e-15 * std::abs(a); };
  std::vector<double> times{start};
  double previous = -std::numeric_limits<double>::infinity();
  for (const Value& item : outputs.items) {
    const double time = names.extended_number(item);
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
    {"start", "number", "0", "the time of the initial law"},
    {"end", "number", "", "the last time; inf for the stationary density"},
    {"outputs", "count, or list of numbers", "20", "equal intervals, or times; start and end are always written"}}, true},
  };
  // clang-format on
}

std::vector<double> read_times(const CaseSource& source) {
  const Section section = Section::of(source.root, "time");
  const Names& names = source.names;
  const double start = names.finite_number(section.get("start"));
  const double end = names.extended_number(section.get("end"));
  if (end <= start) section.get("end").reject_for(fmt::format("a time after start = {}", start));

  const Value outputs = section.get("outputs");
  if (outputs.kind == Value::Kind::list) return listed_times(outputs, names, start, end);
  const std::size_t intervals = names.count(outputs, 1, max_output_times);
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

}  // namespace fisherflow
