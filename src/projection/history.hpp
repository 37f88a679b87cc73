#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "fisherflow/core/record.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"
#include "projection/stage.hpp"

namespace fisherflow {

/// One run of a member, with an entry for each output time that it reached.
struct History {
  Resolution resolution;
  std::vector<Summary> summaries{};
  std::vector<Snapshot> snapshots{};  ///< Without a density at a point start.
  std::string failure{};
  std::size_t evaluations = 0;  ///< Of the rate, in this run and those given up before it.
  double seconds = 0.0;
};

[[nodiscard]] double horizon_of(const Problem& problem);

/// The group /projection/MEMBER.
[[nodiscard]] Record history_record(const Problem& problem, const FamilyOptions& family,
                                    const Chart& chart, const History& history);

}  // namespace fisherflow
