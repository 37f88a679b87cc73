#pragma once

#include <vector>

#include "fisherflow/grid/layout.hpp"

// Integrals against the grid's cardinal functions: l_i is the interpolant that is 1 at node i and 0
// at the others. They carry point masses, kinks and jumps to the grid without loss of order.
namespace fisherflow {

/// The node masses of the initial law. A density that the nodes resolve to `accuracy` is sampled;
/// any other start gives node i the expectation of l_i. Collective.
[[nodiscard]] Field initial_masses(const Layout& layout, const Model& model, double accuracy);

/// The initial density at this rank's nodes, as masses.
[[nodiscard]] Field sampled_start(const Layout& layout, const Model& model);

/// This rank's nodes, with the slots of the states whose bits are not set cut down to one index.
[[nodiscard]] Box reduced_box(const Layout& layout, std::uint64_t states);

/// Weights w, row-major on the reduced box of the formula's states, such that its integral at time
/// `t` is the sum of w times the marginal masses.
[[nodiscard]] std::vector<double> integral_weights(const Layout& layout, const Expr& formula,
                                                   double t);

/// The weights that give the integral of f(x) from the marginal masses on a whole axis, when f is
/// a polynomial, which jumps at the seam of a periodic axis.
[[nodiscard]] std::vector<double> seam_weights(const Axis& axis, double centre, int power);

}  // namespace fisherflow
