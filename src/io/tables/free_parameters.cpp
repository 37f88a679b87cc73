#include "io/tables/free_parameters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

std::size_t index_of(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) - names.begin();
}

void read_bounds(const Value& pair, const Names& names, FreeParameters& free) {
  const std::size_t i = index_of(free.names, pair.name);
  if (i == free.names.size())
    pair.reject("this is not among the parameters to fit" + suggest(pair.name, free.names));
  if (pair.kind != Value::Kind::list || pair.items.size() != 2)
    pair.reject_for("a pair [lower, upper], of which either may be infinite");
  free.lower[i] = names.extended_number(pair.items[0]);
  free.upper[i] = names.extended_number(pair.items[1]);
  if (free.lower[i] >= free.upper[i]) pair.reject("the lower bound is not below the upper");
  const double start = names.parameters()[free.indices[i]];
  if (start < free.lower[i] || start > free.upper[i])
    pair.reject(fmt::format("the starting value {} lies outside these bounds", start));
}

}  // namespace

std::size_t free_parameter_index(const Names& names, const std::string& name, const Value& where) {
  const std::size_t index = index_of(names.parameter_names(), name);
  if (index < names.parameter_names().size()) return index;
  where.reject(fmt::format("'{}' is not a plain number under [parameters]{}", name,
                           suggest(name, names.parameter_names())));
}

FreeParameters read_free_parameters(const Section& section, const Names& names) {
  FreeParameters free;
  for (const Value& item : section.get("parameters").one_or_many()) {
    const std::string& name = item.text();
    const std::size_t index = free_parameter_index(names, name, item);
    if (index_of(free.names, name) < free.names.size())
      item.reject(fmt::format("'{}' is listed twice", name));
    free.names.push_back(name);
    free.indices.push_back(index);
  }
  free.lower.assign(free.names.size(), -INFINITY);
  free.upper.assign(free.names.size(), INFINITY);
  if (const Value* bounds = section.find("bounds")) {
    for (const Value& pair : bounds->entries()) read_bounds(pair, names, free);
  }
  return free;
}

}  // namespace fisherflow
