#include "fisherflow/numerics/roots.hpp"

#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();

}  // namespace

double root_between(const ScalarFunction& function, const SignChange& bracket, double tolerance) {
  // Algorithm 748 at least halves the interval in every four evaluations.
  std::uintmax_t evaluations = 4 * std::numeric_limits<double>::digits;
  const auto is_tight = [tolerance](double a, double b) {
    return b - a <= tolerance + 2.0 * epsilon * std::abs(a);
  };
  const auto [a, b] =
      boost::math::tools::toms748_solve(std::cref(function), bracket.low, bracket.high,
                                        bracket.at_low, bracket.at_high, is_tight, evaluations);
  return std::midpoint(a, b);
}

double root_between(const ScalarFunction& function, double low, double high) {
  return root_between(function, {low, high, function(low), function(high)},
                      0.5 * epsilon * (high - low));
}

double rising_root(const ScalarFunction& function, double guess, double step) {
  const bool is_above = function(guess) > 0.0;
  for (step = is_above ? -step : step; std::isfinite(guess + step); step *= 2.0) {
    const double next = guess + step;
    const double value = function(next);
    if (std::isnan(value)) break;
    if ((value > 0.0) != is_above)
      return root_between(function, std::min(guess, next), std::max(guess, next));
    guess = next;
  }
  throw NumericalError("an equation has no root");
}

}  // namespace fisherflow
