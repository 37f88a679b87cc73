#include "fisherflow/core/errors.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

Outcome run_calibrate(const Context& /*context*/) {
  throw InputError("this version does not support the command 'calibrate'");
}

}  // namespace fisherflow
