#include "fisherflow/model/problem.hpp"

namespace fisherflow {

std::vector<std::string> absorbing_side_names(const Model& model) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Range& range = model.domain[i];
    if (range.lower.boundary == Boundary::absorbing) names.push_back(model.state[i] + "_lower");
    if (range.upper.boundary == Boundary::absorbing) names.push_back(model.state[i] + "_upper");
  }
  return names;
}

Record summary_record(std::string name, const Problem& problem,
                      std::span<const Summary> summaries) {
  const Dimension time{"time", summaries.size()};
  const Dimension state{"state", problem.model.dimension()};
  const Dimension state_2{"state_2", state.size};
  std::vector<double> times;
  std::vector<double> mass;
  std::vector<double> mean;
  std::vector<double> covariance;
  for (const Summary& summary : summaries) {
    times.push_back(summary.time);
    mass.push_back(summary.mass);
    mean.insert(mean.end(), summary.moments.mean.begin(), summary.moments.mean.end());
    const auto entries = summary.moments.covariance.values();
    covariance.insert(covariance.end(), entries.begin(), entries.end());
  }
  Record record{.name = std::move(name),
                .datasets = {{"time", {time}, times},
                             {"state", {state}, problem.model.state},
                             {"state_2", {state_2}, problem.model.state},
                             {"mass", {time}, mass},
                             {"mean", {time, state}, mean},
                             {"covariance", {time, state, state_2}, covariance}}};
  if (problem.expectations.empty()) return record;

  Record expectations{.name = "expectations"};
  for (std::size_t k = 0; k < problem.expectations.size(); ++k) {
    std::vector<double> values;
    for (const Summary& summary : summaries) values.push_back(summary.expectations[k]);
    expectations.datasets.push_back({problem.expectations[k].name, {time}, values});
  }
  record.groups.push_back(std::move(expectations));
  return record;
}

}  // namespace fisherflow
