#include "fisherflow/core/errors.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

Outcome run_price(const Context& /*context*/) {
  throw InputError("this version does not support the command 'price'");
}

std::string describe_market(const Case& /*input*/, const Problem& /*problem*/) { return {}; }

}  // namespace fisherflow
