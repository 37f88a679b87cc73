#include "io/case_tables.hpp"

namespace fisherflow {

std::vector<KeyTable> filter_keys() { return {}; }

}  // namespace fisherflow
