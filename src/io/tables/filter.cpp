#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "fisherflow/io/filter_case.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::string_view per_channel = "for each channel";
constexpr std::size_t most_particles = 100'000'000;

ChannelLaw read_law(const Value& table, const Names& names) {
  if (table.kind != Value::Kind::table) {
    table.reject_for(R"x(a table, as in { kind = "poisson", rate = "exp(x)" })x");
  }
  const Section section(table, "observation.distribution");
  const std::vector<std::string> kinds{"bernoulli", "poisson", "normal", "student"};
  const std::size_t kind = section.get("kind").choice(kinds);
  const std::array<std::vector<std::string>, 4> keys{
      {{"probability"}, {"rate"}, {"mean", "sd", "variance"}, {"mean", "scale", "nu"}}};
  for (const Value& entry : table.items) {
    if (entry.name == "kind" || std::ranges::count(keys.at(kind), entry.name) > 0) continue;
    entry.reject(fmt::format("a {} distribution does not take this key{}", kinds[kind],
                             suggest(entry.name, keys.at(kind))));
  }
  ChannelLaw law{static_cast<ChannelLaw::Kind>(kind), names.formula(section.get(keys.at(kind)[0]))};
  if (law.kind == ChannelLaw::Kind::student) {
    law.scale = names.formula(section.get("scale"));
    law.freedom = names.formula(section.get("nu"));
  } else if (const Value* variance = section.find_instead("variance", {"sd"})) {
    law.scale = names.formula(*variance);
    law.scale.expr = power(law.scale.expr, 0.5);
  } else if (law.kind == ChannelLaw::Kind::normal) {
    law.scale = names.formula(section.get("sd"));
  }
  return law;
}

std::vector<Value> listed_channels(const Value& list) {
  std::vector<Value> items = list.one_or_many();
  if (items.empty() || items.size() > max_channels) {
    list.reject_for(fmt::format("1 to {} entries (one {})", max_channels, per_channel));
  }
  return items;
}

std::vector<std::string> read_columns(const Section& section, std::size_t channels) {
  std::vector<std::string> columns = observation_columns(section);
  if (columns.size() != channels) {
    section.get("columns").reject_for(fmt::format("a list of {} (one {})", channels, per_channel));
  }
  return columns;
}

void read_sensors(const Section& section, const Case& input, ObservationSpec& spec) {
  const Names& names = input.source->names;
  for (const Value& item : listed_channels(section.get("sensor"))) {
    spec.sensor.push_back(names.formula(item));
  }
  const std::size_t m = spec.sensor.size();
  std::size_t sources = m;
  if (const Value* covariance = section.find_instead("covariance", {"noise"})) {
    spec.covariance = read_matrix(*covariance, names, m, m, per_channel, per_channel);
  } else {
    const Value noise = section.get("noise");
    if (!noise.items.empty() && noise.items[0].kind == Value::Kind::list) {
      sources = std::clamp(noise.items[0].items.size(), m, max_states);
    }
    spec.noise = read_matrix(noise, names, m, sources, per_channel, "for each source of noise");
  }
  const Value* correlation = section.find("correlation");
  if (correlation == nullptr) return;
  if (spec.mode != ObservationMode::continuous) {
    correlation->reject("only a continuous sensor can share noise with the state");
  }
  if (input.model.noise.empty()) correlation->reject("needs a model with 'drift' and 'noise'");
  spec.correlation =
      read_matrix(*correlation, names, sources, input.model.noise[0].size(),
                  "for each source of the sensor's noise", "for each Brownian motion of the model");
}

