#include "io/case_tables.hpp"

namespace fisherflow {

std::vector<KeyTable> sweep_keys() { return {}; }

}  // namespace fisherflow
