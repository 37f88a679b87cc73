#include "fisherflow/core/errors.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

Outcome run_ensemble(const Context& /*context*/) {
  throw InputError("this version does not support the command 'ensemble'");
}

std::string describe_ensemble(const Case& /*input*/, const Problem& /*problem*/) { return {}; }

}  // namespace fisherflow