void read_log_likelihood(const Section& section, Names names, ObservationSpec& spec) {
  const std::vector<Value> columns = listed_channels(section.get("columns"));
  spec.columns = read_columns(section, columns.size());
  for (std::size_t j = 0; j < columns.size(); ++j) {
    names.define(spec.columns[j], Expr::variable(names.states().size() + j), columns[j]);
  }
  const Value terms = section.get("log_likelihood");
  for (const Value& term : terms.one_or_many()) spec.log_likelihood.push_back(names.formula(term));
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const auto uses = [&](const Formula& term) {
      return term.expr.depends_on(names.states().size() + j);
    };
    if (std::ranges::none_of(spec.log_likelihood, uses)) {
      terms.reject(fmt::format("does not use the column '{}'", spec.columns[j]));
    }
  }
}

ObservationSpec read_observation(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(source.root, "observation");
  const Value mode = section.get("mode");
  ObservationSpec spec{static_cast<ObservationMode>(mode.choice({"discrete", "continuous"}))};
  for (const char* key : {"distribution", "log_likelihood", "period"}) {
    if (spec.mode == ObservationMode::continuous && section.find(key) != nullptr) {
      section.get(key).reject(R"(this is for mode = "discrete")");
    }
  }
  if (section.find_instead("log_likelihood", {"sensor", "noise", "covariance", "correlation",
                                              "distribution", "period"}) != nullptr) {
    read_log_likelihood(section, source.names, spec);
    return spec;
  }
  if (const Value* laws =
          section.find_instead("distribution", {"sensor", "noise", "covariance", "correlation"})) {
    for (const Value& law : listed_channels(*laws)) {
      spec.distributions.push_back(read_law(law, source.names));
    }
  } else {
    read_sensors(section, input, spec);
  }
  spec.columns = read_columns(section, spec.sensor.size() + spec.distributions.size());
  if (const Value* period = section.find("period")) {
    spec.period = read_vector(*period, source.names, spec.columns.size(), per_channel);
    for (std::size_t j = 0; j < spec.distributions.size(); ++j) {
      if (spec.distributions[j].kind < ChannelLaw::Kind::normal && !spec.period[j].expr.is_zero()) {
        period->reject("a count has no period; give 0");
      }
    }
  }
  return spec;
}

/// Where the case gives no degree there is one member: the highest that is cheap.
std::vector<FamilyOptions> filter_members(const Case& input) {
  const std::size_t degree = input.model.state.size() <= 2 ? 8 : 4;
  std::vector<FamilyOptions> members;
  for (const FamilyOptions& member : input.members) {
    if (member.tolerance && !member.has_default_degree) {
      Value{.origin = member.place}.reject(
          R"(a filter takes no degree "auto"; without a degree it chooses its own, to filter.tolerance)");
    }
    const FamilyOptions fixed = member.has_default_degree ? with_degree(member, degree) : member;
    if (std::ranges::count(members, member_name(fixed), member_name) == 0) members.push_back(fixed);
  }
  return members;
}

void check_suits(const Value& name, FilterKind kind, const Case& input,
                 const ObservationSpec& observation) {
  const std::size_t states = input.model.state.size();
  const std::size_t most = kind == FilterKind::projection ? max_filter_dimension
                           : kind == FilterKind::grid     ? max_grid_filter_dimension
                                                          : max_states;
  if (states > most) {
    name.reject(fmt::format(R"(the {} filter takes up to {} states, and there are {}; "particle", )"
                            R"("ekf" and "ukf" take more)",
                            name.text(), most, states));
  }
  if (kind >= FilterKind::ekf && !observation.log_likelihood.empty()) {
    name.reject("a Kalman filter needs a sensor or a distribution, not a log_likelihood");
  }
  const auto absorbs = [](const RangeSpec& range) {
    return range.lower.boundary == Boundary::absorbing ||
           range.upper.boundary == Boundary::absorbing;
  };
  if (kind >= FilterKind::ekf && std::ranges::any_of(input.model.domain, absorbs)) {
    name.reject("a Kalman filter cannot follow an absorbing bound");
  }
}

