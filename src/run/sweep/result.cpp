#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "run/sweep/sweep.hpp"

namespace fisherflow {

std::string point_group(std::size_t point) { return fmt::format("/sweep/point_{}", point); }

PointAttributes read_points(std::size_t count, std::span<const PointSource> sources) {
  PointAttributes points(count);
  for (const PointSource& source : sources) {
    points.at(source.point) = read_result_attributes(source.file, source.group);
    points[source.point].erase("case");  // Large, and of no use here.
  }
  return points;
}

Record sweep_record(const PointAttributes& points) {
  const Dimension point{"point", points.size()};
  std::vector<std::int64_t> numbers(points.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<std::string> statuses;
  for (const auto& attributes : points) {
    statuses.push_back(attributes.empty() ? "missing" : attributes.at("status"));
  }
  return {"sweep",
          {{"points", std::ssize(points)}},
          {{"point", {point}, numbers}, {"status", {point}, statuses}}};
}

std::string describe_failed_points(const PointAttributes& points) {
  std::vector<std::size_t> failed;
  for (std::size_t k = 0; k < points.size(); ++k) {
    if (!points[k].empty() && points[k].at("status") != "complete") failed.push_back(k);
  }
  if (failed.empty()) return "";
  const auto& first = points[failed.front()];
  const std::string cause =
      fmt::format("point {} ({}) {}", failed.front(), first.at("parameters"), first.at("status"));
  return failed.size() == 1 ? cause
                            : fmt::format("points {} failed; {}", format_numbers(failed), cause);
}

std::string format_numbers(const std::vector<std::size_t>& increasing) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < increasing.size(); first = ++last) {
    while (last + 1 < increasing.size() && increasing[last + 1] == increasing[last] + 1) ++last;
    // A pair reads better in full.
    if (last == first + 1) last = first;
    runs.push_back(last == first ? std::to_string(increasing[first])
                                 : fmt::format("{}-{}", increasing[first], increasing[last]));
  }
  return fmt::format("{}", fmt::join(runs, ", "));
}

}  // namespace fisherflow
