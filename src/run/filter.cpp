#include "fisherflow/core/errors.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

Outcome run_filter(const Context& /*context*/) {
  throw InputError("this version does not support the command 'filter'");
}

std::string describe_observation(const Case& /*input*/, const Problem& /*problem*/) { return {}; }

}  // namespace fisherflow