/// A member of a given degree is never replaced, and fails only by a tolerance that is given too.
/// Where the methods are listed, only another member may replace one.
FilterCheck read_check(const Section& section, const Case& input) {
  constexpr std::array<double, max_filter_dimension> usual{0.01, 0.02, 0.1, 0.1};
  const bool is_default = std::ranges::all_of(input.members, [](const FamilyOptions& member) {
    return member.has_default_degree && member.kind == FamilyKind::tamed;
  });
  const Value* given = section.find("tolerance");
  const double tolerance = given != nullptr
                               ? input.source->names.extended_number(*given)
                               : usual.at(std::min(input.model.state.size(), usual.size()) - 1);
  if (!(tolerance >= 1e-6)) given->reject_for("at least 1e-6, or inf for no check");
  const Value* table = input.source->root.find("filter");
  const bool names_methods = table != nullptr && table->find("methods") != nullptr;
  if (!is_default) return {tolerance, Substitutes::none, given != nullptr};
  return {tolerance, names_methods ? Substitutes::members : Substitutes::any, true};
}

std::vector<FilterMethod> read_methods(const Section& section, const Case& input,
                                       const ObservationSpec& observation) {
  const Names& names = input.source->names;
  FilterMethod method{.predictor = static_cast<PredictorKind>(
                          section.get("predictor").choice({"auto", "cvode", "moments"})),
                      .tolerance = input.grid.tolerance,
                      .seed = names.count(section.get("seed"), 0, std::size_t{1} << 62U),
                      .check = read_check(section, input)};
  std::vector<FilterMethod> methods;
  const auto add = [&](const Value& where) {
    if (std::ranges::count(methods, method_name(method), method_name) > 0) {
      where.reject(fmt::format("{} is listed twice", method_name(method)));
    }
    methods.push_back(method);
  };
  const Value list = section.get("methods");
  const Value counts = section.get("particles");
  if (list.one_or_many().empty()) list.reject_for("at least one method");
  if (counts.one_or_many().empty()) counts.reject_for("at least one count");
  for (const Value& name : list.one_or_many()) {
    method.kind =
        static_cast<FilterKind>(name.choice({"projection", "grid", "particle", "ekf", "ukf"}));
    check_suits(name, method.kind, input, observation);
    if (method.kind == FilterKind::projection) {
      for (const FamilyOptions& member : filter_members(input)) {
        method.family = member;
        add(name);
      }
    } else if (method.kind == FilterKind::particle) {
      for (const Value& count : counts.one_or_many()) {
        method.particles = names.count(count, 2, most_particles);
        add(count);
      }
    } else {
      add(name);
    }
  }
  return methods;
}

std::vector<double> read_levels(const Value& list, const Names& names) {
  constexpr std::size_t most = 1000;
  if (list.items.size() > most) list.reject_for(fmt::format("at most {} levels", most));
  std::vector<double> levels;
  for (const Value& item : list.one_or_many()) {
    const double level = names.finite_number(item);
    if (level <= 0.0 || level >= 1.0) item.reject_for("a probability between 0 and 1");
    if (std::ranges::count(levels, level) > 0) item.reject("this level is listed twice");
    levels.push_back(level);
  }
  std::ranges::sort(levels);
  return levels;
}

std::size_t read_density(const Value& value, const Names& names) {
  constexpr std::array<std::size_t, max_filter_dimension> usual{200, 64, 24, 12};
  if (value.as<bool>() != nullptr && !value.truth()) return 0;
  const std::size_t states = names.states().size();
  if (states > usual.size()) value.reject(fmt::format("needs at most {} states", usual.size()));
  return value.as<bool>() != nullptr ? usual.at(states - 1) : names.count(value, 2, 100'000);
}

}  // namespace

