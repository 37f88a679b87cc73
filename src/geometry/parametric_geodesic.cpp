// Geodesics inside a family. From a velocity they are integrated. Between two ends they have a
// closed form, or follow a known path, or else are found by collocation.
#include <fmt/format.h>

#include <array>
#include <cmath>

#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/parametric.hpp"
#include "fisherflow/numerics/adaptive_rule.hpp"
#include "geometry/collocation.hpp"
#include "geometry/place.hpp"
#include "geometry/trace.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

AdaptiveRule length_under(const std::function<double(double)>& speed,
                          std::span<const double> edges) {
  constexpr int most_halvings = 100;
  AdaptiveRule length(AdaptiveRule::pointwise(speed), edges, 1e-10, most_halvings);
  if (!(length.error() < 1e-6)) throw NumericalError("the geodesic's length cannot be resolved");
  return length;
}

/// With one parameter there is only one path, along which time passes as length does.
ExactGeodesic along_interval(const ParametricFamily& family, const Ends& ends,
                             Connection connection) {
  const VectorXd origin = coordinates(family, ends.from);
  const VectorXd shift = coordinates(family, ends.to) - origin;
  const auto speed = [&](double share) {
    return Place(family, origin, share * shift).speed(shift, connection);
  };
  const AdaptiveRule length = length_under(speed, std::array{0.0, 1.0});
  return {length.integral(), [=, &family](double t) {
            return std::vector{Place(family, origin, length.quantile(t) * shift).theta()[0]};
          }};
}

/// Each half is measured from its own end, near which the speed may be far the greatest.
ExactGeodesic along_line(const ParametricFamily& family, const Ends& ends, double alpha) {
  double length = 0.0;
  for (const Ends& half : {ends, Ends{ends.to, ends.from}}) {
    const auto speed = [&](double t) {
      const Ends point = family.along_line(half, alpha, t).value_or(Ends());
      return family.speed(point.from, point.velocity, {});
    };
    length += length_under(speed, std::array{0.0, 0.5}).integral();
  }
  return {length, [=, &family](double t) {
            return family.along_line(ends, alpha, t).value_or(Ends()).from;
          }};
}

/// The geodesic between two ends, if it needs no differential equation.
std::optional<ExactGeodesic> without_equation(const ParametricFamily& family, const Ends& ends,
                                              Connection connection) {
  if (family.dimension() == 1 && keeps_speed(connection))
    return along_interval(family, ends, connection);
  if (connection.is_finsler) return {};
  if (connection.alpha == 0.0) return family.exact_geodesic(ends);
  if (!family.along_line(ends, connection.alpha, 0.0)) return {};
  return along_line(family, ends, connection.alpha);
}

Geodesic shoot(const ParametricFamily& family, const Ends& ends, Connection connection,
               std::span<const double> times) {
  const VectorXd origin = coordinates(family, ends.from);
  const Index size = origin.size();
  const Place start(family, origin, VectorXd::Zero(size));
  VectorXd y0 = VectorXd::Zero(2 * size + 1);
  y0.segment(size, size) = as_vector(ends.velocity).cwiseQuotient(start.slope());
  VectorXd scales(y0.size());
  scales << start.units(), start.units(), 1.0;
  CurveEquation equation{.start = {y0.begin(), y0.end()},
                         .scales = {scales.begin(), scales.end()},
                         .tolerance = connection.is_finsler ? 1e-9 : 1e-12};
  equation.system.rate = [&](double /*t*/, std::span<const double> y, std::span<double> rate) {
    try {
      Place here(family, origin, as_vector(y).head(size));
      const VectorXd velocity = as_vector(y).segment(size, size);
      Eigen::Map<VectorXd>(rate.data(), y0.size()) << velocity,
          here.acceleration(velocity, connection), here.speed(velocity, connection);
      return true;
    } catch (const NumericalError&) {
      return false;
    }
  };
  equation.point = [&](std::span<const double> y) {
    const VectorXd theta = Place(family, origin, as_vector(y).head(size)).theta();
    return std::vector(theta.begin(), theta.end());
  };
  equation.ending = [](double t, std::span<const double> /*y*/) {
    return fmt::format("the path leaves the family at t = {:.6g}", t);
  };
  return trace(equation, times);
}

}  // namespace

Geodesic geodesic(const ParametricFamily& family, const Ends& ends, Connection connection,
                  std::span<const double> times, double tolerance) {
  if (ends.to.empty()) return shoot(family, ends, connection, times);
  const auto tabulate = [&](const ExactGeodesic& curve, double error) {
    Geodesic result{Matrix(times.size(), family.dimension()), curve.length, error};
    for (std::size_t k = 0; k < times.size(); ++k) {
      const double t = times[k];
      std::ranges::copy(t == 0.0   ? ends.from
                        : t == 1.0 ? ends.to
                                   : curve.at(t),
                        result.path.row(k).begin());
    }
    return result;
  };
  if (const auto exact = without_equation(family, ends, connection)) return tabulate(*exact, 0.0);
  const auto [curve, change] = collocate(family, ends, connection, tolerance, !times.empty());
  return tabulate(curve, change);
}

double geodesic_distance(const ParametricFamily& family, const Ends& ends, Connection connection) {
  if (!ends.to.empty()) {
    if (const auto exact = without_equation(family, ends, connection)) return exact->length;
  }
  // Only a length that the curve minimises is stationary.
  return geodesic(family, ends, connection, {}, keeps_speed(connection) ? 1e-5 : 1e-9).distance;
}

}  // namespace fisherflow
