#include "geometry/root.hpp"

#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

double root_between(const std::function<double(double)>& function, double low, double high) {
  std::uintmax_t evaluations = 200;
  const double least = 1e-16 * (high - low);
  const auto is_tight = [least](double a, double b) {
    return b - a <= least + 4e-16 * std::abs(a);
  };
  const auto [a, b] = boost::math::tools::toms748_solve(function, low, high, is_tight, evaluations);
  return (a + b) / 2.0;
}

double rising_root(const std::function<double(double)>& function, double guess, double step) {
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
