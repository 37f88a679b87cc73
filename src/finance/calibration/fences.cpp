#include "finance/calibration/fences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr int bisections = 14;

/// A fence comes closer to its edge by this factor at a time, down to the least margin.
constexpr double margin_factor = 0.125;
constexpr double least_margin = 2e-4;

}  // namespace

Fences::Fences(const FreeParameters& free, Test is_valid)
    : free_(free), is_valid_(std::move(is_valid)), fences_(free.names.size()) {}

void Fences::learn(std::span<const double> point, std::span<const double> trial) {
  for (std::size_t i = 0; i < point.size(); ++i) {
    std::vector<double> probe(point.begin(), point.end());
    const auto is_valid_at = [&](double value) {
      probe[i] = value;
      return is_valid_(probe);
    };
    double inside = point[i];
    double outside = trial[i];
    if (is_valid_at(outside)) continue;
    for (int k = 0; k < bisections; ++k) {
      const double middle = std::midpoint(inside, outside);
      (is_valid_at(middle) ? inside : outside) = middle;
    }
    fences_[i].at(trial[i] < point[i] ? 0 : 1).edge = inside;
    have_news_ = true;
  }
}

std::array<std::vector<double>, 2> Fences::bounds(std::span<const double> scales) {
  have_news_ = false;
  std::array bounds{free_.lower, free_.upper};
  for (std::size_t i = 0; i < scales.size(); ++i) {
    for (const std::size_t side : {0U, 1U}) {
      Fence& fence = fences_[i].at(side);
      fence.at.reset();
      if (!fence.edge) continue;
      const double inward = side == 0 ? 1.0 : -1.0;
      const double at = *fence.edge + inward * fence.margin * scales[i];
      if (inward * (at - bounds.at(side)[i]) > 0.0 && inward * (bounds.at(1 - side)[i] - at) > 0.0)
        fence.at = bounds.at(side)[i] = at;
    }
  }
  return bounds;
}

bool Fences::give_way(std::span<const double> point) {
  bool any = false;
  for (std::size_t i = 0; i < point.size(); ++i) {
    for (Fence& fence : fences_[i]) {
      if (fence.at != point[i]) continue;
      if (margin_factor * fence.margin < least_margin) {
        throw NumericalError(
            fmt::format("{} has reached the edge of its valid range, near {:.4g}; give it a bound",
                        free_.names[i], fence.edge.value()));
      }
      fence = {.margin = margin_factor * fence.margin};
      any = true;
    }
  }
  return any;
}

}  // namespace fisherflow
