#pragma once

#include <vector>

#include "fisherflow/finite/state_space.hpp"

namespace fisherflow {

/// The generator of Glauber's dynamics, in O(n 2^n) work and with no matrix. All calls are
/// collective.
class Glauber {
 public:
  /// @throws InputError if the exponent varies too much.
  Glauber(const StateSpace& space, const SpinPolynomial& exponent);

  void rate(const StateVector& law, StateVector& result) const;

 private:
  /// The rate at which one spin flips into each state. It depends only on the spin's neighbours, so
  /// blocks of states share a few rows.
  struct Table {
    Mask outer = 0;  ///< The spin and its neighbours, of those that are constant on a block.
    Matrix rows{};   ///< For each state of these.

    [[nodiscard]] const double* row_of(std::size_t state) const;
  };

  void tabulate(const SpinPolynomial& exponent, const std::vector<Mask>& outer);
  void local_flips_by_tables(const double* law, double* rates) const;
  void local_flips_by_weights(const double* law, double* rates) const;
  void add_remote_flips(const StateVector& law, StateVector& result) const;

  const StateSpace& space_;
  std::size_t block_;
  std::vector<Table> tables_;  ///< Empty if the spins have too many neighbours.
  StateVector
      values_;  ///< With tables, the rate of leaving each state; else its stationary weight.
};

}  // namespace fisherflow
