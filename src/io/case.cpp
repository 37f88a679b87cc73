#include "fisherflow/io/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <functional>
#include <limits>

#include "fisherflow/core/errors.hpp"
#include "io/case_model.hpp"
#include "io/keys.hpp"
#include "io/names.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_count = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t max_modes = 1000;
constexpr std::size_t max_name_bytes = 200;

std::vector<double> listed_times(const Value& outputs, const Names& names, double start,
                                 double end) {
  if (outputs.items.size() > max_output_times) {
    outputs.reject_for(fmt::format("at most {} times", max_output_times));
  }
  // "3*0.1" and 0.3 are the same time to the user.
  const auto coincide = [](double a, double b) { return std::abs(a - b) <= 1e-15 * std::abs(a); };
  std::vector<double> times{start};
  double previous = -std::numeric_limits<double>::infinity();
  for (const Value& item : outputs.items) {
    const double time = names.extended_number(item);
    if (time <= previous) item.reject_for(fmt::format("a time later than {}", previous));
    previous = time;
    if (time == end || (std::isfinite(time) && (coincide(time, start) || coincide(time, end)))) {
      continue;
    }
    if (time < start || time > end)
      item.reject_for(fmt::format("a time from {} to {}", start, end));
    times.push_back(time);
  }
  times.push_back(end);
  return times;
}

std::vector<double> read_times(const Section& section, const Names& names) {
  const double start = names.finite_number(section.get("start"));
  const double end = names.extended_number(section.get("end"));
  if (end <= start) section.get("end").reject_for(fmt::format("a time after start = {}", start));

  const Value outputs = section.get("outputs");
  if (outputs.kind == Value::Kind::list) return listed_times(outputs, names, start, end);
  const std::size_t intervals = names.count(outputs, 1, max_output_times);
  // An infinite horizon has no equal intervals.
  if (std::isinf(end)) return {start, end};
  std::vector<double> times(intervals + 1, end);
  for (std::size_t k = 0; k < intervals; ++k) {
    times[k] = start + (end - start) * static_cast<double>(k) / static_cast<double>(intervals);
  }
  if (std::ranges::adjacent_find(times, std::not_fn(std::less{})) != times.end()) {
    outputs.reject("the output times cannot be told apart in double precision");
  }
  return times;
}

std::vector<Expectation> read_expectations(const Section& section, const Names& names) {
  if (section.table().items.size() > max_expectations) {
    section.table().reject(fmt::format("there may be at most {} expectations", max_expectations));
  }
  std::vector<Expectation> expectations;
  for (const Value& entry : section.table().items) {
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == '\x7f'; };
    if (entry.name.empty() || entry.name.size() > max_name_bytes ||
        std::ranges::any_of(entry.name, is_control)) {
      entry.reject(fmt::format("a name needs 1 to {} printable characters", max_name_bytes));
    }
    if (entry.name == "time") entry.reject("the result keeps 'time' for the times; rename this");
    Formula formula = names.formula(entry);
    formula.expr = bind_parameters(formula.expr, names.parameters());
    expectations.push_back({entry.name, formula});
  }
  return expectations;
}

GridOptions read_grid(const Section& section, const Names& names) {
  GridOptions grid;
  const Value tolerance = section.get("tolerance");
  grid.tolerance = names.finite_number(tolerance);
  if (grid.tolerance <= 0.0 || grid.tolerance >= 1.0) {
    tolerance.reject_for("a number between 0 and 1");
  }
  if (const Value* points = section.find("points")) {
    const std::size_t states = names.states().size();
    if (points->kind == Value::Kind::list && points->items.size() != states) {
      points->reject_for(fmt::format("a list of {} (one for each state)", states));
    }
    for (const Value& item : points->one_or_many()) {
      grid.points.push_back(names.count(item, 1, max_count));
    }
    grid.points.resize(states, grid.points.front());
  }
  if (const Value* density = section.find("density")) grid.keep_density = density->truth();
  grid.modes = names.count(section.get("modes"), 0, max_modes);
  if (const Value* memory = section.find("memory")) {
    grid.memory = std::ldexp(names.positive_number(*memory), 30);
  }
  return grid;
}

void read_family(const Section& section, const Names& names, std::vector<FamilyOptions>& members) {
  const Value kind = section.get("kind");
  if (kind.choice({"tamed", "polynomial", "custom", "eigenfunctions", "mixture", "student"}) != 0) {
    kind.reject(fmt::format(R"(this version does not support "{}", only "tamed")", kind.text()));
  }
  const Value degrees = section.get("degree");
  if (degrees.one_or_many().empty()) degrees.reject_for("at least one degree");
  for (const Value& degree : degrees.one_or_many()) {
    if (degree.as<std::string>() != nullptr && degree.text() == "auto") {
      degree.reject("this version does not support an automatic degree; list the degrees");
    }
    const FamilyOptions member{FamilyKind::tamed, names.count(degree, 0, max_count)};
    try {
      // A case with more states can still be solved and sampled.
      check_family(member, std::min(names.states().size(), max_projection_dimension));
    } catch (const InputError& error) {
      degree.reject(error.what());
    }
    if (std::ranges::find(members, member) != members.end()) {
      degree.reject(fmt::format("{} is listed twice", member_name(member)));
    }
    members.push_back(member);
  }
}

std::vector<FamilyOptions> read_members(const Value& root, const Names& names) {
  std::vector<FamilyOptions> members;
  const Value* given = root.find("family");
  if (given != nullptr && given->kind == Value::Kind::list && !given->items.empty()) {
    for (const Value& table : given->items) read_family(Section(table, "family"), names, members);
  } else {
    read_family(Section::of(root, "family"), names, members);
  }
  std::ranges::sort(members, {}, &FamilyOptions::degree);
  return members;
}

SampleOptions read_sample(const Section& section, const Names& names) {
  SampleOptions sample{
      .paths = names.count(section.get("paths"), min_paths, max_paths),
      .seed = names.count(section.get("seed"), 0, std::numeric_limits<std::int64_t>::max())};
  if (const Value* step = section.find("step")) sample.step = names.positive_number(*step);
  return sample;
}

}  // namespace

std::string read_case_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(max_case_bytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw InputError(
        fmt::format("{}: cannot read the case file: {}", path.string(), std::strerror(errno)));
  }
  if (!file.eof()) {
    throw InputError(
        fmt::format("{}: a case file may have at most {} bytes", path.string(), max_case_bytes));
  }
  return text.substr(0, static_cast<std::size_t>(file.gcount()));
}

Case parse_case(const std::string& text, const std::filesystem::path& path,
                const std::vector<std::string>& overrides) {
  const Document document = parse_document(text, path.string(), overrides);
  const Value& root = document.root;
  check_tables(root);
  const Names names(root, path.parent_path());
  return {.name = path.string(),
          .text = document.text,
          .parameter_names = names.parameter_names(),
          .parameters = names.parameters(),
          .model = read_model_spec(root, names),
          .times = read_times(Section::of(root, "time"), names),
          .expectations = read_expectations(Section::of(root, "expectations"), names),
          .grid = read_grid(Section::of(root, "grid"), names),
          .members = read_members(root, names),
          .sample = read_sample(Section::of(root, "sample"), names)};
}

}  // namespace fisherflow
