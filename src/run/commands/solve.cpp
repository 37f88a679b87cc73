#include "fisherflow/grid/solve.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <complex>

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
    row.push_back(format_error(report.error_estimate));
    rows.push_back(row);
  }
  return format_table(rows);
}

/// A point start has no density, so the extremes leave out the start.
std::string mass_line(const std::vector<GridReport>& reports) {
  double negative = 0.0;
  double edge = 0.0;
  for (const GridReport& report : std::span(reports).subspan(1)) {
    negative = std::max(negative, std::abs(report.negative_mass));
    edge = std::max(edge, std::abs(report.edge_mass));
  }
  return fmt::format(
      "mass {:.9g} at the last time; at most {:.1e} negative, {:.1e} near the box's edge\n",
      reports.back().summary.mass, negative, edge);
}

std::string time_scale_lines(const GridSolution& solution) {
  std::string text;
  if (!std::isnan(solution.mean_exit_time())) {
    text += fmt::format("mean exit time {:.7g}\n", solution.mean_exit_time());
  }
  TextRow rates;
  for (const std::complex<double> rate : solution.decay_rates()) {
    rates.push_back(rate.imag() == 0.0 ? fmt::format("{:.7g}", rate.real())
                                       : fmt::format("{:.7g}{:+.7g}i", rate.real(), rate.imag()));
  }
  if (!rates.empty()) text += fmt::format("decay rates {}\n", fmt::join(rates, ", "));
  return text;
}

}  // namespace

Outcome run_solve(const Context& context) {
  GridOptions options = context.input.grid;
  options.will_replay = false;
  const GridSolution solution(context.comm, context.problem, options, context.progress,
                              context.checkpoint);
  solution.write(context.sink);
  if (solution.reports().empty()) return {"", solution.failure()};
  return {table_of(context.problem, solution.reports()) + mass_line(solution.reports()) +
              time_scale_lines(solution) +
              fmt::format("{} points, {:.3g} s\n", fmt::join(solution.points(), " x "),
                          solution.compute_seconds()),
          solution.failure()};
}

}  // namespace fisherflow
