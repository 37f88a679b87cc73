#include "fisherflow/grid/solve.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

std::string table_of(const Problem& problem, const std::vector<GridReport>& reports) {
  std::vector<TextRow> rows{
      join_cells({{"t"}, summary_titles(problem), absorbing_titles(problem.model), {"L1 error"}})};
  for (const std::size_t k : shown_outputs(reports.size())) {
    const GridReport& report = reports[k];
    TextRow row = join_cells(
        {{fmt::format("{:g}", report.summary.time)}, summary_cells(problem, report.summary)});
    for (const double mass : report.absorbed) row.push_back(fmt::format("{:.7g}", mass));
    row.push_back(fmt::format("{:.1e}", report.error_estimate));
    rows.push_back(row);
  }
  return format_table(rows);
}

std::string mass_line(const std::vector<GridReport>& reports) {
  const auto worst = [&](double GridReport::*mass) {
    double largest = 0.0;
    for (const GridReport& report : reports) largest = std::max(largest, std::abs(report.*mass));
    return largest;
  };
  return fmt::format(
      "mass {:.9f} at the last time; at most {:.1e} negative, {:.1e} near the box's edge\n",
      reports.back().summary.mass, worst(&GridReport::negative_mass),
      worst(&GridReport::edge_mass));
}

}  // namespace

Outcome run_solve(const Context& context) {
  const GridSolution solution(context.comm, context.problem, context.input.grid, context.progress);
  solution.write(context.sink);
  if (solution.reports().empty()) return {"", solution.failure()};
  return {table_of(context.problem, solution.reports()) + mass_line(solution.reports()) +
              fmt::format("{} points, {:.3g} s\n", fmt::join(solution.points(), " x "),
                          solution.compute_seconds()),
          solution.failure()};
}

}  // namespace fisherflow
