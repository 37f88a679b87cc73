#include "finance/calibration/saddles.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::vector<std::vector<double>> Saddles::leaps_from(std::span<const double> point, double share) {
  const std::vector<double> start = free_.of(parameters_);
  const auto has_faded = [&](std::size_t i) {
    return std::abs(point[i]) < share * std::abs(start[i]);
  };
  std::vector<std::vector<double>> leaps;
  for (std::size_t i = 0; i < start.size(); ++i) {
    for (std::size_t j = i + 1; j < start.size(); ++j) {
      if (!has_faded(i) || !has_faded(j) || !offered_.emplace(i, j).second) continue;
      for (const double sign : {1.0, -1.0}) {
        std::vector<double> leap(point.begin(), point.end());
        leap[i] = sign * start[i];
        leap[j] = -sign * start[j];
        if (!is_worth_solving(leap)) continue;
        leaps.push_back(leap);
        break;
      }
    }
  }
  return leaps;
}

/// A sign that turns the drift at an edge, as that of a long-run variance does, makes a model that
/// is of no use and dear to solve.
bool Saddles::is_worth_solving(std::span<const double> point) const {
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (point[i] < free_.lower[i] || point[i] > free_.upper[i]) return false;
  }
  const auto domain_at = [&](std::span<const double> values) {
    return make_model(market_.model(), values, market_.start(), market_.expiries().back().time)
        .domain;
  };
  const auto agree = [](const Range& a, const Range& b) {
    return a.lower.boundary == b.lower.boundary && a.upper.boundary == b.upper.boundary;
  };
  try {
    return std::ranges::equal(domain_at(free_.into(parameters_, point)), domain_at(parameters_),
                              agree);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace fisherflow
