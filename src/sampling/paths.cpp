#include "fisherflow/sampling/paths.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

double fold_between(double x, const Range& range) {
  const double width = range.upper.at - range.lower.at;
  const double period = range.is_periodic() ? width : 2.0 * width;
  const double offset = x - range.lower.at;
  const double phase = offset - period * std::floor(offset / period);
  return std::clamp(range.lower.at + (phase > width ? period - phase : phase), range.lower.at,
                    range.upper.at);
}

}  // namespace

std::vector<double> Paths::point(std::size_t lane) const {
  std::vector<double> x(state.rows());
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = state(i, lane);
  return x;
}

std::vector<Bound> bounds_of(const Model& model) {
  std::vector<Bound> bounds;
  std::size_t exits = 0;
  for (std::size_t i = 0; i < model.domain.size(); ++i) {
    for (const double inward : {1.0, -1.0}) {
      const Side& side = inward > 0.0 ? model.domain[i].lower : model.domain[i].upper;
      if (!std::isfinite(side.at) || side.boundary == Boundary::periodic) continue;
      bounds.push_back({side, i, inward, bounds.size(), exits});
      if (bounds.back().absorbs()) ++exits;
    }
  }
  return bounds;
}

void fold_into(std::span<const Range> domain, Matrix& points) {
  for (std::size_t i = 0; i < domain.size(); ++i) {
    const double lower = domain[i].lower.at;
    const double upper = domain[i].upper.at;
    const std::span<double> x = points.row(i);
    if (std::isfinite(lower) && std::isfinite(upper)) {
      std::size_t outside = 0;
#pragma omp simd reduction(+ : outside)
      for (std::size_t k = 0; k < x.size(); ++k)
        outside += (x[k] < lower ? 1 : 0) + (x[k] > upper ? 1 : 0);
      if (outside == 0) continue;
      for (double& value : x) {
        if (value < lower || value > upper) value = fold_between(value, domain[i]);
      }
    } else if (std::isfinite(lower) || std::isfinite(upper)) {
      const double at = std::isfinite(lower) ? lower : upper;
      const double inward = std::isfinite(lower) ? 1.0 : -1.0;
#pragma omp simd
      for (std::size_t k = 0; k < x.size(); ++k) x[k] = at + inward * std::abs(x[k] - at);
    }
  }
}

}  // namespace fisherflow
