#pragma once

#include <petscmat.h>

#include <memory>

#include "fisherflow/finite/master.hpp"
#include "fisherflow/finite/state_space.hpp"

namespace fisherflow {

/// Writes a law's probabilities. Collective.
void fill_law(const StateSpace& space, const SpinLaw& law, StateVector& probabilities);

class Glauber;

/// The full master equation. All calls are collective.
class Chain {
 public:
  /// The L1 error that each step of `advance` may add.
  static constexpr double step_error = 1e-14;

  /// @throws InputError if the rates are past a limit.
  Chain(const StateSpace& space, const MasterProblem& problem);
  ~Chain();

  /// dp/dt. For Glauber's dynamics it takes O(n 2^n) work, and no matrix.
  void rate(const StateVector& law, StateVector& result) const;

  /// The greatest rate at which a state may be left.
  [[nodiscard]] double fastest() const { return fastest_; }

  /// By uniformisation, or by squaring a small matrix. Both keep every probability positive.
  /// Returns the number of steps.
  std::size_t advance(StateVector& law, double duration, SpinFamily::Scratch& scratch) const;

 private:
  class Squaring;

  const StateSpace& space_;
  double fastest_ = 0.0;
  std::unique_ptr<Glauber> glauber_;
  std::unique_ptr<Squaring> squaring_;
  Owned<Mat, MatDestroy> matrix_;
};

}  // namespace fisherflow
