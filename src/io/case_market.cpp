#include "io/case_tables.hpp"

namespace fisherflow {

std::vector<KeyTable> market_keys() { return {}; }

void define_market_names(CaseSource& /*source*/) {}

std::optional<double> last_maturity(const CaseSource& /*source*/) { return {}; }

}  // namespace fisherflow
