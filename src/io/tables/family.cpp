#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

using Kind = FamilyKind;

/// A key that only some kinds take.
struct Restriction {
  std::string_view key;
  std::vector<Kind> kinds;
};

void check_keys(const Section& section, Kind kind) {
  const std::vector exponential{Kind::tamed, Kind::polynomial, Kind::custom, Kind::eigenfunctions};
  const std::vector started{Kind::polynomial, Kind::custom, Kind::eigenfunctions, Kind::student};
  for (const auto& [key, kinds] : std::vector<Restriction>{
           {"statistics", {Kind::custom, Kind::student}},
           {"background", {Kind::polynomial, Kind::custom}},
           {"components", {Kind::mixture}},
           {"weights", {Kind::mixture}},
           {"nu", {Kind::student}},
           {"q", {Kind::student}},
           {"metric", {Kind::student}},
           {"penalty", exponential},
           {"coordinates",
            {Kind::tamed, Kind::polynomial, Kind::custom, Kind::eigenfunctions, Kind::student}},
           {"theta", started},
           {"eta", started}}) {
    const Value* value = section.find(key);
    if (value == nullptr || std::ranges::find(kinds, kind) != kinds.end()) continue;
    std::string takers;
    for (const Kind taker : kinds) {
      takers += fmt::format(R"({}"{}")", takers.empty() ? "" : " or ", kind_name(taker));
    }
    value->reject(fmt::format(R"(a "{}" family does not take this key; it is for kind = {})",
                              kind_name(kind), takers));
  }
}

/// A family is fixed, and its result holds it as text.
Formula state_formula(const Value& value, const Names& names) {
  Formula formula = names.formula(value);
  formula.expr = bind_parameters(formula.expr, names.parameters());
  if (formula.expr.depends_on_time()) value.reject("a family's formulas may not depend on t");
  for (const Expr& part : parts_of(formula.expr)) {
    if (part.node().table) value.reject("a family's formulas may not call a table of [inputs]");
  }
  return formula;
}

std::vector<Formula> formula_list(const Value& list, const Names& names) {
  const std::vector<Value> items = list.one_or_many();
  if (items.empty() || items.size() > max_listed_statistics) {
    list.reject_for(fmt::format("from 1 to {} formulas", max_listed_statistics));
  }
  std::vector<Formula> formulas;
  for (const Value& item : items) formulas.push_back(state_formula(item, names));
  return formulas;
}

std::string read_label(const Value& value) {
  constexpr std::size_t most_letters = 40;
  const std::string& label = value.text();
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  if (label.empty() || label.size() > most_letters || !std::ranges::all_of(label, is_plain)) {
    value.reject_for(fmt::format("up to {} letters, digits and underscores", most_letters));
  }
  return label;
}

void read_constants(const Section& section, const Names& names, FamilyOptions& family) {
  if (const Value* nu = section.find_instead("nu", {"q"}))
    family.degrees_of_freedom = names.positive_number(*nu);
  if (const Value* q = section.find("q")) family.q = names.positive_number(*q);
  if (const Value* penalty = section.find("penalty")) {
    family.penalty = names.finite_number(*penalty);
    if (*family.penalty < 0.0) penalty->reject_for("zero or a positive number");
  }
  for (const auto& [key, numbers] :
       {std::pair{"theta", &family.theta}, std::pair{"eta", &family.eta},
        std::pair{"weights", &family.theta}}) {
    if (section.one_of({"theta", "eta", "weights"}) == key)
      *numbers = read_numbers(section.get(key), names);
  }
}

/// All that the members of one table share.
FamilyOptions read_shared(const Section& section, const Names& names) {
  FamilyOptions family{
      .kind = static_cast<Kind>(section.get("kind").choice(
          {"tamed", "polynomial", "custom", "eigenfunctions", "mixture", "student"})),
      .place = section.table().place()};
  check_keys(section, family.kind);
  if (family.kind == Kind::custom || section.find("statistics") != nullptr) {
    family.statistics = formula_list(section.get("statistics"), names);
  }
  if (family.kind == Kind::mixture) {
    family.components = formula_list(section.get("components"), names);
  }
  if (const Value* value = section.find("background")) {
    family.background = state_formula(*value, names);
  }
  if (const Value* value = section.find("name")) family.label = read_label(*value);
  if (const Value* value = section.find("metric")) {
    family.metric = static_cast<FamilyMetric>(value->choice({"moment", "fisher"}));
  }
  family.coordinates =
      static_cast<FamilyCoordinates>(section.get("coordinates").choice({"natural", "moment"}));
  family.designed_drift = section.get("designed_drift").truth();
  read_constants(section, names, family);
  return family;
}

std::size_t listed_count(const FamilyOptions& family) {
  return std::max(family.statistics.size(), family.components.size());
}

