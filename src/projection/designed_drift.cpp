#include "projection/engine.hpp"

namespace fisherflow {

void add_designed_drift(Record& /*record*/, const Problem& /*problem*/,
                        std::span<const FlowState> /*states*/) {
  throw InputError("this version has no designed drift");
}

}  // namespace fisherflow
