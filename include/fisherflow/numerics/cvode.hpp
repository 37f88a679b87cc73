#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace fisherflow {

struct OdeSystem {
  /// Writes dy/dt. Returns false where `y` is not valid, and CVODE tries a shorter step.
  std::function<bool(double t, std::span<const double> y, std::span<double> rate)> rate;

  /// Optional. Writes the column-major Jacobian, given the rate at the same point.
  std::function<bool(double t, std::span<const double> y, std::span<const double> rate,
                     std::span<double> jacobian)>
      jacobian{};

  /// Optional. Writes the error allowed in each unknown, in place of the options' tolerances.
  std::function<void(std::span<const double> y, std::span<double> allowed)> tolerances{};

  /// Optional, and false at the start. The solver halts at the time when this becomes true.
  std::function<bool(double t, std::span<const double> y)> halts{};
};

struct OdeOptions {
  double relative_tolerance = 1e-7;
  std::vector<double>
      absolute_tolerance{};               ///< One for each unknown, unless the system has its own.
  std::size_t max_evaluations = 100'000;  ///< A stalled run does not fail by itself.
  double max_step = 0.0;                  ///< Zero for no limit.

  /// Increasing times at which the rate may jump or cease to exist. The method starts afresh at
  /// each, and asks for the rate on either side but never at the stop itself.
  std::vector<double> stops{};

  /// If false, Adams's method with fixed-point iteration, which needs no Jacobian and no matrix.
  bool is_stiff = true;

  /// For BDF on many unknowns: GMRES on differences of the rate, in place of a dense Jacobian.
  bool is_matrix_free = false;

  /// Zero for the method's own. Only up to order 2 does BDF damp a wave that its steps pass over.
  int max_order = 0;
};

/// CVODE on one rank: BDF with dense algebra, or Adams.
class OdeSolver {
 public:
  OdeSolver(OdeSystem system, double t, std::span<const double> y, const OdeOptions& options);
  OdeSolver(OdeSolver&&) noexcept;
  OdeSolver& operator=(OdeSolver&&) noexcept;
  ~OdeSolver();

  /// Starts afresh from `y` at `t`, with the same options and a new count of evaluations.
  void restart(double t, std::span<const double> y);

  /// `t` must not be before `time()`, which falls short of it only if the system halts.
  /// @throws NumericalError with the time and the cause, or whatever the system threw.
  void advance_to(double t);

  [[nodiscard]] double time() const;
  [[nodiscard]] std::span<const double> state() const;

  /// Calls of the rate so far, those for differenced Jacobians included.
  [[nodiscard]] std::size_t evaluations() const;

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace fisherflow
