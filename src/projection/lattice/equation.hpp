#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fisherflow/numerics/cvode.hpp"
#include "projection/lattice/far_walls.hpp"

namespace fisherflow {

/// The weight of the penalty that steadies the far tails, unless the user sets one.
inline constexpr double lattice_penalty = 1e-8;

struct Inspection {
  double most_rim_share = 0.0;  ///< Of the variance, beyond what N(0, I) has there.
  bool checks_motion = true;    ///< That costs as much as two rates.
};

/// The projected equation in three or more states. Its unknowns are the density's shape in the
/// frame, the frame's origin and lower triangle, and the logarithm of the mass.
class FramedEquation {
 public:
  virtual ~FramedEquation() = default;

  /// The frame's origin is measured from that of this state from now on.
  [[nodiscard]] std::vector<double> pack(const AffineFrame& frame, const VectorXd& theta);
  [[nodiscard]] AffineFrame frame(std::span<const double> y) const;

  /// This object must outlive the result.
  [[nodiscard]] OdeSystem system();

  /// Returns false if `y` is no valid state.
  bool rate(double t, std::span<const double> y, std::span<double> result);

  // The rest describes the state of the last call of `rate`.

  [[nodiscard]] const NodeTransport& transport() const { return transport_; }
  [[nodiscard]] const VectorXd& theta() const { return theta_; }
  [[nodiscard]] const VectorXd& theta_rate() const { return theta_rate_; }
  [[nodiscard]] virtual VectorXd eta() const = 0;
  [[nodiscard]] double mixing_time() const;

  /// @throws LeavesFamily if the density has come too near to one of them.
  void show_to(FarWalls& walls) const;

  /// Of z, on the nodes.
  [[nodiscard]] Moments moments() const;

  /// The norm, in the Fisher metric, of the part of the true rate that the family cannot follow.
  [[nodiscard]] virtual double residual() const = 0;

  /// Runs the guards, and finds where the density can be trusted.
  /// @throws TooNarrow if it presses on the edge of its ball
  /// @throws TooCoarse if finer nodes see another density or another motion
  [[nodiscard]] virtual Support inspect(const Inspection& inspection) const = 0;

 protected:
  /// @param tolerance  of the ODE's steps, relative to the density's width
  FramedEquation(const FrameVelocity& velocity, const LatticeSetting& setting, Eigen::Index shapes,
                 double tolerance);

  [[nodiscard]] virtual VectorXd shape_of(const VectorXd& theta) const = 0;
  [[nodiscard]] virtual bool set_shape(const VectorXd& shape) = 0;
  [[nodiscard]] virtual NodalDensity density() const = 0;
  [[nodiscard]] virtual VectorXd shape_rate() = 0;
  virtual void shape_columns(Eigen::Map<MatrixXd>& /*jacobian*/) const {}

  /// The rates of the frame's unknowns.
  [[nodiscard]] VectorXd frame_rates(const FrameMotion& motion) const;

  const FrameVelocity& velocity_;
  const LatticeSetting& setting_;
  Eigen::Index states_;
  Eigen::Index shapes_;
  double tolerance_;
  VectorXd first_origin_;

  double time_ = 0.0;
  AffineFrame frame_;
  NodeTransport transport_;
  VectorXd theta_;
  VectorXd theta_rate_;

 private:
  /// For each unknown, the change that matters as much as a shift by a fraction of the width.
  [[nodiscard]] VectorXd scales(std::span<const double> y, double fraction) const;

  bool jacobian(double t, std::span<const double> y, std::span<double> result);
};

/// For degree 2. The frame is all that moves.
[[nodiscard]] std::unique_ptr<FramedEquation> gaussian_equation(const FrameVelocity& velocity,
                                                                const LatticeSetting& setting);

/// For higher degrees, on the setting's lattice.
[[nodiscard]] std::unique_ptr<FramedEquation> tamed_equation(const FrameVelocity& velocity,
                                                             const LatticeSetting& setting,
                                                             double penalty);

}  // namespace fisherflow
