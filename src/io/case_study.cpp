#include "io/case_tables.hpp"

namespace fisherflow {

std::vector<KeyTable> study_keys() { return {}; }

}  // namespace fisherflow
