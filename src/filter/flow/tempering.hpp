#pragma once

#include <memory>
#include <optional>

#include "filter/flow/cubature.hpp"
#include "fisherflow/projection/flow.hpp"

namespace fisherflow {

/// A law from which a prediction starts. Without nodes it is the model's initial law.
struct Anchor {
  double time = 0.0;
  Rule law{};
};

/// Starts `flow` at the anchor and takes it to time `t`, with as many remedies as that needs.
/// @throws NumericalError once they are used up.
[[nodiscard]] FlowState follow_from(Flow& flow, const Anchor& anchor, double t);

/// Whether data have moved much of the mass to where the prior had next to none.
/// @param log_likelihoods  of those data, on the posterior's nodes
[[nodiscard]] bool lies_in_tail(const Cubature& posterior,
                                const std::vector<double>& log_likelihoods, const Rule& prior,
                                const LogDensity& log_prior);

/// A posterior that was reached by tempering.
struct Tempered {
  std::shared_ptr<const Density> density;
  double log_evidence = 0.0;  ///< With the survival since the anchor.
  bool is_verified = false;
};

/// The posterior at time `t`, for data that lie too far out in the prior's tail for a member's own
/// tail to be trusted. With g = lambda(t) `log_likelihood`, the product p exp(g) solves the
/// equation whose drift is raised by a grad g, and whose killing rate is lowered by
/// dg/dt + L g + grad g . a grad g / 2. Projecting that while lambda rises from 0 to 1 keeps the
/// family where the posterior is.
///
/// @param guess     nodes of a rough posterior
/// @param is_exact  whether the family has followed the prior without error
/// @return nothing if the model has walls, or no projection gets through
[[nodiscard]] std::optional<Tempered> temper(const Problem& problem, const FamilyOptions& family,
                                             const Anchor& anchor, double t,
                                             const Expr& log_likelihood, const Rule& guess,
                                             bool is_exact);

}  // namespace fisherflow
