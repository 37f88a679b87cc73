// Chooses the engine of a family.
#include <fmt/format.h>

#include "fisherflow/projection/project.hpp"
#include "projection/engine.hpp"

namespace fisherflow {

FlowEngine engine_for(const Model& model, const FamilyOptions& family) {
  if (family.kind == FamilyKind::mixture) return mixture_engine();
  if (family.kind == FamilyKind::student) return student_engine();
  if (family.kind == FamilyKind::tamed && model.dimension() > max_projection_dimension) {
    return lattice_engine();
  }
  return tensor_engine();
}

std::unique_ptr<Flow> make_flow(const Problem& problem, const FamilyOptions& family) {
  const std::size_t given = family.theta.size() + family.eta.size();
  const std::size_t needed = family_dimension(problem.model, family);
  if (given > 0 && given != needed) {
    throw InputError(fmt::format("{}: the start of {} needs {} numbers, not {}", family.place,
                                 member_name(family), needed, given));
  }
  return engine_for(problem.model, family).make(problem, family);
}

std::size_t family_dimension(const Model& model, const FamilyOptions& family) {
  return engine_for(model, family).dimension(model, family);
}

std::string describe_projection(const Problem& problem, const FamilyOptions& family) {
  return fmt::format("{}: {}", member_name(family),
                     engine_for(problem.model, family).describe(problem, family));
}

}  // namespace fisherflow
