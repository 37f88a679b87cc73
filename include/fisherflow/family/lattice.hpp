#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/family/monomials.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

struct LatticeShape {
  double spacing = 0.8;  ///< The side of a cubic cell at the centre.
  double reach = 5.5;    ///< The radius of the ball.

  /// Each coordinate is z = sinh(stretch u) / stretch, with u on the lattice; z = u for zero.
  double stretch = 0.0;
};

/// The trapezoid rule on a body-centred cubic lattice in a ball, in three or more coordinates.
///
/// Nodes that share their first coordinates form a tree, so a sum over the nodes of a field times
/// each monomial is taken one axis at a time: a few operations a node, however many the monomials.
/// The SIMD lanes hold mirror images in the first axes. A node on a mirror is therefore listed more
/// than once, with its weight shared out. One object serves one thread.
class Lattice {
 public:
  Lattice(std::size_t states, const LatticeShape& shape);

  /// About the number of distinct nodes, without making them. The same on every machine.
  [[nodiscard]] static double count(std::size_t states, const LatticeShape& shape);

  [[nodiscard]] const Rule& rule() const { return rule_; }
  [[nodiscard]] std::size_t size() const { return rule_.weights.size(); }

  /// The plain sum over the nodes of `field` times each monomial of up to `degree`, in the order of
  /// `Monomials`. The rule's weights play no part.
  [[nodiscard]] std::vector<double> moments(std::span<const double> field,
                                            std::size_t degree) const;

  /// Writes the value at each node of a polynomial. Coefficients beyond `degree` are not read.
  void evaluate(std::span<const double> polynomial, std::size_t degree,
                std::span<double> values) const;

 private:
  /// The branches of the tree along one axis.
  struct Level {
    std::vector<int> places;          ///< u, in halves of the spacing.
    std::vector<std::size_t> starts;  ///< For each branch of the level above, and one more.
  };

  /// What passes of one degree need.
  struct Plan {
    std::size_t degree = 0;
    std::vector<double> powers;                  ///< By place, then by degree.
    std::vector<std::vector<std::size_t>> ends;  ///< By axis: monomials from it on, below a degree.
    std::vector<std::size_t> parities;           ///< By monomial: a bit for each odd mirrored axis.
  };

  struct Fork;

  [[nodiscard]] double coordinate(int place) const;
  void grow(std::size_t axis, double room, std::vector<int>& path, std::vector<int>& leaves);
  [[nodiscard]] const Plan& plan(std::size_t degree) const;
  [[nodiscard]] double* tables(const Plan& plan, std::size_t axis, std::size_t count) const;
  [[nodiscard]] Fork fork_at(const Plan& plan, std::size_t axis, std::size_t parent) const;
  void gather(const Plan& plan, std::size_t axis, std::size_t parent, const double* field,
              double* out) const;
  void scatter(const Plan& plan, std::size_t axis, std::size_t parent, const double* in,
               double* values) const;

  LatticeShape shape_;
  int farthest_ = 0;                 ///< Of the places.
  std::vector<double> coordinates_;  ///< Of the places from zero on.
  std::vector<Level> levels_;
  Rule rule_;
  mutable std::vector<Plan> plans_;
  mutable std::vector<std::vector<double>> work_;
};

}  // namespace fisherflow
