#include "filter/traits.hpp"

#include <algorithm>

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/expr_matrix.hpp"

namespace fisherflow {
namespace {

bool are_affine(const std::vector<Expr>& formulas, std::size_t states) {
  return std::ranges::all_of(formulas, [&](const Expr& f) { return is_affine(f, states); });
}

bool is_free_of_state(const ExprMatrix& matrix) {
  return std::ranges::none_of(matrix, [](const std::vector<Expr>& row) {
    return std::ranges::any_of(row, &Expr::depends_on_variables);
  });
}

}  // namespace

bool is_linear(const Model& model) {
  return are_affine(model.drift, model.dimension()) && is_free_of_state(model.diffusion);
}

bool keeps_gaussians(const Model& model) {
  const auto is_open = [](const Range& range) {
    return range.lower.boundary == Boundary::open && range.upper.boundary == Boundary::open;
  };
  return std::ranges::all_of(model.domain, is_open) && model.killing.is_zero() && is_linear(model);
}

bool stays_gaussian(const FilterProblem& problem) {
  const Model& model = problem.signal.model;
  const ObservationModel& observation = problem.observation;
  const auto is_normal = [](const ChannelLaw& law) { return law.kind == ChannelLaw::Kind::normal; };
  return keeps_gaussians(model) && model.initial.kind != InitialLaw::Kind::density &&
         !observation.sensor.empty() && observation.terms.empty() &&
         std::ranges::all_of(observation.distributions, is_normal) &&
         are_affine(observation.sensor, model.dimension()) &&
         is_free_of_state(observation.covariance) &&
         std::ranges::all_of(observation.period, [](double period) { return period == 0.0; });
}

bool reduces_to_kalman(const FilterProblem& problem, const FilterMethod& method) {
  const FamilyOptions& family = method.family;
  return method.kind == FilterKind::projection && method.predictor == PredictorKind::automatic &&
         family.kind == FamilyKind::tamed && family.theta.empty() && family.eta.empty() &&
         stays_gaussian(problem);
}

bool has_jumps(const FilterProblem& problem) {
  const Model& model = problem.signal.model;
  const ObservationModel& observation = problem.observation;
  std::vector<Expr> formulas = entries_of({{model.drift}, model.diffusion});
  formulas.push_back(likelihood_formula(observation, observation.all_channels()).varying);
  return std::ranges::any_of(formulas,
                             [&](const Expr& f) { return jumps_in_space(f, model.dimension()); });
}

bool has_noiseless_state(const Model& model) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (model.diffusion[i][i].is_zero()) return true;
  }
  return false;
}

std::vector<bool> stirred_states(const std::vector<Expr>& drift, const ExprMatrix& diffusion) {
  const std::size_t states = drift.size();
  std::vector<bool> stirred(states);
  for (std::size_t round = 0; round < states; ++round) {
    for (std::size_t i = 0; i < states; ++i) {
      if (!diffusion[i][i].is_zero()) stirred[i] = true;
      for (std::size_t j = 0; j < states; ++j) {
        if (stirred[j] && drift[i].depends_on(j)) stirred[i] = true;
      }
    }
  }
  return stirred;
}

}  // namespace fisherflow
