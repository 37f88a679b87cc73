#include "projection/engine.hpp"

namespace fisherflow {

FlowEngine student_engine() { throw InputError("this version has no student family"); }

}  // namespace fisherflow
