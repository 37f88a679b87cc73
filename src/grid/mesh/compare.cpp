#include "grid/mesh/compare.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

/// One row of the result of applying, along `slot`, the weights of each index of `box`.
void weigh_row(const double* in, const Addressing& address, const Box& box, int slot,
               const std::vector<NodeWeights>& weights, Index row, double* out) {
  const int length = box.extent(2);
  if (slot == 2) {
    for (int k = 0; k < length; ++k) {
      const NodeWeights& near = weights[k];
      const double* const from = in + address({row[0], row[1], near.first});
      double sum = 0.0;
      for (int i = 0; i < near.count; ++i) sum += near.weights[i] * from[i];
      out[k] = sum;
    }
    return;
  }
  const NodeWeights& near = weights[row[slot] - box.lower[slot]];
  std::fill_n(out, length, 0.0);
  for (int i = 0; i < near.count; ++i) {
    row[slot] = near.first + i;
    const double* const from = in + address(row);
    const double weight = near.weights[i];
#pragma omp simd
    for (int k = 0; k < length; ++k) out[k] += weight * from[k];
  }
}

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

}  // namespace

Comparison::Comparison(const Layout& fine, const Layout& coarse)
    : fine_(fine), coarse_(coarse), weights_(fine.dimension()), source_(coarse.owned()) {
  for (std::size_t i = 0; i < fine.dimension() && coarse.workers(); ++i) {
    const Axis& from = fine.axis(i);
    const Axis& to = coarse.axis(i);
    const int slot = fine.slot(i);
    const double ratio =
        (from.end_position(1) - from.end_position(0)) / (to.end_position(1) - to.end_position(0));
    for (int k = coarse.owned().lower[slot]; k < coarse.owned().upper[slot]; ++k) {
      const double inside = std::clamp<double>(k, to.end_position(0) + (to.is_sink(k) ? 0.5 : 0.0),
                                               to.end_position(1) - (to.is_sink(k) ? 0.5 : 0.0));
      NodeWeights near =
          from.density_weights(from.end_position(0) + ratio * (inside - to.end_position(0)));
      for (double& weight : near.weights) weight *= is_judged(to, k) ? ratio * to.norm(k) : 0.0;
      weights_[i].push_back(near);
    }
    source_ =
        source_.with(slot, weights_[i].front().first, weights_[i].back().first + NodeWeights::most);
  }
  // One rank can read its own padded array.
  if (fine.comm().size() > 1) gather_ = fine.gather(source_);
}

double Comparison::distance(Field& fine, const Field& coarse) const {
  std::vector<double> values;
  const double* in = fine.data();
  Addressing address = fine_.address();
  Box box = source_;
  if (gather_) {
    values.resize(source_.size());
    (*gather_)(fine, values.data());
    in = values.data();
    address = packed(source_);
  } else {
    fine_.exchange(fine);
  }
  for (std::size_t i = 0; i < fine_.dimension() && coarse_.workers(); ++i) {
    const int slot = fine_.slot(i);
    box = box.with(slot, coarse_.owned().lower[slot], coarse_.owned().upper[slot]);
    std::vector<double> next(box.size());
    box.for_each_row([&](const Index& row) {
      weigh_row(in, address, box, slot, weights_[i], row, &next[box.place(row)]);
    });
    values = std::move(next);
    in = values.data();
    address = packed(box);
  }
  const std::vector<double> counted = row_weights(coarse_);
  double sum = 0.0;
  coarse_.owned().for_each_row([&](const Index& row) {
    if (!is_judged(coarse_, row)) return;
    const double* const a = in + address(row);
    const double* const b = coarse.data() + coarse_.address()(row);
    for (int k = 0; k < box.extent(2); ++k) sum += std::abs(counted[k] * (a[k] - b[k]));
  });
  return fine_.comm().sum(sum);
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
