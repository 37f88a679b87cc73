#include "geometry/trace.hpp"

#include <fmt/format.h>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/switching_solver.hpp"

namespace fisherflow {

Geodesic trace(const CurveEquation& equation, std::span<const double> times) {
  constexpr std::size_t most_dense_unknowns = 100;
  const std::size_t size = equation.start.size();
  const std::size_t budget = std::max<std::size_t>(50'000'000 / size, 100'000);
  const std::size_t round = equation.may_be_stiff ? 2000 : budget;
  OdeOptions options{.relative_tolerance = equation.tolerance,
                     .max_evaluations = round,
                     .stops = {times.back()},
                     .is_stiff = false,
                     .is_matrix_free = size > most_dense_unknowns};
  for (const double scale : equation.scales)
    options.absolute_tolerance.push_back(equation.tolerance * scale);
  SwitchingSolver solver(equation.system, times.front(), equation.start, options, budget / round);
  Geodesic result;
  std::size_t spent = 0;
  std::vector<std::vector<double>> points;
  for (const double t : times) {
    try {
      solver.advance_to(t);
    } catch (const NumericalError&) {  // The time falls short, and the cause follows.
    }
    if (solver.time() < t) {
      // A solver that is stuck at a singularity spends its whole budget in one interval.
      const bool is_long = solver.evaluations() > budget && spent > budget / 10;
      result.failure =
          is_long ? fmt::format("the path is too long: {} evaluations reach only t = {:.6g}",
                                solver.evaluations(), solver.time())
                  : equation.ending(solver.time(), solver.state());
      break;
    }
    spent = solver.evaluations();
    points.push_back(equation.point(solver.state()));
  }
  result.path.reshape(points.size(), points.front().size());
  for (std::size_t k = 0; k < points.size(); ++k)
    std::ranges::copy(points[k], result.path.row(k).begin());
  result.distance = solver.state().back();
  return result;
}

std::string leaves_simplex(double t, std::span<const double> heights) {
  return fmt::format("the path leaves the simplex at t = {:.6g}, where entry {} reaches 0", t,
                     std::ranges::min_element(heights) - heights.begin() + 1);
}

}  // namespace fisherflow