FamilyOptions read_member(const FamilyOptions& shared, const Value& degree, const Section& section,
                          const Names& names) {
  const std::size_t states = names.states().size();
  if (degree.as<std::string>() != nullptr && degree.text() == "auto") {
    if (!shared.theta.empty() || !shared.eta.empty()) {
      degree.reject("a start that is given as parameters needs a fixed degree");
    }
    FamilyOptions member = shared;
    member.degree = admissible_degrees(shared, states).back();
    const Value* tolerance = section.find("tolerance");
    member.tolerance = tolerance != nullptr ? names.positive_number(*tolerance) : 0.0;
    return member;
  }
  const std::size_t n = names.count(degree, 0, max_count);
  if (const std::size_t listed = listed_count(shared); listed > 0 && n > listed) {
    degree.reject_for(fmt::format("at most the {} formulas that are listed", listed));
  }
  FamilyOptions member = with_degree(shared, n);
  try {
    check_family(member, states);
  } catch (const InputError& error) {
    degree.reject(error.what());
  }
  return member;
}

std::vector<FamilyOptions> default_members(FamilyOptions shared, std::size_t states) {
  constexpr std::size_t highest = 8;
  if (listed_count(shared) > 0) return {with_degree(shared, listed_count(shared))};
  if (shared.kind == Kind::student) return {with_degree(shared, 2)};
  std::vector<FamilyOptions> members;
  if (const std::size_t given = shared.theta.size() + shared.eta.size(); given > 0) {
    std::size_t n = 1;
    while (count_statistics(with_degree(shared, n), states) < given) ++n;
    return {with_degree(shared, n)};
  }
  shared.has_default_degree = true;
  const std::size_t most =
      std::min(states <= 4 ? highest : 6, admissible_degrees(shared, states).back());
  for (std::size_t n = 2; n <= most; n += 2) members.push_back(with_degree(shared, n));
  return members;
}

void read_family(const Section& section, const Names& names, std::vector<FamilyOptions>& members) {
  const FamilyOptions shared = read_shared(section, names);
  const auto add = [&](const FamilyOptions& member, const Value& where) {
    const std::string name = member_name(member);
    if (std::ranges::find(members, name, member_name) != members.end()) {
      where.reject(fmt::format("{} is listed twice{}", name,
                               std::ranges::find(members, member) != members.end()
                                   ? ""
                                   : "; give one of the families a name"));
    }
    members.push_back(member);
  };
  const Value* tolerance = section.find("tolerance");
  const Value* degrees = section.find("degree");
  if (degrees != nullptr) {
    if (degrees->one_or_many().empty()) degrees->reject_for("at least one degree");
    bool is_automatic = false;
    for (const Value& degree : degrees->one_or_many()) {
      add(read_member(shared, degree, section, names), degree);
      is_automatic |= members.back().tolerance.has_value();
    }
    if (tolerance != nullptr && !is_automatic) tolerance->reject(R"(this needs degree = "auto")");
  } else if (tolerance != nullptr) {
    add(read_member(shared, section.get("degree"), section, names), *tolerance);
  } else {
    for (const FamilyOptions& member : default_members(shared, names.states().size())) {
      add(member, section.table());
    }
  }
}

}  // namespace

std::vector<KeyTable> family_keys() {
  // clang-format off
  return {
  {"family", "For project, study, filter and price. There may be several, each headed [[family]].", {
    {"kind", "text", R"("tamed")", "or polynomial, custom, eigenfunctions, mixture, student"},
    {"degree", R"(count, list of counts, or "auto")", R"("auto")", "one member for each; N means the first N of listed formulas, whose default is all. A study's default is 2, 4, 6 and 8"},
    {"tolerance", "number", "", "the L1 error at which an automatic degree is enough"},
    {"name", "text", "", "stands for the kind in the members' names"},
    {"statistics", "list of formulas", "", "for custom, and for a student family other than Student's t"},
    {"background", "formula", "", "for polynomial and custom: the factor M of the density"},
    {"components", "list of formulas", "", "for mixture: positive multiples of densities"},
    {"weights", "list of numbers", "", "for mixture: the start, in place of [initial]"},
    {"nu", "number", "", "for student: the degrees of freedom"},
    {"q", "number", "", "for student: the deformation, in place of nu"},
    {"metric", "text", "", "for student: moment or fisher"},
    {"penalty", "number", "", "steadies the far tails; if unset, 1e-9 for tamed and otherwise 0"},
    {"coordinates", "text", R"("natural")", "the unknowns of the ODE: natural or moment"},
    {"theta", "list of numbers", "", "the start as natural parameters, in place of [initial]"},
    {"eta", "list of numbers", "", "the start as means of the statistics, in place of [initial]"},
    {"designed_drift", "true or false", "false", "write the drift of the SDE whose law is the projected density"}}},
  };
  // clang-format on
}

std::vector<FamilyOptions> read_members(const CaseSource& source) {
  const Value& root = source.root;
  const Names& names = source.names;
  std::vector<FamilyOptions> members;
  const Value* given = root.find("family");
  if (given != nullptr && given->kind == Value::Kind::list && !given->items.empty()) {
    for (const Value& table : given->items) read_family(Section(table, "family"), names, members);
  } else {
    read_family(Section::of(root, "family"), names, members);
  }
  std::ranges::stable_sort(members, {}, [](const FamilyOptions& member) {
    return std::pair{member.kind, member.degree};
  });
  return members;
}

}  // namespace fisherflow
