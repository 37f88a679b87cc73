#pragma once

#include <cmath>
#include <cstddef>
#include <span>

#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {

/// For an ODE that may or may not be stiff. It runs in rounds of the options' `max_evaluations`,
/// and gives each round to whichever of Adams' method and BDF got further in its last.
class SwitchingSolver {
 public:
  /// @param options  `is_stiff` chooses the method of the first round
  SwitchingSolver(OdeSystem system, double t, std::span<const double> y, OdeOptions options,
                  std::size_t most_rounds);

  /// @throws NumericalError if BDF fails, or the rounds are used up.
  void advance_to(double t);

  [[nodiscard]] double time() const { return solver_.time(); }
  [[nodiscard]] std::span<const double> state() const { return solver_.state(); }
  [[nodiscard]] std::size_t evaluations() const { return spent_ + solver_.evaluations(); }

 private:
  OdeSystem system_;
  OdeOptions options_;
  std::size_t rounds_left_;
  double round_start_;
  double plain_span_ = INFINITY;  ///< The time that each method's last round covered.
  double stiff_span_ = INFINITY;
  std::size_t spent_ = 0;
  OdeSolver solver_;
};

}  // namespace fisherflow
