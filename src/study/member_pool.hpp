#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/study/members.hpp"

namespace fisherflow {

/// Projects each member once, on one rank, and gives its record to all. Calls are collective.
class MemberPool {
 public:
  /// @param asked  the user's members. Any other that cannot be used on the model merely fails.
  MemberPool(const Communicator& comm, const Problem& problem, std::span<const FamilyOptions> asked,
             const Progress& progress, Checkpoint checkpoint);

  [[nodiscard]] const Problem& problem() const { return problem_; }

  /// Projects those that are new, side by side.
  void prepare(std::span<const FamilyOptions> members);

  /// The first of `members`. If it is new, ranks that would be idle take the next ones.
  /// Null if it cannot be used on the model.
  [[nodiscard]] const Record* first_of(std::span<const FamilyOptions> members);

  /// The record of a member that is prepared. Not collective.
  [[nodiscard]] const Record* find(const FamilyOptions& member) const;

 private:
  /// The place among `asked` of the member's family.
  [[nodiscard]] std::optional<std::size_t> origin(const FamilyOptions& member) const;
  [[nodiscard]] std::string key(const FamilyOptions& member) const;

  Communicator comm_;
  const Problem& problem_;
  std::span<const FamilyOptions> asked_;
  const Progress& progress_;
  Checkpoint checkpoint_;
  std::map<std::string, std::optional<Record>> records_;
};

/// What a record's `status` gives as the cause; empty if it is complete.
[[nodiscard]] std::string failure_of(const Record& member);

/// A copy of `member` with the dataset `error_estimate`: the L1 distance to `reference`, which may
/// be null. Where that is unknown, the member's own `error_bound` stands in if it has one.
[[nodiscard]] Record with_error_estimate(const Problem& problem, Record member,
                                         const Record* reference);

}  // namespace fisherflow
