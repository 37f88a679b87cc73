// Which problems the moment-matching filter takes, and at what cost.
#include <fmt/format.h>

#include "filter/moment/member/monomials.hpp"
#include "filter/moment/prediction/dynamics.hpp"
#include "filter/moment/prediction/motion.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

std::optional<std::string> moment_filter_obstacle(const FilterProblem& problem,
                                                  const FilterMethod& method) {
  const Model& model = problem.signal.model;
  const std::size_t d = model.dimension();
  const FamilyOptions& family = method.family;
  if (d > max_filter_dimension) return fmt::format("takes up to {} states", max_filter_dimension);
  if (family.kind != FamilyKind::tamed) return "takes only the tamed family";
  if (family.degree < 2 || family.degree % 2 != 0 ||
      family.degree > moment::highest_degree[d - 1]) {
    return fmt::format("takes even degrees up to {} with {} state{}", moment::highest_degree[d - 1],
                       d, d == 1 ? "" : "s");
  }
  if (!family.theta.empty() || !family.eta.empty()) return "starts only from the initial law";
  if (model.absorbs() || !model.killing.is_zero()) return "cannot follow absorption";
  for (std::size_t i = 0; i < d; ++i) {
    const Range& range = model.domain[i];
    // With more states no other projection can do better, so it goes on while the bounds are far.
    if (d <= max_projection_dimension &&
        (range.is_periodic() || range.lower.is_wall() || range.upper.is_wall())) {
      return "cannot follow walls or periodic states";
    }
    if (std::ranges::any_of(model.noise[i], moment::has_jump)) {
      return "cannot follow noise that jumps in space";
    }
  }
  try {
    const moment::Dynamics dynamics(problem.signal);
    if (moment::Motion(model, dynamics.chart).fields.size() > max_filter_dimension) {
      return fmt::format("takes up to {} Brownian motions when the noise depends on the state",
                         max_filter_dimension);
    }
  } catch (const InputError& error) {
    return fmt::format("has no chart: {}", error.what());
  }
  return std::nullopt;
}

double moment_step_tolerance(std::size_t degree) {
  return degree <= 4 ? 2e-3 : degree <= 8 ? 5e-4 : 1e-4;
}

double moment_substeps(const FilterProblem& problem) {
  constexpr double turn = 0.05;  // What the drift's fastest rate does in a substep.
  const moment::Dynamics dynamics(problem.signal);
  if (dynamics.is_linear) return 1.0;
  const Model& model = problem.signal.model;
  const std::size_t d = dynamics.states;
  const auto slope = [&](std::size_t i, std::size_t j) {
    return derivative(model.drift[i], Expr::variable(j));
  };
  Expr square;  // Of that rate, in a form that does not depend on the states' units.
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j)
      square = square + call(Function::abs, {slope(i, j) * slope(j, i)});
  }
  const Program program({square});
  double fastest = 0.0;
  for (const double side : {-1.0, 0.0, 1.0}) {
    std::vector<double> point = model.initial.moments.mean;
    for (std::size_t i = 0; i < d; ++i)
      point[i] += side * std::sqrt(model.initial.moments.covariance(i, i));
    const double rate = std::sqrt(program.at(model.start, point)[0]);
    if (std::isfinite(rate)) fastest = std::max(fastest, rate);
  }
  return std::max(1.0, problem.interval * fastest / turn);
}

}  // namespace fisherflow
