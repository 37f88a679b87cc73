#include "projection/engine.hpp"

namespace fisherflow {

FlowEngine lattice_engine() { throw InputError("the projection takes up to 2 states"); }

}  // namespace fisherflow
