#include <fmt/format.h>

#include <algorithm>

#include "fisherflow/core/errors.hpp"
#include "io/case_tables.hpp"

namespace fisherflow {
namespace {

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

}  // namespace

std::vector<KeyTable> family_keys() {
  // clang-format off
  return {
  {"family", "For project and study. There may be several, each headed [[family]].", {
    {"kind", "text", R"("tamed")", "the kind of family"},
    {"degree", "count, or list of counts", "[2, 4, 6, 8]", "one member for each even degree"}}},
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
  std::ranges::sort(members, {}, &FamilyOptions::degree);
  return members;
}

}  // namespace fisherflow
