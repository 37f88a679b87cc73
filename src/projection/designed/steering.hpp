#pragma once

#include <array>
#include <span>
#include <vector>

#include "projection/formula/flow.hpp"

namespace fisherflow {

/// An interval of one state that holds all but a negligible part of a density.
struct MassExtent {
  double lower = 0.0;
  double upper = 0.0;
  double centre = 0.0;
  double width = 0.0;

  /// Ends of panels that are shortest around the centre.
  [[nodiscard]] std::vector<double> edges(std::size_t panels) const;
};

[[nodiscard]] std::vector<MassExtent> extents_of(const Density& density,
                                                 const std::vector<Range>& domain);

/// The least change v of the drift that makes the projected density solve the Fokker-Planck
/// equation at one time. In coordinates that whiten the density it is the gradient of the phi with
///
///     E[grad phi . grad chi] = E[score chi] - E[grad chi . J]   for every chi,
///
/// where J is the model's velocity. Galerkin's method solves this on cubic splines.
class Steering {
 public:
  /// @throws NumericalError
  Steering(const Model& model, const FluxForm& form, const FlowState& state);

  [[nodiscard]] double time() const { return time_; }

  /// The Fisher norm of the density's rate of change.
  [[nodiscard]] double speed() const { return speed_; }

  /// v at a point. With one state, the second entries are not used.
  [[nodiscard]] std::array<double, 2> at(std::array<double, 2> x) const;

 private:
  /// The four splines that are not zero at a point of one axis.
  struct Splines {
    std::array<Eigen::Index, 4> index{};
    std::array<double, 4> value{1.0};
    std::array<double, 4> slope{};
  };

  /// Equal cells in asinh(z / 2), or in z around a whole circle.
  struct Axis {
    double first = 0.0;
    double step = 1.0;
    Eigen::Index cells = 0;  ///< None for a state that the model does not have.
    double period = 0.0;     ///< Of the state, if it has one.
    bool wraps = false;

    [[nodiscard]] Eigen::Index size() const { return cells == 0 ? 1 : wraps ? cells : cells + 3; }
    [[nodiscard]] double z(double s) const;
    [[nodiscard]] Splines splines(double z) const;
  };

  void lay_out(const Model& model, const Density& density);
  void solve(const Matrix& z, const VectorXd& masses, const VectorXd& floor, const VectorXd& score,
             const RowMajor& velocity);

  double time_;
  double speed_ = 0.0;
  AffineFrame frame_;
  MatrixXd back_;
  std::array<Axis, 2> axes_;
  VectorXd potential_;
};

}  // namespace fisherflow
