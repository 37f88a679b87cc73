#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/io/ensemble_case.hpp"
#include "fisherflow/io/estimation_case.hpp"
#include "io/tables/free_parameters.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_levels = 20;

double read_interval(const Section& section, const Case& input) {
  const Value value = section.get("interval");
  const double interval = input.source->names.positive_number(value);
  const double horizon = input.times.back() - input.times.front();
  if (std::isinf(horizon))
    Section::of(input.source->root, "time").get("end").reject_for("a finite time");
  const double data = horizon / interval;
  if (data < 1.0 - 1e-10 || data > max_data_per_path) {
    value.reject_for(fmt::format("an interval that gives 1 to {} data in the horizon of {:g}",
                                 max_data_per_path, horizon));
  }
  return interval;
}

std::vector<double> read_levels(const Value& list, const Names& names) {
  std::vector<double> levels;
  for (const Value& item : list.one_or_many()) {
    const double level = names.finite_number(item);
    const double previous = levels.empty() ? 0.0 : levels.back();
    if (level <= previous || level >= 1.0) {
      item.reject_for(fmt::format("a probability above {} and below 1", previous));
    }
    levels.push_back(level);
  }
  if (levels.empty() || levels.size() > max_levels) {
    list.reject_for(fmt::format("1 to {} probabilities", max_levels));
  }
  return levels;
}

FilterMethod choose_method(const Section& section, std::span<const FilterMethod> methods) {
  // A particle filter's likelihood jumps as the parameters change, so it has no derivatives.
  std::vector<FilterMethod> smooth;
  std::vector<std::string> names;
  for (const FilterMethod& method : methods) {
    if (method.kind == FilterKind::particle) continue;
    smooth.push_back(method);
    names.push_back(method_name(method));
  }
  if (smooth.empty()) {
    section.table().reject(
        "a particle filter's likelihood is too rough to maximise; add another method to [filter]");
  }
  if (const Value* named = section.find("method")) return smooth[named->choice(names)];
  return *std::ranges::max_element(smooth, {}, [](const FilterMethod& method) {
    return method.kind == FilterKind::projection ? method.family.degree : 0;
  });
}

}  // namespace

std::vector<KeyTable> ensemble_keys() {
  // clang-format off
  return {
  {"ensemble", "For ensemble. Every method of [filter] sees the same paths.", {
    {"interval", "number", "", "the time between observations"},
    {"paths", "count", "1000", "how many paths to simulate"},
    {"first_path", "count", "0", "the number of the first; with paths = 1, reruns that path alone and writes its track"},
    {"seed", "count", "1", "with a path's number, fixes its state and its data"},
    {"step", "number", "", "the simulation's longest step; if unset, steps shrink until halving them changes little"},
    {"levels", "list of numbers", "[0.5, 0.9, 0.99]", "of the posterior's central intervals, whose coverage is counted"},
    {"lost_distance", "number", "0.3", "the Hellinger distance from the reference at which a path counts as lost"},
    {"truth", "table", "", "values of parameters for the simulation alone, as in { sigma = 0.5 }"}}},
  {"estimation", "For filter: fits parameters by maximum likelihood, then filters with them.", {
    {"parameters", "list of names", "", "those to fit; [parameters] holds their starting values"},
    {"bounds", "table", "", "[lower, upper] for any of them, as in { sigma = [0, inf] }"},
    {"method", "text", "", "the filter whose likelihood counts, as in tamed_8; by default the largest member, or else the first of [filter]"}}},
  };
  // clang-format on
}

EnsembleCase read_ensemble_case(const Case& input) {
  const Names& names = input.source->names;
  const Section section = Section::of(input.source->root, "ensemble");
  EnsembleCase ensemble{
      .options = {.paths = names.count(section.get("paths"), 1, max_paths),
                  .first_path = names.count(section.get("first_path"), 0, max_paths),
                  .seed =
                      names.count(section.get("seed"), 0, std::numeric_limits<std::int64_t>::max()),
                  .interval = read_interval(section, input),
                  .levels = read_levels(section.get("levels"), names),
                  .lost_distance = names.positive_number(section.get("lost_distance"))},
      .true_parameters = input.parameters};
  if (const Value* step = section.find("step"))
    ensemble.options.step = names.positive_number(*step);
  if (const Value* truth = section.find("truth")) {
    for (const Value& entry : truth->entries()) {
      ensemble.true_parameters[free_parameter_index(names, entry.name, entry)] =
          names.finite_number(entry);
    }
  }
  return ensemble;
}

EstimationCase read_estimation_case(const Case& input, std::span<const FilterMethod> methods) {
  const Section section = Section::of(input.source->root, "estimation");
  return {read_free_parameters(section, input.source->names), choose_method(section, methods)};
}

}  // namespace fisherflow
