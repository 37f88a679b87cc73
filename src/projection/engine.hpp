#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "fisherflow/projection/flow.hpp"

namespace fisherflow {

using Densities = std::vector<std::shared_ptr<const Density>>;

/// All that `make_flow`, `project` and `Projection` need to know of some kinds of family.
struct FlowEngine {
  /// @throws InputError
  std::unique_ptr<Flow> (*make)(const Problem&, const FamilyOptions&);

  /// The length of theta and of eta. Never throws.
  std::size_t (*dimension)(const Model&, const FamilyOptions&);

  /// One line on statistics, nodes and memory, without the member's name. Quick.
  /// @throws InputError as `make` would.
  std::string (*describe)(const Problem&, const FamilyOptions&);

  /// The density at each time of a record; null where theta is NaN.
  Densities (*read)(const Problem&, const FamilyOptions&, const Record&);
};

[[nodiscard]] FlowEngine tensor_engine();   ///< Exponential families in one or two states.
[[nodiscard]] FlowEngine lattice_engine();  ///< The tamed family in three or more.
[[nodiscard]] FlowEngine mixture_engine();
[[nodiscard]] FlowEngine student_engine();

[[nodiscard]] FlowEngine engine_for(const Model& model, const FamilyOptions& family);

/// Adds to a member's record the drift of the SDE whose law is the projected density.
void add_designed_drift(Record& record, const Problem& problem, std::span<const FlowState> states);

}  // namespace fisherflow
