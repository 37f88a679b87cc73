#include "fisherflow/study/members.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/core/task_pool.hpp"
#include "projection/records.hpp"
#include "study/degree_search.hpp"
#include "study/sketch.hpp"

namespace fisherflow {
namespace {

/// The member whose distance from this one estimates its error, if there is one. On a lattice it
/// has two degrees more, or at the highest degree two fewer.
std::optional<FamilyOptions> reference_for(const FamilyOptions& member, std::size_t states) {
  if (states <= max_projection_dimension) return reference_member(member);
  if (max_degree(states) == 2) return std::nullopt;
  if (member.kind != FamilyKind::tamed) return FamilyOptions{.degree = states <= 4 ? 6U : 4U};
  return with_degree(member,
                     member.degree < max_degree(states) ? member.degree + 2 : member.degree - 2);
}

}  // namespace

std::vector<Record> project_members(const Communicator& comm, const Problem& problem,
                                    std::span<const FamilyOptions> members,
                                    const Progress& progress, const Checkpoint& checkpoint) {
  const std::size_t states = problem.model.dimension();
  MemberPool pool(comm, problem, members, progress, checkpoint.within("members"));
  std::vector<FamilyOptions> wanted;
  std::vector<double> costs;
  for (const FamilyOptions& member : members) {
    costs.push_back(static_cast<double>(family_dimension(problem.model, member)));
    if (member.tolerance) continue;
    // A refusal should not wait for the other members.
    comm.agree([&] { static_cast<void>(describe_projection(problem, member)); });
    wanted.push_back(member);
    if (const auto reference = reference_for(member, states)) wanted.push_back(*reference);
  }
  pool.prepare(wanted);

  std::vector<Record> records(members.size());
  for (std::size_t k = 0; k < members.size(); ++k) {
    if (!members[k].tolerance) continue;
    Record chosen = search_degree(pool, members[k]);
    if (std::ranges::find(members, chosen.name, member_name) != members.end()) {
      chosen.name = member_name(members[k]);
    }
    records[k] = std::move(chosen);
  }
  const auto finish = [&](std::size_t k) {
    Record record = records[k];
    if (!members[k].tolerance) {
      const std::optional<FamilyOptions> reference = reference_for(members[k], states);
      record = with_error_estimate(problem, *pool.find(members[k]),
                                   reference ? pool.find(*reference) : nullptr);
    }
    if (states <= max_projection_dimension) add_sketch(problem, record);
    return to_bytes(record);
  };
  std::ranges::transform(share_tasks(comm, costs, finish), records.begin(), record_from_bytes);
  return records;
}

std::vector<FamilyOptions> with_automatic_degrees(std::span<const FamilyOptions> members,
                                                  std::size_t states) {
  std::vector<FamilyOptions> result;
  for (FamilyOptions member : members) {
    if (member.has_default_degree) {
      member.degree = admissible_degrees(member, states).back();
      member.tolerance = 0.0;
    }
    if (std::ranges::find(result, member) == result.end()) result.push_back(member);
  }
  return result;
}

std::string describe_failures(std::span<const Record> members) {
  std::vector<std::string> lines;
  for (auto first = members.begin(); first != members.end(); ++first) {
    const std::string cause = failure_of(*first);
    if (cause.empty() || std::ranges::find(members, cause, failure_of) != first) continue;
    std::vector<std::string> names;
    for (const Record& member : members) {
      if (failure_of(member) == cause) names.push_back(member.name);
    }
    lines.push_back(fmt::format("{}: {}", fmt::join(names, ", "), cause));
  }
  return fmt::format("{}", fmt::join(lines, "; "));
}

std::string describe_remarks(std::span<const Record> members) {
  std::string text;
  for (const Record& member : members) {
    if (find_named(member.datasets, "tried_degree") != nullptr) {
      text += fmt::format("{}: chosen from the degrees {} for an L1 error of {:g}\n", member.name,
                          fmt::join(values_of<std::int64_t>(member, "tried_degree"), ", "),
                          attribute<double>(member, "tolerance"));
    }
    if (find_named(member.attributes, "warning") != nullptr) {
      text += fmt::format("{}: {}\n", member.name, attribute<std::string>(member, "warning"));
    }
  }
  return text;
}

}  // namespace fisherflow
