#pragma once

// Divergences between two densities p and q, point by point. Neither need have mass 1.
namespace fisherflow {

/// The integrand of the alpha-divergence. Unless -1 <= alpha <= 1, p and q must be positive:
///
///     2p / (1 + alpha) + 2q / (1 - alpha) - 4 p^((1-alpha)/2) q^((1+alpha)/2) / (1 - alpha^2).
///
/// Its limit at alpha = -1 is p log(p/q) - p + q, and at 1 the same with p and q exchanged. It
/// keeps its precision near those limits.
[[nodiscard]] double alpha_divergence_term(double p, double q, double alpha);

/// The same from the logarithms of p and q, either of which may underflow.
[[nodiscard]] double alpha_divergence_term_of_logs(double log_p, double log_q, double alpha);

/// The Fisher-Rao distance 2 acos(integral of sqrt(p q)) between p and q, each divided by its mass.
/// @param squared_roots  the integral of (sqrt p - sqrt q)^2, from which small distances follow
///                       without cancellation
[[nodiscard]] double fisher_rao_distance(double squared_roots, double mass_p, double mass_q);

}  // namespace fisherflow
