#pragma once

#include <cstddef>
#include <vector>

/// One-year puts under Heston's model, by QuantLib.
namespace quantlib_forward {

inline constexpr double spot = 100.0;
inline constexpr double rate = 0.025;
inline constexpr double initial_variance = 0.04;
inline const std::vector<double> strikes{70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125, 130};

struct Heston {
  double kappa;
  double theta;
  double eta;
  double rho;
};

struct Settings {
  std::size_t x_points;
  std::size_t v_points;
  std::size_t steps;
  double x_below;  ///< The box in log(S / spot) is [-x_below, x_above].
  double x_above;
  double x_density;  ///< Of the concentrating mesh: smaller is more concentrated.
  double v_lower;
  double v_upper;
  double v_centre;  ///< Where the mesh concentrates.
  double v_density;
  double first_time;  ///< Up to here the density is QuantLib's Gaussian Green's function.
  double grading;     ///< Time runs as this power of the step's number.
};

/// One price for each strike, from the characteristic function.
[[nodiscard]] std::vector<double> fourier_puts(const Heston& model);

/// The same from FdmHestonFwdOp, in the logarithm of the variance.
[[nodiscard]] std::vector<double> forward_puts(const Heston& model, const Settings& settings);

}  // namespace quantlib_forward
