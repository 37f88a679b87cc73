#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "family/affine_frame.hpp"
#include "family/lattice/family.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/model/chart.hpp"

namespace fisherflow {

/// The most states that a lattice is built for. Beyond it there are only Gaussians.
inline constexpr std::size_t max_lattice_states = 6;

/// The coordinates of points of the user's states. They are not finite outside the domain.
[[nodiscard]] Matrix chart_coordinates(const Chart& chart, Matrix points);

[[nodiscard]] bool is_identity(const Chart& chart);

class LatticeMember;

/// What the densities of one tamed family in three or more states have in common. Those of degree 2
/// are Gaussians on the whole space, and the others vanish outside a ball.
class LatticeSetting {
 public:
  LatticeSetting(std::shared_ptr<const Chart> chart, Tamed tamed, const LatticeShape& shape)
      : chart_(std::move(chart)), tamed_(std::move(tamed)), shape_(shape) {}

  [[nodiscard]] const Chart& chart() const { return *chart_; }
  [[nodiscard]] const Tamed& tamed() const { return tamed_; }
  [[nodiscard]] const LatticeShape& shape() const { return shape_; }
  [[nodiscard]] LatticeShape finer_shape() const;  ///< With about twice the nodes.
  [[nodiscard]] bool is_gaussian() const { return tamed_.degree() == 2; }

  // These are built when first asked for.
  [[nodiscard]] const LatticeFamily& family() const;
  [[nodiscard]] const LatticeFamily& finer_family() const;
  [[nodiscard]] const Rule& sobol(unsigned bits) const;

 private:
  friend class LatticeMember;

  std::shared_ptr<const Chart> chart_;
  Tamed tamed_;
  LatticeShape shape_;
  mutable std::optional<LatticeFamily> family_;
  mutable std::optional<LatticeFamily> finer_family_;
  mutable std::array<std::optional<Rule>, 24> sobol_;

  // Rules are large, so only those of the member that was measured last are kept.
  mutable std::shared_ptr<const VectorXd> measured_;
  mutable std::array<std::optional<Rule>, 3> rules_;
};

/// The ball of the frame on which a density lives.
struct Support {
  double radius = INFINITY;
  double log_normaliser = 0.0;
};

/// One density: mass * exp(theta . c(z) - log_normaliser) in its frame.
class LatticeMember final : public Density {
 public:
  /// @param moments  if they are known better than a sum over the ball would give them
  LatticeMember(std::shared_ptr<const LatticeSetting> setting, AffineFrame frame, VectorXd theta,
                const Support& support, double mass, std::optional<Moments> moments = {});

  [[nodiscard]] const AffineFrame& frame() const { return frame_; }
  [[nodiscard]] const Support& support() const { return support_; }

  [[nodiscard]] double mass() const override { return mass_; }
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] Matrix log_gradient(const Matrix& points) const override;
  [[nodiscard]] Rule quadrature(const Surfaces& surfaces, double refinement) const override;
  [[nodiscard]] Moments moments() const override;
  [[nodiscard]] double mean_of(const Expr& formula, double t) const override;
  void statistics(const Matrix& points, Matrix& values) const override;
  [[nodiscard]] std::unique_ptr<Density> best_fit(double mass,
                                                  std::span<const double> integrals) const override;

 private:
  enum class Nodes { usual, finer, scattered };

  [[nodiscard]] const Rule& rule(Nodes nodes) const;
  [[nodiscard]] Rule lattice_rule(const LatticeFamily& family) const;
  [[nodiscard]] Rule sobol_rule(unsigned bits) const;

  /// From the frame to the user's states, without the nodes that do not count.
  [[nodiscard]] Rule in_states(const Matrix& z, std::span<const double> weights) const;
  [[nodiscard]] bool contains(const Matrix& z, std::size_t point) const;

  std::shared_ptr<const LatticeSetting> setting_;
  AffineFrame frame_;
  std::shared_ptr<const VectorXd> theta_;  ///< Its address also names this member to the setting.
  Support support_;
  double mass_;
  std::optional<Moments> moments_;
  bool is_standard_;  ///< Whether z is N(0, I).
};

}  // namespace fisherflow
