#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fisherflow/grid/layout.hpp"

namespace fisherflow {

class NodeCoefficients;

/// What one application does beside the operator itself, in the same pass over memory:
///
///     out = scale L in + shift in + keep out,      sum += weight in.
struct Update {
  double scale = 1.0;
  double shift = 0.0;
  double keep = 0.0;
  Field* sum = nullptr;
  double weight = 0.0;
};

/// A time, and the weight that the coefficients at that time have in the operator.
struct Instant {
  double time = 0.0;
  double weight = 1.0;
};

/// The Fokker-Planck operator L on node masses, of order 8 and without a matrix. It is the
/// transpose of a discrete backward generator, so it conserves mass to rounding. See docs/grid.md.
///
/// Only the layout's workers may make one. Both arguments must outlive it.
class Generator {
 public:
  Generator(const Layout& layout, const Model& model, const GridPlan& plan);
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator();

  /// Makes L the weighted sum of the operators at the given times. Collective.
  void set_time(std::span<const Instant> instants);
  void set_time(double t);

  /// Fills the halo of `in` and applies `update`. Collective.
  /// @return this rank's part of the L1 norm of `in`
  double apply(Field& in, Field& out, const Update& update = {});

  /// A bound on the spectral radius.
  [[nodiscard]] double radius() const;

  /// How many nodes apart, along one state, L couples.
  [[nodiscard]] int reach(std::size_t state) const;

  /// Owned nodes at which a coefficient has not been valid, with a time at which it was not. They
  /// hold on to any mass that reaches them.
  [[nodiscard]] const std::vector<std::pair<Index, double>>& invalid_nodes() const;

  [[nodiscard]] const Layout& layout() const;
  [[nodiscard]] const NodeCoefficients& coefficients() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace fisherflow
