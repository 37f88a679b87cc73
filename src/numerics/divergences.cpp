#include "fisherflow/numerics/divergences.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {

double alpha_divergence_term(double p, double q, double alpha) {
  return alpha_divergence_term_of_logs(std::log(p), std::log(q), alpha);
}

// With s = (1 + alpha)/2 and l = log(q/p), the term is p (e^l - 1 - (e^(s l) - 1)/s) / (1 - s).
double alpha_divergence_term_of_logs(double log_p, double log_q, double alpha) {
  if (alpha > 0.0) return alpha_divergence_term_of_logs(log_q, log_p, -alpha);
  const double s = 0.5 * (1.0 + alpha);
  if (log_p == -INFINITY) return std::exp(log_q) / (1.0 - s);
  const double p = std::exp(log_p);
  const double l = log_q - log_p;
  if (log_q == -INFINITY) return s > 0.0 ? p / s : INFINITY;
  const double gain = l < 1.0 ? p * std::expm1(l) : std::exp(log_q) - p;
  const double blend = s == 0.0      ? p * l
                       : s * l < 1.0 ? p * std::expm1(s * l) / s
                                     : (std::exp(log_p + s * l) - p) / s;
  return (gain - blend) / (1.0 - s);
}

double fisher_rao_distance(double squared_roots, double mass_p, double mass_q) {
  const double root_p = std::sqrt(mass_p);
  const double root_q = std::sqrt(mass_q);
  const double chord = (squared_roots - (root_p - root_q) * (root_p - root_q)) / (root_p * root_q);
  return 4.0 * std::asin(0.5 * std::sqrt(std::clamp(chord, 0.0, 2.0)));
}

}  // namespace fisherflow