std::vector<std::string> observation_columns(const Section& section) {
  std::vector<std::string> columns;
  const Value* channels =
      section.find(section.find("sensor") != nullptr ? "sensor" : "distribution");
  if (section.find("columns") == nullptr && channels != nullptr) {
    const std::size_t count = listed_channels(*channels).size();
    for (std::size_t j = 1; j <= count; ++j) columns.push_back(fmt::format("y{}", j));
    return count == 1 ? std::vector<std::string>{"y"} : columns;
  }
  for (const Value& item : listed_channels(section.get("columns"))) {
    if (std::ranges::count(columns, item.text()) > 0) item.reject("this column is listed twice");
    columns.push_back(item.text());
  }
  return columns;
}

std::vector<KeyTable> filter_keys() {
  // clang-format off
  return {
  {"observation", "How data arise, and their file. Give a sensor, a distribution or a log_likelihood.", {
    {"mode", "text", "", R"("discrete": y = sensor + noise N(0, I); "continuous": dY = sensor dt + noise dV)"},
    {"sensor", "list of formulas", "", "one for each channel, in the states and t"},
    {"noise", "matrix of formulas", "", "a standard deviation, or a factor of the covariance: a row for each channel"},
    {"covariance", "matrix of formulas", "", "in place of noise"},
    {"period", "list of numbers", "", "for each channel; 2*pi for a bearing, and 0 for none"},
    {"correlation", "matrix of numbers", "", "of dV and dW: a row for each column of noise, a column for each Brownian motion of the model"},
    {"distribution", "table, or list of tables", "", "the law of each channel, in place of sensor and noise"},
    {"log_likelihood", "formula, or list of formulas", "", "in the states, t and the columns; a term is left out where a column in it is missing"},
    {"file", file_name, "", "a CSV file with a row for each time"},
    {"time_column", "text", R"("t")", "the column of the times or dates"},
    {"columns", "list of texts", "", "the column of each channel; by default y, or y1, y2 and so on"},
    {"values", "text", "", R"(what a continuous sensor's file holds: "increments" or "path")"}}},
  {"observation.distribution", "The law of one channel. Its keys are formulas in the states and t.", {
    {"kind", "text", "", R"("bernoulli", "poisson", "normal" or "student")"},
    {"probability", "formula", "", "of a 1, for bernoulli"},
    {"rate", "formula", "", "the mean count, for poisson"},
    {"mean", "formula", "0", "the centre, for normal and student"},
    {"sd", "formula", "", "the standard deviation, for normal; or give variance"},
    {"variance", "formula", "", "in place of sd"},
    {"scale", "formula", "", "for student"},
    {"nu", "formula", "", "the degrees of freedom, for student"}}},
  {"filter", "The filters to run, and what they write.", {
    {"methods", "list of texts", R"(["projection"])", R"(any of "projection", "grid", "particle", "ekf" and "ukf")"},
    {"predictor", "text", R"("auto")", R"(of the projection filter: "cvode", "moments", or "auto" for the cheaper)"},
    {"tolerance", "number", "", "the error to which the projection filter is checked, in standard deviations; by default 0.01 with one state, 0.02 with two and 0.1 with more; inf for no check"},
    {"particles", "count, or list of counts", "1000", "a particle filter runs for each"},
    {"seed", "count", "1", "of the particles' random numbers"},
    {"quantiles", "list of numbers", "[0.025, 0.25, 0.5, 0.75, 0.975]", "the levels of each state's quantiles; [] for none"},
    {"smooth", "true or false", "false", "whether to estimate each past state from all the data too"},
    {"density", "true, false or count", "false", "whether to write the density after each datum, or on how many points an axis"}}},
  };
  // clang-format on
}

FilterCase read_filter_case(const Case& input) {
  const Names& names = input.source->names;
  const Section section = Section::of(input.source->root, "filter");
  FilterCase result{.observation = read_observation(input)};
  result.methods = read_methods(section, input, result.observation);
  result.outputs = {read_levels(section.get("quantiles"), names), section.get("smooth").truth(),
                    read_density(section.get("density"), names)};
  if (const Value* file = input.source->root.find("observation")->find("file")) {
    result.file = file->file(input.source->folder);
  }
  return result;
}

}  // namespace fisherflow
