#include "geometry/trace.hpp"

#include <fmt/format.h>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

Geodesic trace(const CurveEquation& equation, std::span<const double> times) {
  OdeOptions options{.relative_tolerance = equation.tolerance,
                     .max_evaluations = 1'000'000,
                     .stops = {times.back()},
                     .is_stiff = equation.is_stiff};
  for (const double scale : equation.scales)
    options.absolute_tolerance.push_back(equation.tolerance * scale);
  OdeSolver solver(equation.system, times.front(), equation.start, options);
  Geodesic result;
  std::vector<std::vector<double>> points;
  for (const double t : times) {
    try {
      solver.advance_to(t);
    } catch (const NumericalError&) {  // The time falls short, and `ending` says why.
    }
    if (solver.time() < t) {
      result.failure = equation.ending(solver.time(), solver.state());
      break;
    }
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
