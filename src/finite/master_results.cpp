#include "finite/master_results.hpp"

#include <fmt/format.h>

#include <cmath>

#include "fisherflow/finite/chain.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {
namespace {

Record method_record(const MasterProblem& problem, std::string name, const MasterHistory& history) {
  const std::size_t spins = problem.spins.size();
  Problem names;
  names.model.state = problem.spins;
  for (const auto& expectation : problem.expectations)
    names.expectations.push_back({expectation.first, {}});
  std::vector<Summary> summaries;
  for (const std::vector<double>& moments : history.moments) {
    Summary summary{
        problem.times[summaries.size()], moments[spins * spins], {{}, Matrix(spins, spins)}};
    for (std::size_t i = 0; i < spins; ++i) summary.moments.mean.push_back(moments[i * spins + i]);
    for (std::size_t i = 0; i < spins; ++i) {
      for (std::size_t j = 0; j < spins; ++j) {
        summary.moments.covariance(i, j) = (i == j ? 1.0 : moments[i * spins + j]) -
                                           summary.moments.mean[i] * summary.moments.mean[j];
      }
    }
    std::size_t next = spins * spins + 1;
    for (const auto& expectation : problem.expectations) {
      double& sum = summary.expectations.emplace_back();
      for (const auto& [set, coefficient] : expectation.second)
        sum += coefficient * moments[next++];
    }
    summaries.push_back(summary);
  }
  Record record = summary_record(std::move(name), names, summaries);
  record.attributes = {
      {"status", history.failure.empty() ? "complete" : "failed: " + history.failure},
      {"compute_seconds", history.seconds}};
  return record;
}

}  // namespace

std::vector<Mask> observed_sets(const MasterProblem& problem) {
  std::vector<Mask> sets;
  for (std::size_t i = 0; i < problem.spins.size(); ++i) {
    for (std::size_t j = 0; j < problem.spins.size(); ++j) sets.push_back(1U << i | 1U << j);
  }
  sets.push_back(0);
  for (const auto& [name, polynomial] : problem.expectations) {
    for (const auto& [set, coefficient] : polynomial) sets.push_back(mask_of(set));
  }
  return sets;
}

std::vector<MasterScore> write_master_study(const MasterProblem& problem,
                                            const MasterHistory& truth,
                                            const std::vector<MasterHistory>& members,
                                            const std::vector<double>& laws, Sink& sink) {
  const Dimension time{"time", problem.times.size()};
  Record grid = method_record(problem, "grid", truth);
  grid.datasets.push_back({"error_estimate", {time}, truth.error_estimate});
  if (!laws.empty()) grid.datasets.push_back({"density", {time, {"point", problem.states}}, laws});
  sink.write("/", grid);

  std::vector<MasterScore> scores;
  std::vector<std::string> names;
  std::vector<std::int64_t> degrees;
  std::vector<std::int64_t> dimensions;
  for (std::size_t m = 0; m < members.size(); ++m) {
    const MasterHistory& member = members[m];
    degrees.push_back(std::ssize(problem.families[m].back()));
    Record record = method_record(
        problem, names.emplace_back(fmt::format("graphical_{}", degrees.back())), member);
    std::vector<std::string> products;
    for (const SpinSet& set : problem.families[m]) {
      if (mask_of(set) < problem.states) products.push_back(product_name(set, problem.spins));
    }
    dimensions.push_back(std::ssize(products));
    const Dimension reached{"time", member.moments.size()};
    const Dimension statistic{"statistic", products.size()};
    record.datasets.insert(record.datasets.end(), {{"statistic", {statistic}, products},
                                                   {"theta", {reached, statistic}, member.theta},
                                                   {"eta", {reached, statistic}, member.eta},
                                                   {"residual", {reached}, member.residual}});
    record.attributes.insert(
        record.attributes.end(),
        {{"kind", "graphical"}, {"degree", degrees.back()}, {"dimension", dimensions.back()}});
    sink.write("/projection", record);
    const auto last = [](const std::vector<double>& values) {
      return values.empty() ? NAN : values.back();
    };
    scores.push_back({names.back(), products.size(), last(member.kl), last(member.best_kl),
                      last(member.hellinger), last(member.residual), member.failure});
  }

  const Dimension member{"member", names.size()};
  Record study{"study",
               {},
               {{"member", {member}, names},
                {"time", {time}, problem.times},
                {"degree", {member}, degrees},
                {"dimension", {member}, dimensions}}};
  const auto table = [&](std::vector<double> MasterHistory::*column) {
    std::vector<double> values;
    for (const MasterHistory& one : members) {
      values.insert(values.end(), (one.*column).begin(), (one.*column).end());
      values.resize(values.size() + time.size - (one.*column).size(), NAN);
    }
    return values;
  };
  std::vector<double> floors;
  std::vector<std::int64_t> hidden;
  for (const double kl : table(&MasterHistory::kl)) {
    floors.push_back(truth.error_estimate[floors.size() % time.size] + Chain::step_error);
    hidden.push_back(kl < floors.back() ? 1 : 0);
  }
  for (const auto& [name, column] : {std::pair("kl", &MasterHistory::kl),
                                     {"best_kl", &MasterHistory::best_kl},
                                     {"hellinger", &MasterHistory::hellinger},
                                     {"residual", &MasterHistory::residual}}) {
    study.datasets.push_back({name, {member, time}, table(column)});
  }
  study.datasets.insert(study.datasets.end(),
                        {{"kl_floor", {member, time}, floors}, {"hidden", {member, time}, hidden}});
  sink.write("/", study);
  return scores;
}

}  // namespace fisherflow
