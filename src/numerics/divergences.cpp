#include "fisherflow/numerics/divergences.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {

// With s = (1 + alpha)/2 and l = log(q/p), the term is (q - p - p (e^(s l) - 1)/s) / (1 - s).
double alpha_divergence_term(double p, double q, double alpha) {
  if (alpha > 0.0) return alpha_divergence_term(q, p, -alpha);
  const double s = 0.5 * (1.0 + alpha);
  if (p == 0.0) return q / (1.0 - s);
  const double l = std::log(q) - std::log(p);
  return (q - p - p * (s == 0.0 ? l : std::expm1(s * l) / s)) / (1.0 - s);
}

double fisher_rao_distance(double squared_roots, double mass_p, double mass_q) {
  const double root_p = std::sqrt(mass_p);
  const double root_q = std::sqrt(mass_q);
  const double chord = (squared_roots - (root_p - root_q) * (root_p - root_q)) / (root_p * root_q);
  return 4.0 * std::asin(0.5 * std::sqrt(std::clamp(chord, 0.0, 2.0)));
}

}  // namespace fisherflow
