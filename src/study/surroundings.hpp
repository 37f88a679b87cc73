#pragma once

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// This rank's share of a rough quadrature rule over the part of the domain that a grid's box
/// leaves out. The truth has no mass there, but a poor projection may. Other nodes have weight
/// zero. Collective.
///
/// @param nodes  this rank's share of the grid's nodes
[[nodiscard]] Rule surroundings(const Communicator& comm, const Model& model, const Matrix& nodes);

/// The increasing coordinates of all ranks' nodes along one axis. Collective.
[[nodiscard]] std::vector<double> whole_axis(const Communicator& comm, const Matrix& nodes,
                                             std::size_t axis);

}  // namespace fisherflow
