#pragma once

#include <array>
#include <vector>

#include "fisherflow/grid/solve.hpp"
#include "fisherflow/grid/solver.hpp"
#include "grid/mesh/profiles.hpp"

namespace fisherflow {

/// A variance or an expectation, with what is needed to judge its accuracy. The L1 error does not
/// bound that of an unbounded formula.
struct Quantity {
  double value = 0.0;
  double scale = 0.0;  ///< Errors are relative to this. Zero if the L1 error is bound enough.
  Profiles shares{};   ///< Where the integral of its magnitude comes from, relative to `scale`.
};

struct Measurement {
  GridReport report;
  std::vector<Quantity> quantities;  ///< Each state's variance, then each expectation.
  Profiles magnitudes;               ///< The marginals of |m|.
  double leak = 0.0;                 ///< Mass that has left through the far ends.
};

/// Reads a report off a solver's masses. Both arguments must outlive it.
class Gauge {
 public:
  Gauge(GridSolver& solver, const Problem& problem);

  /// Only what the masses lack of `total`, which is 1 at first, counts as leaked.
  void expect_total(double total) { expected_ = total; }

  /// Collective.
  [[nodiscard]] Measurement measure(double t);

 private:
  void add_marginals(Measurement& result) const;
  void add_moments(Measurement& result) const;
  [[nodiscard]] Quantity integrate(std::size_t expectation, double t,
                                   const std::vector<double>& marginal);

  GridSolver& solver_;
  const Layout& layout_;
  const Problem& problem_;
  double expected_ = 1.0;

  /// The weights that give each state's mean, and the excess for its variance.
  Profiles positions_;
  Profiles spreads_;
  std::vector<std::vector<double>> weights_;  ///< Of each expectation.
};

/// What each absorbing side has taken of the masses, or of their rate. Collective.
[[nodiscard]] std::vector<double> absorbed_by_side(const Layout& layout, const Field& masses);

/// The summary of the initial law, from the law itself.
[[nodiscard]] Summary initial_summary(const Problem& problem);

}  // namespace fisherflow
