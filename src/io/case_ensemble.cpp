#include "io/case_tables.hpp"

namespace fisherflow {

std::vector<KeyTable> ensemble_keys() { return {}; }

}  // namespace fisherflow
