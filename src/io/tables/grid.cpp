#include <fmt/format.h>

#include <cmath>

#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_modes = 1000;

}  // namespace

std::vector<KeyTable> grid_keys() {
  // clang-format off
  return {
  {"grid", "For solve and study.", {
    {"tolerance", "number", "1e-6", "bound on the L1 error at each output time"},
    {"points", "list of counts", "", "fixes the points on each axis; the error is then only estimated"},
    {"density", "true or false", "", "whether the result holds the full density; if unset, when under 1 GiB"},
    {"modes", "count", "0", "how many of the slowest decay rates and eigenfunctions to find; needs end = inf"},
    {"memory", "number", "", "GiB that all ranks together may use; if unset, most of what is free"}}},
  };
  // clang-format on
}

GridOptions read_grid(const CaseSource& source) {
  const Section section = Section::of(source.root, "grid");
  const Names& names = source.names;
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

}  // namespace fisherflow
