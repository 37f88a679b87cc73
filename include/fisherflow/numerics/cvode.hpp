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
};

struct OdeOptions {
  double relative_tolerance = 1e-7;
  std::vector<double> absolute_tolerance{};  ///< One for each unknown.
  std::size_t max_evaluations = 100'000;     ///< A stalled run does not fail by itself.
};

/// CVODE's BDF method with dense algebra, on one rank.
class OdeSolver {
 public:
  OdeSolver(OdeSystem system, double t, std::span<const double> y, const OdeOptions& options);
  OdeSolver(OdeSolver&&) noexcept;
  OdeSolver& operator=(OdeSolver&&) noexcept;
  ~OdeSolver();

  /// @throws NumericalError with the time and the cause, or whatever the system threw.
  void advance_to(double t);

  [[nodiscard]] double time() const;
  [[nodiscard]] std::span<const double> state() const;

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace fisherflow
