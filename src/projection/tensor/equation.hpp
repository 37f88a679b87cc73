#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "family/tensor/member.hpp"
#include "fisherflow/family/options.hpp"
#include "projection/tensor/coefficients.hpp"

namespace fisherflow {

/// What has become of the mass. Side 2 i is the lower one of state i, and 2 i + 1 its upper one.
struct MassBudget {
  double log_mass = 0.0;
  std::array<double, 4> absorbed{};
  double lifetime = 0.0;  ///< The integral of the mass over time.
};

/// The projected equation in one family. Its unknowns are theta, one number for each way in which
/// the frame can move, and the budget if the model absorbs.
class TensorEquation {
 public:
  /// @param leader  the axis along which the frame is not sheared
  /// @param coordinates  with `moment`, the means of the statistics plus the penalty's gradient
  ///                     take the place of theta
  TensorEquation(const ChartCoefficients& coefficients, const TensorFamily& family,
                 const MovingFrame& first_frame, std::size_t leader, FamilyCoordinates coordinates);

  [[nodiscard]] std::vector<double> pack(const VectorXd& theta, const MassBudget& budget);

  /// NaN if no member has the moments in `y`.
  [[nodiscard]] VectorXd theta(std::span<const double> y);
  [[nodiscard]] MovingFrame frame(std::span<const double> y) const;
  [[nodiscard]] MassBudget budget(std::span<const double> y) const;

  /// For each unknown, the change that matters as much as a shift of the frame by its width.
  void scales(std::span<const double> y, std::span<double> result) const;

  /// These return false if `y` is no valid state.
  bool rate(double t, std::span<const double> y, std::span<double> result);
  bool jacobian(double t, std::span<const double> y, std::span<double> result);

  // The rest describes the state of the last successful call of `rate`.

  /// The norm, in the Fisher metric, of the part of the true rate that the family cannot follow.
  [[nodiscard]] double residual() const;

  /// With theta in the basis's own statistics.
  [[nodiscard]] MemberRates member_rates() const;

  /// The probability on the rim of the box, in two parts.
  struct Rim {
    double loose = 0.0;
    double confined = 0.0;  ///< Where the equation makes tails fall faster than any low power.
  };
  [[nodiscard]] Rim rim() const;

  /// The probability that leaves through each side, for each unit of time and of surviving mass.
  [[nodiscard]] const std::array<double, 4>& exit_rates() const { return exit_rates_; }

  /// The nodes, their probabilities, and the coefficients there.
  [[nodiscard]] const Matrix& z() const { return nodes().z; }
  [[nodiscard]] const VectorXd& masses() const { return weighing_.masses; }
  [[nodiscard]] const FrameCoefficients& locals() const { return locals_; }
  [[nodiscard]] const VectorXd& eta() const { return eta_; }
  [[nodiscard]] double log_normaliser() const { return weighing_.log_normaliser; }

 private:
  /// The frame's velocity along `axis`: constant, or in proportion to the coordinate `with`.
  struct Motion {
    std::size_t axis = 0;
    std::optional<std::size_t> with{};
    Eigen::Index statistic = 0;  ///< The motion keeps this one's mean constant.
  };

  [[nodiscard]] const Nodes& nodes() const { return split_ ? *split_ : family_.nodes(); }

  /// The probabilities times `field`.
  template <class Field>
  [[nodiscard]] VectorXd weighted(const Field& field) const {
    return masses().array() * field;
  }

  /// z along an axis, or 1 along none.
  [[nodiscard]] auto lever(std::optional<std::size_t> axis) const {
    return levers_.col(axis.value_or(2));
  }

  /// The linear statistic of an axis, or 1 for none.
  [[nodiscard]] auto linear(std::optional<std::size_t> axis) const {
    return linears_.col(axis.value_or(2));
  }

  bool set_density(double t, std::span<const double> y);
  void note_nodes();
  void set_velocities();
  void move_frame();
  void write_rates(std::span<const double> y, std::span<double> result) const;

  /// The rates of the means of the statistics, and their response to each motion.
  [[nodiscard]] VectorXd weak_form() const;
  [[nodiscard]] MatrixXd motion_response() const;
  [[nodiscard]] MatrixXd matched_rows(const MatrixXd& matrix) const;

  /// The change of the unknowns that stand for theta, given that of theta in each column.
  [[nodiscard]] MatrixXd whitened(MatrixXd theta) const;

  /// Turns speeds of the motions into rates of the frame's unknowns.
  [[nodiscard]] MatrixXd frame_rates(std::span<const double> y) const;

  /// The derivative of the weak form by theta, with the frame's motion held.
  [[nodiscard]] MatrixXd theta_response() const;

  void theta_columns(std::span<const double> y, Eigen::Map<MatrixXd>& jacobian) const;

  const ChartCoefficients& coefficients_;
  const TensorFamily& family_;
  MovingFrame first_frame_;
  std::size_t dimension_;
  Eigen::Index size_;
  std::vector<Motion> motions_;
  bool absorbs_;
  bool in_moments_;
  VectorXd matched_eta_;  ///< The last moments that were solved for, and their parameters.
  VectorXd matched_theta_;

  double time_ = 0.0;
  MovingFrame frame_;
  std::optional<Nodes> split_;  ///< Nodes that follow the kinks of the coefficients.
  VectorXd theta_;              ///< Empty unless the rest of this group belongs to it.
  Weighing weighing_;
  VectorXd eta_;
  Cholesky metric_;
  Eigen::Array<double, Eigen::Dynamic, 3> levers_;
  Eigen::Array<double, Eigen::Dynamic, 3> linears_;
  Eigen::ArrayX2d linear_slopes_;
  Eigen::ArrayX2d background_slopes_;
  Eigen::ArrayX2d log_slopes_;

  Eigen::ArrayX2d velocities_;  ///< Relative to the frame.
  VectorXd losses_;             ///< Probability for each unit of time.
  FrameCoefficients locals_;
  VectorXd speeds_;
  VectorXd eta_rate_;
  VectorXd theta_rate_;
  double loss_ = 0.0;
  std::array<double, 4> exit_rates_{};
};

}  // namespace fisherflow
