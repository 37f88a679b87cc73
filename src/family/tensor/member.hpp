#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "family/tensor/family.hpp"
#include "family/tensor/moving_frame.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/model/chart.hpp"

namespace fisherflow {

/// What the densities of one family have in common.
class TensorSetting {
 public:
  /// @param nodes  for each axis of the rules that measure and fit densities
  TensorSetting(std::shared_ptr<const Chart> chart, Basis basis, std::size_t nodes)
      : chart_(std::move(chart)),
        basis_(std::move(basis)),
        nodes_(nodes),
        rule_(basis_.with_background(basis_.rule(nodes))) {}

  [[nodiscard]] const Chart& chart() const { return *chart_; }
  [[nodiscard]] const Basis& basis() const { return basis_; }
  [[nodiscard]] std::size_t nodes() const { return nodes_; }

  /// In the frame, with the background in its weights.
  [[nodiscard]] const Rule& rule() const { return rule_; }

  /// Of a member, at the nodes of that rule.
  [[nodiscard]] std::vector<double> exponent(std::span<const double> theta) const;

  /// Built when it is first asked for.
  [[nodiscard]] const TensorFamily& family() const;

 private:
  std::shared_ptr<const Chart> chart_;
  Basis basis_;
  std::size_t nodes_;
  Rule rule_;
  mutable std::optional<TensorFamily> family_;
  mutable Matrix listed_;  ///< Listed statistics and their offset on the rule, if they are few.
};

/// The surfaces of formulas in chart coordinates, seen in a frame. Empty if there are none.
[[nodiscard]] Surfaces in_frame(Surfaces surfaces, const MovingFrame& frame);

/// How a member changes in time. A point of its frame moves by shift + stretch z.
struct MemberRates {
  std::vector<double> theta;
  double level = 0.0;  ///< Of the log of the mass over the normaliser.
  Pair shift{};
  Square stretch{};
};

/// One density: mass * background(z) * exp(theta . c(z) - log_normaliser) in its frame.
class TensorMember final : public Density {
 public:
  /// The normaliser is computed on the setting's nodes, when it is first needed.
  TensorMember(std::shared_ptr<const TensorSetting> setting, const MovingFrame& frame,
               std::vector<double> theta, double mass);

  [[nodiscard]] const TensorSetting& setting() const { return *setting_; }
  [[nodiscard]] const MovingFrame& frame() const { return frame_; }
  [[nodiscard]] const std::vector<double>& theta() const { return theta_; }
  [[nodiscard]] double log_normaliser() const;

  /// Nodes in the frame, with probabilities that sum to 1 as their weights.
  /// @param surfaces  in chart coordinates: the nodes are split along them
  [[nodiscard]] Rule rule(const Surfaces& surfaces = {}, double refinement = 1.0) const;

  /// The user's states at points of the frame.
  [[nodiscard]] Matrix states(const Matrix& z) const;

  /// The rate of the log-density at fixed points of the user's coordinates.
  [[nodiscard]] std::vector<double> score(const MemberRates& rates, const Matrix& points) const;

  [[nodiscard]] double mass() const override { return mass_; }
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] Matrix log_gradient(const Matrix& points) const override;
  using Density::quadrature;
  [[nodiscard]] Rule quadrature(const Surfaces& surfaces, double refinement) const override;
  [[nodiscard]] Moments moments() const override;
  [[nodiscard]] double mean_of(const Expr& formula, double t) const override;
  void statistics(const Matrix& points, Matrix& values) const override;
  [[nodiscard]] std::unique_ptr<Density> best_fit(double mass,
                                                  std::span<const double> integrals) const override;

 private:
  /// Writes the probabilities of a rule that has the background in its weights, and returns the log
  /// of the normaliser.
  static double normalise(const Rule& rule, const std::vector<double>& exponent,
                          std::vector<double>& masses);

  /// The gradient of the log-density of z.
  [[nodiscard]] Matrix log_slopes(const Matrix& z) const;

  /// Chart coordinates, NaN outside the domain. Of periodic images, that nearest to the frame.
  [[nodiscard]] Matrix coordinates(const Matrix& points) const;

  std::shared_ptr<const TensorSetting> setting_;
  MovingFrame frame_;
  std::vector<double> theta_;
  double mass_;
  mutable std::optional<double> log_normaliser_;
  mutable std::vector<double> masses_;  ///< On the setting's rule, once the normaliser is known.
};

}  // namespace fisherflow
