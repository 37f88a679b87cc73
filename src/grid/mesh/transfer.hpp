#pragma once

#include <optional>
#include <vector>

#include "fisherflow/grid/layout.hpp"

namespace fisherflow {

/// Gives the mass at node k of the axis `to` from the masses of `from`.
using TransferRule = NodeWeights (*)(const Axis& from, const Axis& to, int k);

/// The rule for any two axes without mirrors or sinks. There is no mass outside the box of `from`.
[[nodiscard]] NodeWeights regridding_weights(const Axis& from, const Axis& to, int k);

/// Interpolates masses from one grid to another, one axis at a time. Both layouts must outlive it.
/// Collective.
class Transfer {
 public:
  Transfer(const Layout& from, const Layout& to, TransferRule rule = regridding_weights);

  /// A row-major array of the nodes that this rank owns in `to`. It may fill the halo of `masses`.
  [[nodiscard]] std::vector<double> operator()(Field& masses) const;

 private:
  const Layout& from_;
  const Layout& to_;
  std::vector<std::vector<NodeWeights>> weights_;  ///< For each state and owned node of `to`.
  Box source_;                                     ///< The nodes that they read.
  std::optional<Gather> gather_;
};

/// One row of the result of applying, along `slot`, the weights of each index of `box`.
void weigh_row(const double* in, const Addressing& address, const Box& box, int slot,
               const std::vector<NodeWeights>& weights, Index row, double* out);

}  // namespace fisherflow
