#pragma once

#include <functional>
#include <vector>

#include "finance/asset_law.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// The asset's law from a grid's masses, which every rank gets on lines along the leading state.
///
/// A node away from the strike is paid at its own price, so an absorbed mass keeps its payoff and
/// parity is exact. Near the strike, node i gets the integral of the payoff against its interpolant
/// l_i, which is its own payoff plus that of |S - K| l_i over the other side of the strike. So the
/// kink costs no order. If it crosses other states too, the lines are put at their Gauss points.
class GridLaw final : public AssetLaw {
 public:
  /// Collective.
  GridLaw(const GridSolver& solver, const AssetModel& asset);

  [[nodiscard]] double mass() const override { return mass_; }
  [[nodiscard]] double integral() const override { return integral_; }
  [[nodiscard]] std::vector<Claims> claims(std::span<const double> strikes) const override;
  [[nodiscard]] std::vector<double> density(std::span<const double> levels) const override;

  /// On the line with the most mass: the leading state's coordinate where the asset is worth
  /// `strike`, infinite if that is outside the box; and the price's change over one cell there.
  [[nodiscard]] std::pair<double, double> locate(double strike) const;

 private:
  struct Line {
    std::vector<double> point;  ///< Holds the other states.
    std::vector<double> masses;
    std::vector<double> prices{};        ///< At the nodes.
    std::vector<double> inner_prices{};  ///< At the Gauss points of each cell.
  };

  void gather_lines(const GridSolver& solver, const Expr& asset);
  void split_lines(const Axis& across, std::size_t state, std::size_t stride);
  [[nodiscard]] double price_at(const Line& line, double position) const;
  [[nodiscard]] double price_slope(const Line& line, double position) const;
  [[nodiscard]] std::vector<double> crossings(const Line& line, double strike) const;
  void add_kinks(const Line& line, double strike, Claims& claims) const;

  Axis axis_;
  std::size_t state_;
  Program asset_;
  double time_;
  std::vector<double> edges_;               ///< Of the cells, as positions.
  std::vector<NodeWeights> inner_weights_;  ///< Interpolation at the Gauss points of each cell.
  std::vector<Line> lines_;
  std::size_t heaviest_ = 0;
  double mass_ = 0.0;
  double integral_ = 0.0;
};

}  // namespace fisherflow
