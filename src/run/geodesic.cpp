#include "fisherflow/core/errors.hpp"
#include "fisherflow/run/geometry_commands.hpp"

namespace fisherflow {

Outcome run_geodesic(const Context& /*context*/) {
  throw InputError("this version does not support that");
}

}  // namespace fisherflow
