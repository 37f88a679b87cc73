#pragma once

#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {

/// Projects the problem on each member, and estimates each one's error. The ranks share out the
/// members and their reference members, largest first. Collective.
///
/// @return the group /projection/MEMBER of each member, in the given order, on every rank. That of
///         a member that failed has the cause in its `status`.
/// @throws InputError, on every rank.
[[nodiscard]] std::vector<Record> project_members(const Communicator& comm, const Problem& problem,
                                                  std::span<const FamilyOptions> members,
                                                  const Progress& progress = ignore_progress);

/// One line with each cause of failure, after the members that share it. Empty if none failed.
[[nodiscard]] std::string describe_failures(std::span<const Projection> members);

}  // namespace fisherflow
