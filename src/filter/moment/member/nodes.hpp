#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "filter/moment/limits.hpp"
#include "filter/moment/rows.hpp"

namespace fisherflow::moment {

/// Up to one set of lanes of consecutive nodes, whose neighbours in a direction are consecutive
/// too.
struct NodeRun {
  std::int32_t first = 0;
  std::int32_t below = 0;
  std::int32_t above = 0;
  std::int32_t count = 0;
};

/// The trapezoid rule in asinh(z / stretch), on each axis, cut to a ball. In four states it takes
/// every other cell.
struct NodeSet {
  std::size_t states = 0;
  std::size_t count = 0;  ///< Padded with weightless copies of the last node.
  double spacing = 0.0;   ///< In z, at the centre.
  Rows z;
  Rows weight;
  Rows rim;  ///< 1 in the outer shell of the ball, and 0 elsewhere.

  /// For each direction, the nodes that have both neighbours in it.
  std::vector<std::vector<NodeRun>> runs;

  /// With one state: the z that lies so many cells from the lower end.
  [[nodiscard]] Lanes z_at(const Lanes& cells) const;
};

/// The fewest nodes on an axis that tell the statistics of a degree apart.
[[nodiscard]] double fewest_on_axis(std::size_t states, std::size_t degree);

/// Ever finer sets of nodes, each built when first asked for.
class NodeLadder {
 public:
  NodeLadder(std::size_t states, double first_on_axis, double reach);

  [[nodiscard]] double reach() const { return reach_; }
  [[nodiscard]] std::size_t levels() const { return per_axis_.size(); }
  [[nodiscard]] const NodeSet& operator[](std::size_t level) const {
    if (!sets_[level]) build(level);
    return *sets_[level];
  }

  /// The nodes of a level, before the corners of its cube are cut off.
  [[nodiscard]] double cube(std::size_t level) const;

  /// What a density's roughness is multiplied by on the level below.
  [[nodiscard]] double coarsening() const { return states_ == 1 ? 4.0 : 2.0; }

 private:
  void build(std::size_t level) const;

  std::size_t states_;
  double reach_;
  std::vector<std::size_t> per_axis_;
  mutable std::vector<std::unique_ptr<const NodeSet>> sets_;
};

/// weight exp(exponent), which is also added to `sum`. Every caller rounds alike.
[[nodiscard]] inline Lanes masses(const Lanes& weight, const Lanes& exponent, Lanes& sum) {
  const Lanes height = bounded_exp(exponent);
  sum = xsimd::fma(weight, height, sum);
  return weight * height;
}

/// A density on a set of nodes, up to a factor.
struct NodeDensity {
  Rows log;   ///< u
  Rows mass;  ///< weight exp(u - shift)
  double shift = 0.0;
  double sum = 0.0;  ///< Of the masses.

  void reserve(const NodeSet& nodes) {
    log.reserve(1, nodes.count);
    mass.reserve(1, nodes.count);
  }

  /// Sets the masses from u.
  void weigh(const NodeSet& nodes, double new_shift);

  [[nodiscard]] double peak(const NodeSet& nodes) const;
  [[nodiscard]] double log_integral() const { return shift + std::log(sum); }
  [[nodiscard]] double mean_of(const NodeSet& nodes, const double* values) const;

  /// The mean of |second difference of u| over a cell, in the direction where it is largest. For a
  /// Gaussian it is the squared spacing over the variance. The rule then errs by about
  /// exp(-2 pi^2 / roughness). No node counts for more than `cap`.
  [[nodiscard]] double roughness(const NodeSet& nodes, double cap = roughness_cap) const;
};

}  // namespace fisherflow::moment
