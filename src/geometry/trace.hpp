#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/geometry/geodesic.hpp"
#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {

/// The ODE of a curve. The last unknown is reported as the distance.
struct CurveEquation {
  OdeSystem system{};
  std::vector<double> start;
  std::vector<double> scales{};  ///< A large change in each unknown.
  std::function<std::vector<double>(std::span<const double> y)> point{};

  /// Why the curve ends at `y`, where the system has halted or failed.
  std::function<std::string(double t, std::span<const double> y)> ending{};

  double tolerance = 1e-13;
  bool may_be_stiff = false;
};

[[nodiscard]] Geodesic trace(const CurveEquation& equation, std::span<const double> times);

/// The shortest curve of laws in the L^p metric.
[[nodiscard]] Geodesic lp_geodesic(const Ends& ends, double p, std::span<const double> times);

/// A message that names the entry, counted from 1, with the least of `heights`.
[[nodiscard]] std::string leaves_simplex(double t, std::span<const double> heights);

}  // namespace fisherflow
