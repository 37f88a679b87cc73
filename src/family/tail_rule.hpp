#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "family/affine_frame.hpp"
#include "fisherflow/model/model.hpp"

// Quadrature for densities whose tails fall only as a power.
namespace fisherflow {

/// For each state, the increasing ends of panels.
using PanelEdges = std::vector<std::vector<double>>;

/// A sum over nodes, with the sizes of all its terms and of those at far nodes.
struct TailSum {
  double sum = 0.0;
  double size = 0.0;
  double far_size = 0.0;

  /// Adds the terms of the nodes from `first` on.
  void add(const VectorXd& terms, const std::vector<bool>& far, Eigen::Index first);

  /// NaN if the far nodes hold much of the size.
  [[nodiscard]] double value() const;
};

/// A rule that reaches so far that an integral to which its last nodes add much does not exist.
struct TailRule : Rule {
  std::vector<bool> far{};

  /// The `TailSum` of `terms`, one for each node.
  [[nodiscard]] double total(const VectorXd& terms) const;

  /// The same for the weights times `values`. A value that is NaN counts as zero where the weight
  /// is negligible, as a formula such as exp(x) / (1 + exp(x)) has none far out.
  [[nodiscard]] double mean(std::span<const double> values) const;
};

/// The standard t law in polar coordinates, with probabilities as weights. `surfaces` are used in
/// one and two dimensions.
[[nodiscard]] TailRule radial_rule(std::size_t states, double nu, double refinement,
                                   const Surfaces& surfaces);

/// A product rule, cut at the bounds, whose panels are short within a few widths of `centre` and
/// then lengthen to astronomical size. Weights are volumes.
[[nodiscard]] TailRule stretched_rule(const std::vector<Range>& domain, const VectorXd& centre,
                                      const VectorXd& widths, double refinement,
                                      const Surfaces& surfaces);

/// The panels of a law that has a density, continued for as long as its tails add to the variance.
[[nodiscard]] PanelEdges panels_with_tails(const InitialLaw& law, const std::vector<Range>& domain);

/// The product rule on `edges`. Weights are volumes, and the last panel at an open end is far.
[[nodiscard]] TailRule panel_rule(const PanelEdges& edges, const std::vector<Range>& domain,
                                  std::size_t order, const Surfaces& surfaces);

/// Nodes and probabilities of a law with a density, its heavy tails included.
[[nodiscard]] Rule rule_with_tails(const InitialLaw& law, const std::vector<Range>& domain);

}  // namespace fisherflow
