#include "fisherflow/study/members.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/core/task_pool.hpp"
#include "study/sketch.hpp"

namespace fisherflow {
namespace {

using RecordTask = std::function<Record(std::size_t number)>;

/// One record for each of `families`, each made on one rank.
std::vector<Record> share_records(const Communicator& comm, const Model& model,
                                  std::span<const FamilyOptions> families, const RecordTask& task) {
  std::vector<double> costs;
  for (const FamilyOptions& family : families) {
    costs.push_back(static_cast<double>(family_dimension(model, family)));
  }
  std::vector<Record> records;
  for (const std::string& bytes :
       share_tasks(comm, costs, [&](std::size_t k) { return to_bytes(task(k)); })) {
    records.push_back(record_from_bytes(bytes));
  }
  return records;
}

}  // namespace

std::vector<Record> project_members(const Communicator& comm, const Problem& problem,
                                    std::span<const FamilyOptions> members,
                                    const Progress& progress) {
  std::vector<FamilyOptions> families(members.begin(), members.end());
  std::vector<std::size_t> references;
  for (const FamilyOptions& member : members) {
    const FamilyOptions reference = reference_member(member);
    references.push_back(std::ranges::find(families, reference) - families.begin());
    if (references.back() == families.size()) families.push_back(reference);
  }
  const std::vector<Record> records =
      share_records(comm, problem.model, families,
                    [&](std::size_t k) { return project(problem, families[k], progress); });
  return share_records(comm, problem.model, members, [&](std::size_t k) {
    Record member = records[k];
    add_error_estimate(problem, member, records[references[k]]);
    add_sketch(problem, member);
    return member;
  });
}

std::string describe_failures(std::span<const Projection> members) {
  std::vector<std::string> lines;
  for (auto first = members.begin(); first != members.end(); ++first) {
    const std::string& cause = first->failure;
    if (cause.empty() || std::ranges::find(members, cause, &Projection::failure) != first) continue;
    std::vector<std::string> names;
    for (const Projection& member : members) {
      if (member.failure == cause) names.push_back(member_name(member.family));
    }
    lines.push_back(fmt::format("{}: {}", fmt::join(names, ", "), cause));
  }
  return fmt::format("{}", fmt::join(lines, "; "));
}

}  // namespace fisherflow
