#pragma once

#include "filter/moment/member/nodes.hpp"
#include "filter/moment/prediction/kicks.hpp"
#include "filter/moment/prediction/motion.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow::moment {

/// A density on nodes in a frame, from which a prediction starts.
struct Source {
  const NodeSet& nodes;
  const NodeDensity& density;
  const Frame& frame;
  const MeanAndCovariance& law;  ///< In y.
  double sharpness;              ///< As in `NoiseRules::gaussian_kicks`.
  double roughness;
};

/// Moves weighted nodes by any equation: half a step of the drift, the noise at the points of a
/// quadrature rule, and the other half. With Stratonovich's drift and the flows of the noise's
/// fields in both orders, this has weak order 2 (Ninomiya and Victoir, 2008).
class Splitting {
 public:
  Splitting(const Motion& motion, NoiseRules& rules, double tolerance);

  /// Takes one step from `from`, as long as the tolerance allows and not past `to`, and returns the
  /// time reached. `hint` is the length to try, and becomes that for the next step.
  /// @throws NumericalError if no step is short enough.
  double step(const Source& source, double from, double to, double& hint);

  // The cloud that the step made, in the chart.
  [[nodiscard]] const Rows& points() const { return cloud_; }
  [[nodiscard]] const double* weights() const { return weights_[0]; }
  [[nodiscard]] std::size_t count() const { return count_ * copies_; }
  [[nodiscard]] MeanAndCovariance law() const;

 private:
  /// A part of the cloud that flows along a field while the clock runs from `begin` to `end`.
  struct Leg {
    std::size_t first = 0;
    std::size_t count = 0;
    double duration = 0.0;
    double begin = 0.0;
    double end = 0.0;
  };

  void gather(const Source& source);

  /// Makes the cloud, and returns by what factor the step is too long.
  double attempt(double sharpness, double from, double to);

  /// Moves the points by the classical Runge-Kutta method, and leaves their displacements in
  /// `moves_`. Returns the mean error of the midpoint rule, which is embedded in it.
  double flow(const Program& field, const Leg& leg);
  /// The same for a part of a leg, which begins `offset` points into it.
  double flow_block(const Program& field, const Leg& block, std::size_t offset);
  template <std::size_t D>
  double finish_flow(const Leg& block, std::size_t offset);

  // Euler's backward step before the noise and his forward step after it make the implicit midpoint
  // rule, which asks for the drift only once on the cloud. The first replaces the nodes' last flow.
  void make_backward(double duration);
  void step_forward(double duration);

  void evaluate(const Program& program, double t, const Rows& points, std::size_t first,
                std::size_t count, Rows& results) const;
  [[nodiscard]] SmallMatrix mean_diffusion(double t);
  void replicate(std::span<const Kick> rule, std::size_t orders);
  void add_noise(const SmallMatrix& covariance, double sharpness);
  /// The error of taking noise that varies in time at the middle of the step.
  double noise_drift(double begin, double end, const SmallMatrix& growth);
  double flow_noise(double t, double length, double sharpness);

  /// The mean squared length, in the metric, of the difference of two sets of vectors, summed over
  /// `vectors` of them. `b` holds one copy of the nodes, and `a` holds `copies`.
  [[nodiscard]] double mean_square_change(const Rows& a, const Rows& b, std::size_t vectors,
                                          std::size_t copies) const;

  std::size_t states_;
  NoiseRules& rules_;
  double tolerance_;
  bool noise_varies_;
  bool noise_has_time_;
  bool drift_has_time_;
  std::size_t orders_;
  double negligible_mass_;  ///< A node with less probability is left behind.
  bool has_few_kicks_;
  bool leaves_chart_;
  Program from_chart_;
  Program to_chart_;
  Program drift_;
  Program noise_;  ///< All the fields if they vary with the state; otherwise the diffusion matrix.
  std::vector<Program> fields_;

  std::size_t count_ = 0;   ///< Of the nodes that carry mass.
  std::size_t copies_ = 1;  ///< Of them in the cloud: one for each kick and order.
  double dropped_ = 0.0;    ///< The mass of the points that the flows could not follow.
  MeanAndCovariance start_law_;
  Frame metric_;  ///< Errors are measured in this frame.
  std::vector<Kick> kicks_;
  Rows start_;  ///< The states, then the weights.
  Rows middle_;
  Rows cloud_;
  Rows weights_;
  Rows stage_;
  Rows slopes_;
  Rows midpoint_slopes_;
  Rows slope_sums_;
  Rows end_slopes_;  ///< Of the last flow of the nodes.
  Rows moves_;
  Rows noise_before_;
  Rows noise_after_;
};

}  // namespace fisherflow::moment
