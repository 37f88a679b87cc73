#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {

/// Projects the problem on each member, and estimates each one's error. A member with a `tolerance`
/// gets the lowest degree that meets it. The ranks share out the work, largest first, and the
/// result does not depend on their number. Collective.
///
/// @return the group /projection/MEMBER of each member, in the given order, on every rank. That of
///         a member that failed has the cause in its `status`.
/// @throws InputError, on every rank.
[[nodiscard]] std::vector<Record> project_members(const Communicator& comm, const Problem& problem,
                                                  std::span<const FamilyOptions> members,
                                                  const Progress& progress = ignore_progress,
                                                  const Checkpoint& checkpoint = {});

/// The same members, with one of automatic degree for each family whose degree was not given.
[[nodiscard]] std::vector<FamilyOptions> with_automatic_degrees(
    std::span<const FamilyOptions> members, std::size_t states);

/// One line with each cause of failure, after the members that share it. Empty if none failed.
[[nodiscard]] std::string describe_failures(std::span<const Record> members);

/// A line for each degree that was chosen, and for each member's warning.
[[nodiscard]] std::string describe_remarks(std::span<const Record> members);

}  // namespace fisherflow
