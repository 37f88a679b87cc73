#include "fisherflow/finance/zero_curve.hpp"

#include <algorithm>
#include <vector>

#include "fisherflow/formula/interpolation.hpp"

namespace fisherflow {

Expr forward_rate(const std::string& name, const ZeroCurve& curve, double start) {
  const double first = curve.begin()->second;
  if (std::ranges::all_of(curve, [&](const auto& point) { return point.second == first; }))
    return first;
  std::vector<double> knots{start};
  std::vector<double> rates;
  double accrued = 0.0;
  for (const auto& [time, zero] : curve) {
    rates.push_back((zero * (time - start) - accrued) / (time - knots.back()));
    accrued = zero * (time - start);
    knots.push_back(time);
  }
  knots.pop_back();
  return call(interpolate(name, {knots}, rates, Interpolation::hold), {Expr::time()});
}

}  // namespace fisherflow
