#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

#include "fisherflow/study/study.hpp"

namespace fisherflow {
namespace {

/// Makes datasets whose first dimensions are the member and the time.
class Tabulator {
 public:
  Tabulator(const Problem& problem, const Study& study)
      : member{"member", study.members.size()}, time{"time", problem.times.size()}, study_(study) {}

  /// `of(member, t)` gives each entry.
  template <class Of>
  [[nodiscard]] Dataset table(std::string name, Of of) const {
    std::vector<std::invoke_result_t<Of, const StudyMember&, std::size_t>> values;
    for (const StudyMember& one : study_.members) {
      for (std::size_t t = 0; t < time.size; ++t) values.push_back(of(one, t));
    }
    return {std::move(name), {member, time}, values};
  }

  [[nodiscard]] Dataset scores(std::string name, double Score::*field) const {
    return table(std::move(name),
                 [&](const StudyMember& one, std::size_t t) { return one.scores[t].*field; });
  }

  /// The projection's value less the truth's, of the entries that `of(summary, i)` gives.
  [[nodiscard]] Dataset errors(std::string name, std::vector<Dimension> dimensions,
                               const std::function<double(const Summary&, std::size_t)>& of) const {
    std::size_t entries = 1;
    for (const Dimension& dimension : dimensions) entries *= dimension.size;
    const std::vector<Summary> truths = study_.truths();
    std::vector<double> values;
    for (const StudyMember& one : study_.members) {
      const std::vector<Summary>& found = one.projection.summaries;
      const std::size_t reached = std::min(found.size(), truths.size());
      for (std::size_t t = 0; t < reached; ++t) {
        for (std::size_t i = 0; i < entries; ++i) {
          values.push_back(of(found[t], i) - of(truths[t], i));
        }
      }
      values.insert(values.end(), (time.size - reached) * entries, Score::unknown);
    }
    dimensions.insert(dimensions.begin(), {member, time});
    return {std::move(name), std::move(dimensions), values};
  }

  template <class Of>
  [[nodiscard]] Dataset by_member(std::string name, Of of) const {
    std::vector<std::invoke_result_t<Of, const StudyMember&>> values;
    for (const StudyMember& one : study_.members) values.push_back(of(one));
    return {std::move(name), {member}, values};
  }

  Dimension member;
  Dimension time;

 private:
  const Study& study_;
};

void add_reference_errors(Record& record, const Tabulator& make, const Study& study) {
  if (study.paths) {
    record.datasets.push_back(make.scores("moment_error", &Score::moment_error));
    record.datasets.push_back(make.scores("moment_noise", &Score::moment_noise));
    return;
  }
  record.attributes.push_back({"grid_tolerance", study.options.grid.tolerance});
  for (const StudyError error : study.options.errors) {
    const auto [name, field] = field_of(error);
    record.datasets.push_back(make.scores(name, field));
    if (error == StudyError::alpha) record.attributes.push_back({"alpha", study.options.alpha});
  }
}

}  // namespace

std::pair<std::string, double Score::*> field_of(StudyError error) {
  constexpr std::array fields{std::pair{"total_variation", &Score::total_variation},
                              std::pair{"alpha_divergence", &Score::alpha_divergence},
                              std::pair{"hyvarinen", &Score::hyvarinen},
                              std::pair{"fisher_rao", &Score::fisher_rao},
                              std::pair{"eta_error", &Score::eta_error}};
  return fields.at(static_cast<std::size_t>(error));
}

Record study_record(const Problem& problem, const Study& study) {
  const Tabulator make(problem, study);
  const Dimension state{"state", problem.model.dimension()};
  const Dimension state_2{"state_2", state.size};
  const std::string failure = study.failure();
  Record record{.name = "study",
                .attributes = {{"status", failure.empty() ? "complete" : "failed: " + failure},
                               {"compute_seconds", study.compute_seconds},
                               {"reference", study.grid ? "grid" : "sample"}}};
  using M = const StudyMember&;
  record.datasets = {
      make.by_member("member", [](M m) { return m.record.name; }),
      make.by_member("kind", [](M m) { return std::string(kind_name(m.projection.family.kind)); }),
      {"time", {make.time}, problem.times},
      {"state", {state}, problem.model.state},
      {"state_2", {state_2}, problem.model.state},
      make.by_member("degree", [](M m) -> std::int64_t { return m.projection.family.degree; }),
      make.by_member("dimension", [](M m) -> std::int64_t { return m.projection.dimension; }),
      make.by_member("cost", [](M m) { return m.projection.compute_seconds; }),
      make.scores("kl", &Score::kl),
      make.scores("best_kl", &Score::best_kl),
      make.scores("hellinger", &Score::hellinger),
      make.scores("kl_floor", &Score::kl_floor),
      make.scores("outside_mass", &Score::outside_mass),
      make.table("hidden",
                 [](const StudyMember& one, std::size_t t) -> std::int64_t {
                   return one.scores[t].is_hidden() ? 1 : 0;
                 }),
      make.table("residual",
                 [](const StudyMember& one, std::size_t t) {
                   const std::vector<double>& residuals = one.projection.residuals;
                   return t < residuals.size() ? residuals[t] : Score::unknown;
                 }),
      make.errors("mass_error", {}, [](const Summary& s, std::size_t) { return s.mass; }),
      make.errors("mean_error", {state},
                  [](const Summary& s, std::size_t i) { return s.moments.mean[i]; }),
      make.errors("covariance_error", {state, state_2}, [](const Summary& s, std::size_t i) {
        return s.moments.covariance.values()[i];
      })};
  add_reference_errors(record, make, study);
  if (problem.expectations.empty()) return record;

  std::vector<std::string> names;
  for (const Expectation& expectation : problem.expectations) names.push_back(expectation.name);
  const Dimension expectation{"expectation", names.size()};
  record.datasets.push_back({"expectation", {expectation}, names});
  record.datasets.push_back(
      make.errors("expectation_error", {expectation},
                  [](const Summary& s, std::size_t i) { return s.expectations[i]; }));
  return record;
}

}  // namespace fisherflow
