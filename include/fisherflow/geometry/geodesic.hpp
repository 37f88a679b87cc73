#pragma once

#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// Which curves count as straight.
struct Connection {
  double alpha = 0.0;  ///< -1 is the mixture connection, 0 Fisher-Rao's and 1 the exponential one.

  /// Whether they are instead the shortest in the L^p metric (E |score|^p)^(1/p).
  bool is_finsler = false;

  [[nodiscard]] static Connection lp(double p) { return {1.0 - 2.0 / p, p != 2.0}; }
  [[nodiscard]] double p() const { return 2.0 / (1.0 - alpha); }
};

/// A start, and either the end at time 1 or the velocity at time 0.
struct Ends {
  std::vector<double> from;
  std::vector<double> to{};
  std::vector<double> velocity{};
};

struct Geodesic {
  Matrix path;  ///< A row for each time that was reached.
  double distance = 0.0;

  /// The last change of the path under refinement; zero where it is integrated to 1e-11.
  double error_estimate = 0.0;

  std::string failure{};  ///< Why the last time was not reached.
};

enum class Masses { probabilities, measures };

/// The geodesic among all laws, or all positive measures, on a finite space. For densities, give
/// the masses at the nodes of a quadrature rule. `times` increase from 0 to 1.
///
/// The distance is the length in the L^p metric if -1 <= alpha < 1, and else in Fisher-Rao's.
/// Masses may be zero only in the former case, and only where the velocity is.
/// @throws NumericalError if the ends cannot be joined.
[[nodiscard]] Geodesic geodesic(const Ends& ends, Connection connection, Masses masses,
                                std::span<const double> times);

/// The same between two ends under an alpha-connection, from the logarithms of their masses. Masses
/// that underflow still count.
[[nodiscard]] Geodesic alpha_geodesic_of_logs(std::span<const double> from,
                                              std::span<const double> to, double alpha,
                                              Masses masses, std::span<const double> times);

/// 2 acos(sum sqrt(p q)) between laws, in a form that is accurate for near ones.
[[nodiscard]] double fisher_rao_distance(std::span<const double> p, std::span<const double> q);

/// D_alpha(p | q) between positive measures. For laws it is D(p || q) at -1, and D(q || p) at 1.
[[nodiscard]] double alpha_divergence(std::span<const double> p, std::span<const double> q,
                                      double alpha);

}  // namespace fisherflow
