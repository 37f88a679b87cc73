#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/io/study_case.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

/// Where a study in three states starts, unless told otherwise. It tightens the grid if it must.
constexpr double first_tolerance_in_three_states = 1e-3;

void read_errors(const Section& section, const Names& names, StudyOptions& options) {
  if (const Value* errors = section.find("errors")) {
    for (const Value& item : errors->one_or_many()) {
      const auto error = static_cast<StudyError>(
          item.choice({study_error_names.begin(), study_error_names.end()}));
      if (std::ranges::count(options.errors, error) == 0) options.errors.push_back(error);
    }
    if (!options.errors.empty() && (options.reference == StudyReference::sample ||
                                    names.states().size() > max_grid_dimension)) {
      errors->reject("these errors need the true density, and so a grid as the reference");
    }
  }
  const Value alpha = section.get("alpha");
  options.alpha = names.finite_number(alpha);
  if (std::abs(options.alpha) >= 1.0) alpha.reject_for("a number strictly between -1 and 1");
  if (section.find("alpha") != nullptr &&
      std::ranges::count(options.errors, StudyError::alpha) == 0) {
    alpha.reject(R"(this needs "alpha" among study.errors)");
  }
}

}  // namespace

std::vector<KeyTable> study_keys() {
  // clang-format off
  return {
  {"study", "For study.", {
    {"reference", "text", "", "what stands for the truth: grid or sample; if unset, the grid unless none fits"},
    {"errors", "list of texts", "", "more errors to measure: total_variation, alpha, hyvarinen, fisher_rao, moments"},
    {"alpha", "number", "0.5", "of the alpha-divergence; between -1 and 1"}}},
  };
  // clang-format on
}

StudyOptions read_study_options(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::of(source.root, "study");
  const std::size_t states = source.names.states().size();
  StudyOptions options{input.grid, input.sample};
  if (const Value* reference = section.find("reference")) {
    options.reference = static_cast<StudyReference>(reference->choice({"grid", "sample"}));
    if (options.reference == StudyReference::grid && states > max_grid_dimension) {
      reference->reject(
          fmt::format("a grid has at most {} states, not {}", max_grid_dimension, states));
    }
  }
  read_errors(section, source.names, options);
  if (states == 3 && Section::of(source.root, "grid").find("tolerance") == nullptr) {
    options.grid.tolerance = first_tolerance_in_three_states;
  }
  return options;
}

}  // namespace fisherflow
