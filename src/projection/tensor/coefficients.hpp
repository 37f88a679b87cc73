#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "family/tensor/moving_frame.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/chart.hpp"
#include "fisherflow/numerics/quadrature.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

/// The equation in a frame, as dp/dt = -div(p (push - spread grad log p)) - killing p, with a row
/// for each point.
struct FrameCoefficients {
  Eigen::ArrayX2d push;     ///< f - div a / 2.
  Eigen::ArrayX3d spreads;  ///< The entries of a / 2.
  Eigen::ArrayXd killing;
  std::vector<Eigen::Index> faults{};  ///< Points where one is not finite. All are zero there.

  [[nodiscard]] auto spread(std::size_t i, std::size_t j) const {
    return spreads.col(static_cast<Eigen::Index>(i + j));
  }
};

/// Of the push and of the spread.
struct Divergences {
  Eigen::ArrayXd push;
  Eigen::ArrayX2d spread;
};

/// @throws InputError if this entry of the diffusion matrix jumps in space.
void refuse_jumps(const Expr& diffusion);

/// A model's coefficients in its chart, compiled.
class ChartCoefficients {
 public:
  /// @throws InputError if the model is one that cannot be projected.
  ChartCoefficients(const Model& model, Chart chart);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const std::shared_ptr<const Chart>& chart() const { return chart_; }

  [[nodiscard]] FrameCoefficients at(double t, const MovingFrame& frame, const Matrix& z) const;
  [[nodiscard]] Divergences divergences(double t, const MovingFrame& frame, const Matrix& z) const;

  /// The kinks and jumps of the coefficients, in chart coordinates; empty if there are none.
  [[nodiscard]] Surfaces surfaces(double t) const;

  /// @throws InputError naming the formula that is not finite at this point of the chart.
  [[noreturn]] void reject(double t, std::span<const double> y) const;

 private:
  /// A box may reach past a wall while no mass is there. Formulas are not asked about such points.
  [[nodiscard]] Matrix evaluate(const Program& program, double t, Matrix y) const;

  const Model& model_;
  std::shared_ptr<const Chart> chart_;
  Program values_;
  Program divergences_;
  Program switches_;
};

}  // namespace fisherflow
