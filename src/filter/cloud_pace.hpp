#pragma once

#include <vector>

#include "filter/pace.hpp"

namespace fisherflow {

/// The `Pace`, raised to what probes around a cloud find. Derivatives do not show a jump, nor a
/// step's error beside the cloud's own width: that of a position which sums a noisy speed, or of an
/// orbit with little noise.
class CloudPace {
 public:
  explicit CloudPace(const Model& model);

  /// Whether the rate at the start of a span holds for all of it.
  [[nodiscard]] bool is_constant() const { return is_constant_; }

  /// At time `t`, within the span of the `Timeline` from `begin` to `end`.
  [[nodiscard]] double rate(double t, double begin, double end, const Matrix& points);

  /// Whether that call found the noise as good as jumping.
  [[nodiscard]] bool is_rough() const;

 private:
  /// What the noise of a short time does to one state, directly and through the others.
  struct Stirring {
    double spread = 0.0;     ///< The sample's variance.
    double diffusion = 0.0;  ///< The mean of its own.
    double drift = 0.0;      ///< The mean squared change of its drift.
    double noise = 0.0;      ///< The same of its noise.
    double roughness = 0.0;  ///< The same of its noise's second difference.

    [[nodiscard]] double variance_after(double time) const {
      return spread + diffusion * time + drift * time * time / 3.0;
    }
  };

  void survey(double t, const Matrix& points);
  /// The coefficients at `length` below the sample along a state, and then above it. Points
  /// within `clearance` of a bound stay where they are.
  void evaluate_beside(double t, std::size_t state, double length, double clearance);
  /// Probes along each state, and fills `slopes_` and `states_`.
  void probe(double t, double time);
  [[nodiscard]] double loop_rate();
  [[nodiscard]] double orbit_error(double middle, double time);
  /// Where a probe from `from` towards `to` stops: short of a bound, which may be a pole.
  [[nodiscard]] double reach(std::size_t state, double from, double to) const;

  std::vector<Range> domain_;
  Pace pace_;
  std::vector<std::size_t> noise_rows_;  ///< The state of each entry of the noise that varies.
  Program drift_;
  Program coefficients_;  ///< The drift, then those entries.
  Program diffusion_;     ///< The diagonal.
  bool is_constant_;
  bool is_periodic_;

  std::vector<Stirring> states_;
  Matrix slopes_;  ///< Of secants of the drift, as root mean squares.
  Matrix sample_;
  Matrix at_sample_;
  Matrix probes_;
  Matrix at_probes_;
  Matrix stages_;
  Matrix powers_;
};

}  // namespace fisherflow
