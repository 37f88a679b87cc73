#include "grid/mesh/compare.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

bool is_judged(const Axis& axis, int i) { return !axis.is_sink(i) && !axis.is_singular(i); }

bool is_judged(const Layout& layout, const Index& row) {
  for (std::size_t i = 0; i + 1 < layout.dimension(); ++i) {
    if (!is_judged(layout.axis(i), row[layout.slot(i)])) return false;
  }
  return true;
}

/// For each owned index along the rows, its quadrature weight; zero where no error is counted.
std::vector<double> row_weights(const Layout& layout) {
  const Axis& axis = layout.axis(layout.dimension() - 1);
  std::vector<double> weights;
  for (int k = layout.owned().lower[2]; k < layout.owned().upper[2]; ++k) {
    weights.push_back(is_judged(axis, k) ? axis.quadrature(k) : 0.0);
  }
  return weights;
}

/// Positions on two axes with the same map are in proportion.
NodeWeights same_map_weights(const Axis& from, const Axis& to, int k) {
  const double ratio =
      (from.end_position(1) - from.end_position(0)) / (to.end_position(1) - to.end_position(0));
  const double inset = to.is_sink(k) ? 0.5 : 0.0;
  const double inside =
      std::clamp<double>(k, to.end_position(0) + inset, to.end_position(1) - inset);
  NodeWeights near =
      from.density_weights(from.end_position(0) + ratio * (inside - to.end_position(0)));
  for (double& weight : near.weights) weight *= is_judged(to, k) ? ratio * to.norm(k) : 0.0;
  return near;
}

}  // namespace

Comparison::Comparison(const Layout& fine, const Layout& coarse)
    : coarse_(coarse), transfer_(fine, coarse, same_map_weights) {}

double Comparison::distance(Field& fine, const Field& coarse) const {
  const std::vector<double> values = transfer_(fine);
  const std::vector<double> counted = row_weights(coarse_);
  double sum = 0.0;
  coarse_.owned().for_each_row([&](const Index& row) {
    if (!is_judged(coarse_, row)) return;
    const double* const a = &values[coarse_.owned().place(row)];
    const double* const b = coarse.data() + coarse_.address()(row);
    for (int k = 0; k < coarse_.owned().extent(2); ++k) sum += std::abs(counted[k] * (a[k] - b[k]));
  });
  return coarse_.comm().sum(sum);
}

Profiles roughness(const Layout& layout, Field& masses) {
  Profiles profiles = zero_profiles(layout);
  const Box& owned = layout.owned();
  const std::vector<double> counted = row_weights(layout);
  std::vector<double> differences(owned.extent(2));
  layout.exchange(masses);
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    const int slot = layout.slot(i);
    std::vector<NodeWeights> weights;
    for (int k = owned.lower[slot]; k < owned.upper[slot]; ++k) {
      weights.push_back(layout.axis(i).roughness_weights(k));
    }
    owned.for_each_row([&](const Index& row) {
      if (!is_judged(layout, row)) return;
      weigh_row(masses.data(), layout.address(), owned, slot, weights, row, differences.data());
      double sum = 0.0;
      for (int k = 0; k < owned.extent(2); ++k) {
        const double size = std::abs(counted[k] * differences[k]);
        if (slot == 2) profiles[i][row[2] + k] += size;
        sum += size;
      }
      if (slot != 2) profiles[i][row[slot]] += sum;
    });
  }
  sum_profiles(layout, profiles);
  return profiles;
}

}  // namespace fisherflow
