#pragma once

#include <memory>

#include "projection/engine.hpp"

// The flows of q-exponential families.
namespace fisherflow {

/// Student's t on the whole space.
[[nodiscard]] std::unique_ptr<Flow> make_student_flow(const Problem& problem,
                                                      const FamilyOptions& family, double nu);

/// In one or two states. Without statistics, those of Student's t are used.
/// @throws InputError if the statistics are dependent, or no member can be normalised.
[[nodiscard]] std::unique_ptr<Flow> make_q_flow(const Problem& problem, const FamilyOptions& family,
                                                double q);

[[nodiscard]] Densities read_q_densities(const Model& model, const FamilyOptions& family,
                                         const Record& record);

/// Adds the attributes `q`, `nu` and `metric`, unless the case gave them.
void annotate_q_family(Record& record, const Model& model, double q, FamilyMetric metric);

}  // namespace fisherflow
