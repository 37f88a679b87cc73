#include "study/member_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

std::vector<double>& errors_of(Record& member) {
  return std::get<std::vector<double>>(
      std::ranges::find(member.datasets, "error_estimate", &Dataset::name)->values);
}

/// The distance from a poorer tamed member is that one's error. Errors fall about as the residuals
/// that have caused them, but no more than a fourfold fall is believed.
void extrapolate(Record& member, const Record& poorer) {
  constexpr double least_share = 0.25;
  const std::vector<double>& own = values_of(member, "residual");
  const std::vector<double>& other = values_of(poorer, "residual");
  double own_sum = 0.0;
  double other_sum = 0.0;
  for (std::size_t k = 0; k < std::min(own.size(), other.size()); ++k) {
    if (!(own[k] + other[k] > 0.0)) continue;
    own_sum += own[k];
    other_sum += other[k];
    errors_of(member)[k] *= std::clamp(own_sum / other_sum, least_share, 1.0);
  }
}

bool is_poorer(const Record& reference, const Record& member) {
  const auto is_tamed = [](const Record& r) {
    return attribute<std::string>(r, "kind") == "tamed";
  };
  return is_tamed(reference) && is_tamed(member) &&
         attribute<std::int64_t>(reference, "degree") < attribute<std::int64_t>(member, "degree");
}

}  // namespace

MemberPool::MemberPool(const Communicator& comm, const Problem& problem,
                       std::span<const FamilyOptions> asked, const Progress& progress,
                       Checkpoint checkpoint)
    : comm_(comm),
      problem_(problem),
      asked_(asked),
      progress_(progress),
      checkpoint_(std::move(checkpoint)) {}

std::optional<std::size_t> MemberPool::origin(const FamilyOptions& member) const {
  for (std::size_t k = 0; k < asked_.size(); ++k) {
    if (member.degree <= asked_[k].degree && with_degree(asked_[k], member.degree) == member) {
      return k;
    }
  }
  return std::nullopt;
}

std::string MemberPool::key(const FamilyOptions& member) const {
  const std::optional<std::size_t> place = origin(member);
  return fmt::format("{} {} {}", member_name(member), place ? std::to_string(*place) : "reference",
                     member.penalty.value_or(-1.0));
}

void MemberPool::prepare(std::span<const FamilyOptions> members) {
  std::vector<FamilyOptions> fresh;
  std::vector<double> costs;
  for (const FamilyOptions& member : members) {
    if (!records_.try_emplace(key(member)).second) continue;
    fresh.push_back(member);
    costs.push_back(static_cast<double>(family_dimension(problem_.model, member)));
  }
  const auto task = [&](std::size_t k) {
    try {
      return to_bytes(project(problem_, fresh[k], progress_));
    } catch (const InputError&) {
      // A search may not even need this degree, so it reports bad input itself.
      if (std::ranges::find(asked_, fresh[k]) != asked_.end()) throw;
      return std::string();
    }
  };
  const std::vector<std::string> results =
      share_tasks(comm_, costs, task, checkpoint_, [&](std::size_t k) { return key(fresh[k]); });
  for (std::size_t k = 0; k < fresh.size(); ++k) {
    if (!results[k].empty()) records_[key(fresh[k])] = record_from_bytes(results[k]);
  }
}

const Record* MemberPool::first_of(std::span<const FamilyOptions> members) {
  // Each degree costs several times the last, so a long guess ahead would lose more than it gains.
  constexpr int most_at_once = 2;
  const auto count = static_cast<std::size_t>(std::min(comm_.size(), most_at_once));
  if (!records_.contains(key(members.front()))) {
    prepare(members.first(std::min(count, members.size())));
  }
  return find(members.front());
}

const Record* MemberPool::find(const FamilyOptions& member) const {
  const std::optional<Record>& record = records_.at(key(member));
  return record ? &*record : nullptr;
}

std::string failure_of(const Record& member) {
  constexpr std::string_view failed = "failed: ";
  const auto status = attribute<std::string>(member, "status");
  return status.starts_with(failed) ? status.substr(failed.size()) : "";
}

Record with_error_estimate(const Problem& problem, Record member, const Record* reference) {
  if (reference != nullptr) {
    add_error_estimate(problem, member, *reference);
    if (is_poorer(*reference, member)) extrapolate(member, *reference);
    member.attributes.push_back({"error_reference", reference->name});
  } else {
    const std::size_t count = values_of(member, "time").size();
    member.datasets.push_back(
        {"error_estimate", {{"time", count}}, std::vector<double>(count, NAN)});
  }
  std::vector<double>& errors = errors_of(member);
  const bool has_bound = find_named(member.datasets, "error_bound") != nullptr;
  const bool has_walls = find_named(member.datasets, "wall_mass") != nullptr;
  for (std::size_t k = 0; k < errors.size(); ++k) {
    if (has_bound && std::isnan(errors[k])) errors[k] = values_of(member, "error_bound")[k];
    // Mass beyond a wall is in the wrong place, and missing from the right one.
    if (has_walls) errors[k] += 2.0 * values_of(member, "wall_mass")[k];
  }
  return member;
}

}  // namespace fisherflow
