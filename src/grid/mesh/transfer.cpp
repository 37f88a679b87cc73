#include "grid/mesh/transfer.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {

NodeWeights regridding_weights(const Axis& from, const Axis& to, int k) {
  const double position = from.position_of(to.node(k)[0]);
  const double inside = std::clamp(position, from.end_position(0), from.end_position(1));
  // A node on a wall may lie past it by rounding.
  const double volume = std::abs(position - inside) < 1e-6 ? to.weight(k) : 0.0;
  NodeWeights near = from.interpolation(inside);
  for (int i = 0; i < near.count; ++i)
    near.weights[i] *= volume / from.weight(from.node_at(near.first + i));
  return near;
}

Transfer::Transfer(const Layout& from, const Layout& to, TransferRule rule)
    : from_(from), to_(to), weights_(from.dimension()), source_(to.owned()) {
  for (std::size_t i = 0; i < from.dimension() && to.workers(); ++i) {
    const int slot = from.slot(i);
    for (int k = to.owned().lower[slot]; k < to.owned().upper[slot]; ++k)
      weights_[i].push_back(rule(from.axis(i), to.axis(i), k));
    source_ =
        source_.with(slot, weights_[i].front().first, weights_[i].back().first + NodeWeights::most);
  }
  // One rank can read its own padded array.
  if (from.comm().size() > 1) gather_ = from.gather(source_);
}

std::vector<double> Transfer::operator()(Field& masses) const {
  std::vector<double> values;
  const double* in = masses.data();
  Addressing address = from_.address();
  Box box = source_;
  if (gather_) {
    values.resize(source_.size());
    (*gather_)(masses, values.data());
    in = values.data();
    address = packed(source_);
  } else {
    from_.exchange(masses);
  }
  for (std::size_t i = 0; i < from_.dimension() && to_.workers(); ++i) {
    const int slot = from_.slot(i);
    box = box.with(slot, to_.owned().lower[slot], to_.owned().upper[slot]);
    std::vector<double> next(box.size());
    box.for_each_row([&](const Index& row) {
      weigh_row(in, address, box, slot, weights_[i], row, &next[box.place(row)]);
    });
    values = std::move(next);
    in = values.data();
    address = packed(box);
  }
  return values;
}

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

}  // namespace fisherflow
