#include "projection/engine.hpp"

namespace fisherflow {

FlowEngine mixture_engine() { throw InputError("this version has no mixture family"); }

}  // namespace fisherflow
