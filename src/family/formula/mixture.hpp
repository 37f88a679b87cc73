#pragma once

#include <memory>
#include <vector>

#include "family/formula/table.hpp"

namespace fisherflow {

/// Fixed components, and panels that resolve them all.
struct Mixture {
  /// @param multiples  positive multiples of densities
  /// @throws InputError if one is negative, or has no finite integral.
  Mixture(std::span<const Formula> multiples, std::vector<Range> ranges);

  /// Nodes with volumes as weights, on the components' panels and on `more`.
  [[nodiscard]] TailRule rule(const Surfaces& surfaces, double refinement,
                              const std::vector<PanelEdges>& more = {}) const;

  std::vector<Formula> components;  ///< Each has integral 1.
  std::vector<Range> domain;
  PanelEdges edges;
};

/// The sum of the components times weights, which sum to 1 but may be negative.
class MixtureDensity final : public FormulaDensity {
 public:
  MixtureDensity(std::shared_ptr<const Mixture> mixture, VectorXd weights);

  [[nodiscard]] const VectorXd& weights() const { return weights_; }

  /// The integral of the negative part, as a positive number.
  [[nodiscard]] double negative_mass() const;

  [[nodiscard]] Expr formula() const override;
  [[nodiscard]] TailRule rule(const Surfaces& surfaces, double refinement) const override;
  [[nodiscard]] std::unique_ptr<Density> best_fit(double mass,
                                                  std::span<const double> integrals) const override;

 private:
  [[nodiscard]] std::vector<Expr> scores() const override;
  [[nodiscard]] std::unique_ptr<Density> moved(const VectorXd& change) const override;

  std::shared_ptr<const Mixture> mixture_;
  VectorXd weights_;
};

}  // namespace fisherflow
