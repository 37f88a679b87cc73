#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// How far a density q is from the truth p at one time. Neither need have mass 1.
/// What is not known is NaN.
struct Score {
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  double kl = unknown;            ///< The integral of p log(p/q) - p + q over q's box.
  double best_kl = unknown;       ///< Its least value in q's family and frame.
  double hellinger = unknown;     ///< The root of half the integral of (sqrt p - sqrt q)^2.
  double kl_floor = unknown;      ///< How much of `kl` the truth's own error may account for.
  double outside_mass = unknown;  ///< Of p, outside q's box.

  // Measured on request.
  double total_variation = unknown;  ///< Half the integral of |p - q|.
  double alpha_divergence = unknown;
  double hyvarinen = unknown;  ///< The integral of p |grad log p - grad log q|^2.
  double fisher_rao = unknown;
  double eta_error = unknown;  ///< The norm, in q's Fisher metric, of `Scorer::eta_errors`.

  // Against paths, in place of all the above.
  double moment_error = unknown;  ///< The worst, of standardised moments up to the fourth.
  double moment_noise = unknown;  ///< The largest standard error among those.

  /// A floor of this share of `kl`, or more, hides it.
  static constexpr double hiding_share = 1.0 / 3.0;

  [[nodiscard]] bool is_hidden() const {
    return kl_floor >= hiding_share * kl || moment_noise >= hiding_share * moment_error;
  }
};

/// Reshapes `values` to a row for each statistic, and fills it at `points`.
using Statistics = std::function<void(const Matrix& points, Matrix& values)>;

[[nodiscard]] inline Statistics statistics_of(const Density& q) {
  return [&q](const Matrix& points, Matrix& values) { q.statistics(points, values); };
}

/// Scores densities against the snapshots of one grid. No rank sees more than its own share.
class Scorer {
 public:
  /// @param snapshot  any of the grid's: only its nodes are read. Collective.
  Scorer(const Communicator& comm, const Model& model, const GridSnapshot& snapshot);

  /// All of a score but `best_kl`. Collective.
  /// @param edge_mass  the truth's mass that the edges of the grid's box disturb
  [[nodiscard]] Score score(const GridSnapshot& truth, double edge_mass, const Density& q) const;

  /// The divergence of the nearest density in q's family and frame; NaN if the fit fails.
  /// `score` is q's own. Collective.
  [[nodiscard]] double best_kl(const GridSnapshot& truth, const Density& q,
                               const Score& score) const;

  /// Fills in the total variation, the alpha-divergence and the Fisher-Rao distance of q's `score`.
  /// Collective.
  void add_distances(const GridSnapshot& truth, const Density& q, double alpha, Score& score) const;

  /// The truth's means of some statistics less q's, each density divided by its mass.
  /// Collective.
  [[nodiscard]] std::vector<double> eta_errors(const GridSnapshot& truth, const Density& q,
                                               const Score& score,
                                               const Statistics& statistics) const;

  /// Nodes of a quadrature rule, few enough for their statistics to stay in the cache.
  struct Batch {
    Matrix points;
    std::vector<double> weights;
    std::vector<std::size_t> places;  ///< In the rank's share; empty beyond the grid's box.
  };

 private:
  /// `best_kl` for a family that is not exponential.
  [[nodiscard]] double scored_kl(const GridSnapshot& truth, const Density& q,
                                 const Score& score) const;

  Communicator comm_;
  std::vector<Batch> fine_;
  std::vector<Batch> coarse_;
};

/// The root of e^T g^-1 e, where g is the covariance of q's statistics: about the root of twice the
/// divergence between two densities of the family whose means of the statistics differ by e.
[[nodiscard]] double fisher_norm(const Density& q, std::span<const double> eta_errors);

}  // namespace fisherflow
