#pragma once

#include <string>
#include <vector>

#include "fisherflow/projection/flow.hpp"

namespace fisherflow {

/// One run of a member, with an entry for each output time that it reached.
struct History {
  std::vector<Summary> summaries;
  std::vector<FlowState> states;
  std::string failure;
};

/// The part of the group /projection/MEMBER that every kind of family has.
[[nodiscard]] Record history_record(const Problem& problem, const FamilyOptions& family,
                                    const History& history);

}  // namespace fisherflow
