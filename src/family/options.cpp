#include "fisherflow/family/options.hpp"

#include <fmt/format.h>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::string member_name(const FamilyOptions& family) {
  return fmt::format("tamed_{}", family.degree);
}

std::size_t max_degree(std::size_t states) { return states == 1 ? 48 : 20; }

void check_family(const FamilyOptions& family, std::size_t states) {
  if (states > max_projection_dimension) {
    throw InputError(fmt::format("the projection takes up to {} states, not {}",
                                 max_projection_dimension, states));
  }
  if (family.degree < 2 || family.degree % 2 != 0 || family.degree > max_degree(states)) {
    throw InputError(fmt::format("the degree must be even and from 2 to {}, not {}",
                                 max_degree(states), family.degree));
  }
}

}  // namespace fisherflow
