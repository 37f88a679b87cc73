#pragma once

#include <petscvec.h>

#include <functional>
#include <span>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/matrix.hpp"
#include "fisherflow/core/petsc.hpp"
#include "fisherflow/finite/spins.hpp"

namespace fisherflow {

/// A number for each state: a distributed PETSc vector, whose local part can be used directly.
class StateVector {
 public:
  StateVector(const Communicator& comm, std::size_t local_size);

  [[nodiscard]] std::span<double> local() { return values_; }
  [[nodiscard]] std::span<const double> local() const { return values_; }

  /// Call it anew for each use, so that PETSc knows that the values may have changed.
  [[nodiscard]] Vec raw() const;

 private:
  std::vector<double> storage_;
  std::span<double>
      values_;  ///< From the start of a cache line, so that no SIMD load straddles two.
  Owned<Vec, VecDestroy> vector_;
};

/// The states of some spins, split by their highest bits over as many ranks as a power of two
/// allows. Calls that take or return whole functions are collective.
class StateSpace {
 public:
  /// States from number `states` on, if that is not 2^spins, are impossible.
  StateSpace(const Communicator& comm, std::size_t spins, std::size_t states);

  [[nodiscard]] const Communicator& comm() const { return comm_; }
  [[nodiscard]] std::size_t spins() const { return spins_; }
  [[nodiscard]] std::size_t states() const { return states_; }
  [[nodiscard]] std::size_t local_bits() const { return local_bits_; }

  /// This rank holds `size()` states from `first()` on. The first `possible()` of them can occur.
  [[nodiscard]] std::size_t first() const { return first_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t possible() const;

  [[nodiscard]] StateVector vector() const { return {comm_, size_}; }

  /// Writes the values of the polynomial with these coefficients.
  void synthesise(std::span<const Mask> sets, std::span<const double> coefficients,
                  StateVector& values) const;
  void synthesise(const SpinPolynomial& polynomial, StateVector& values) const;

  /// The sum of `values` times x^A for each set A. `values` is used up.
  [[nodiscard]] std::vector<double> analyse(StateVector& values, std::span<const Mask> sets) const;

  /// For each set, the sum of `values` over the states in which all its spins differ from those of
  /// `anchor`. `values` is used up.
  [[nodiscard]] std::vector<double> departures(StateVector& values, Mask anchor,
                                               std::span<const Mask> sets) const;

  /// A state with the greatest of the values.
  [[nodiscard]] Mask likeliest(const StateVector& values) const;

  /// Turns logarithms of weights into probabilities, and returns the logarithm of their sum.
  double normalise(StateVector& values) const;

 private:
  /// The factor of x^A that is constant on this rank.
  [[nodiscard]] double sign(Mask set) const;

  Communicator comm_;
  std::size_t spins_;
  std::size_t states_;
  std::size_t local_bits_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

/// Writes the rate of change of a law. Collective.
using LawRate = std::function<void(const StateVector& law, StateVector& rate)>;

/// The exponential family of some products of spins. A call is collective, and costs a few
/// transforms: O(n 2^n).
class SpinFamily {
 public:
  /// Two vectors that several families may share.
  struct Scratch {
    StateVector law;
    StateVector work;
  };

  /// A covariance is a difference of moments, whose rounding hides variances far below this.
  static constexpr double resolved_variance = 1e-10;

  /// @param sets  with all their subsets
  SpinFamily(const StateSpace& space, const std::vector<SpinSet>& sets, Scratch& scratch);

  [[nodiscard]] std::size_t dimension() const { return sets_.size(); }
  [[nodiscard]] const std::vector<Mask>& sets() const { return sets_; }

  /// Puts the member in the scratch's `law`, and returns psi.
  double weigh(std::span<const double> theta) const;

  /// The member with the means `eta`, which is the nearest to any law that has them.
  /// @throws NumericalError if Newton's method from `theta` finds none.
  [[nodiscard]] std::vector<double> fit(std::span<const double> eta,
                                        std::vector<double> theta) const;

  /// The rate of theta that projects the law's rate orthogonally in the Fisher metric.
  /// @param least_variance  directions in which the statistics vary less are held still
  /// @return nothing if the metric is not finite.
  [[nodiscard]] std::vector<double> project(std::span<const double> theta, const LawRate& rate,
                                            double least_variance = resolved_variance) const;

  /// The Fisher norm of what that leaves out.
  [[nodiscard]] double residual(std::span<const double> theta, const LawRate& rate) const;

 private:
  /// The means, and their covariance, under the scratch's `law`.
  [[nodiscard]] std::pair<std::vector<double>, Matrix> moments() const;

  const StateSpace& space_;
  std::vector<Mask> sets_;
  std::vector<Mask> pairs_;   ///< The sets, then each product of two.
  std::vector<Mask> unions_;  ///< The sets, then each union of two.
  std::vector<std::pair<std::size_t, std::size_t>>
      subsets_;  ///< Each set's number, with a subset's.
  Scratch& scratch_;
};

}  // namespace fisherflow
