#include "filter/even_cells.hpp"

#include <array>
#include <boost/math/special_functions/zeta.hpp>
#include <cmath>

namespace fisherflow {
namespace {

/// The factors on the first two weights of the midpoint rule, for s^power f(s) with a smooth f. The
/// plain rule, on unit cells, errs by zeta(-power, 1/2) f(0) + zeta(-power - 1, 1/2) f'(0) + ...
std::array<double, 2> end_factors(double power) {
  const auto zeta = [](double s) { return (std::exp2(s) - 1.0) * boost::math::zeta(s); };
  const double value = zeta(-power);
  // No weight may become negative, so under a strong pole the slope's term is only partly removed.
  const double second = std::max(0.5 * value - zeta(-power - 1.0), -0.9 * std::pow(1.5, power));
  return {1.0 - (value + second) / std::pow(0.5, power), 1.0 + second / std::pow(1.5, power)};
}

}  // namespace

Rule equal_steps(double lower, double upper, std::size_t count) {
  const double step = (upper - lower) / static_cast<double>(count - 1);
  Rule rule{Matrix(1, count), std::vector<double>(count, step)};
  for (std::size_t k = 0; k < count; ++k) rule.nodes(0, k) = lower + step * static_cast<double>(k);
  return rule;
}

bool is_bounded(const Range& range) {
  return std::isfinite(range.lower.at) || std::isfinite(range.upper.at);
}

bool is_root_edge(const Side& side) {
  return side.boundary == Boundary::reflecting && side.noise_power == 1.0;
}

bool has_rough_law(const Side& side) {
  constexpr double harmless_shape = 3.0;
  return side.boundary == Boundary::reflecting && side.noise_power < 2.0 && side.shape > 0.0 &&
         side.shape < harmless_shape;
}

void correct_ends(const Range& range, double centre, double scale, std::span<const double> z,
                  std::span<double> weights) {
  const double cell = scale * (z[1] - z[0]);
  for (const bool is_upper : {false, true}) {
    const Side& side = is_upper ? range.upper : range.lower;
    const auto from_end = [&](std::size_t k) { return is_upper ? z.size() - 1 - k : k; };
    if (!has_rough_law(side) ||
        std::abs(centre + scale * z[from_end(0)] - side.at) > 0.501 * cell) {
      continue;
    }
    const std::array factors = end_factors(side.shape - 1.0);
    for (std::size_t k = 0; k < factors.size(); ++k) weights[from_end(k)] *= factors[k];
  }
}

}  // namespace fisherflow
