// The choice between the projection filter's two predictors.
#include "filter/bounded/filter.hpp"
#include "filter/flow/filter.hpp"
#include "filter/kinds.hpp"
#include "filter/traits.hpp"
#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/filter/predictor.hpp"

namespace fisherflow {

PredictorKind chosen_predictor(const FilterProblem& problem, const FilterMethod& method) {
  // A fit and a stiff solve cost about as much as so many substeps, however long the gap is. With
  // more than two states they cost far more.
  constexpr double substeps_in_a_solve = 2000.0;
  if (method.predictor != PredictorKind::automatic) return method.predictor;
  if (matches_on_mesh(problem, method)) return PredictorKind::moments;
  if (moment_filter_obstacle(problem, method)) return PredictorKind::cvode;
  const bool is_long = problem.signal.model.dimension() <= max_projection_dimension &&
                       moment_substeps(problem) > substeps_in_a_solve;
  return is_long ? PredictorKind::cvode : PredictorKind::moments;
}

std::unique_ptr<Filter> make_projection_filter(const FilterProblem& problem,
                                               const FilterMethod& method) {
  if (reduces_to_kalman(problem, method)) {
    return make_kalman_filter(problem, {.kind = FilterKind::ekf});
  }
  if (matches_on_mesh(problem, method)) return make_bounded_filter(problem, method.family.degree);
  return chosen_predictor(problem, method) == PredictorKind::moments
             ? make_moment_filter(problem, method, {.tolerance = method.step_tolerance})
             : make_flow_filter(problem, method.family);
}

}  // namespace fisherflow
