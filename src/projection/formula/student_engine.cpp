// The kind "student": Student's t itself on the whole space, or else a q-exponential family.
#include <fmt/format.h>

#include <cmath>

#include "family/formula/student.hpp"
#include "projection/engine.hpp"
#include "projection/formula/q_flow.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

constexpr double default_nu = 5.0;
constexpr std::size_t max_student_states = 6;

/// Whether the family is Student's t itself, with no bound to cut it.
bool is_whole_t(const Model& model, const FamilyOptions& family) {
  return family.statistics.empty() && std::ranges::all_of(model.domain, [](const Range& range) {
           return std::isinf(range.lower.at) && std::isinf(range.upper.at);
         });
}

double nu_of(const Model& model, const FamilyOptions& family) {
  if (family.degrees_of_freedom || !family.q) return family.degrees_of_freedom.value_or(default_nu);
  return student_nu(*family.q, model.dimension());
}

double q_of(const Model& model, const FamilyOptions& family) {
  return family.q.value_or(student_q(nu_of(model, family), model.dimension()));
}

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return family.statistics.empty() ? student_statistics(model.dimension()).size()
                                   : family.statistics.size();
}

void check(const Model& model, const FamilyOptions& family) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError(family.place + ": " + cause);
  };
  const bool whole = is_whole_t(model, family);
  const std::size_t most = whole ? max_student_states : max_projection_dimension;
  if (model.dimension() > most) {
    refuse(fmt::format("{} takes up to {} states, not {}",
                       whole ? "Student's t" : "a student family with statistics or bounds", most,
                       model.dimension()));
  }
  if (!(q_of(model, family) > 1.0)) refuse("q must be above 1, which gives heavy tails");
  if (whole && !(nu_of(model, family) > 0.0)) {
    refuse(fmt::format("the family cannot be normalised: with {} states, q must be below {:.6g}",
                       model.dimension(), student_q(0.0, model.dimension())));
  }
  const std::size_t given = family.theta.size() + family.eta.size();
  if (given != 0 && given != dimension(model, family)) {
    refuse(fmt::format("the start needs {} numbers, not {}", dimension(model, family), given));
  }
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  check(model, family);
  if (!is_whole_t(model, family)) return make_q_flow(problem, family, q_of(model, family));
  return make_student_flow(problem, family, nu_of(model, family));
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  Record record;
  make(problem, family)->annotate(record, {});
  return fmt::format("{} statistics, q = {:.6g}, in the {} metric",
                     dimension(problem.model, family), q_of(problem.model, family),
                     attribute<std::string>(record, "metric"));
}

Densities read(const Problem& problem, const FamilyOptions& family, const Record& record) {
  const Model& model = problem.model;
  if (!is_whole_t(model, family)) return read_q_densities(model, family, record);
  Densities densities(values_of(record, "psi").size());
  for (std::size_t k = 0; k < densities.size(); ++k) {
    StudentT law{attribute<double>(record, "nu"), at_output(record, "location", k),
                 Matrix(model.dimension(), model.dimension())};
    std::ranges::copy(at_output(record, "scale_factor", k), law.factor.values().begin());
    if (!std::isnan(law.location.front())) densities[k] = std::make_shared<StudentDensity>(law);
  }
  return densities;
}

}  // namespace

FlowEngine student_engine() { return {make, dimension, describe, read}; }

}  // namespace fisherflow
