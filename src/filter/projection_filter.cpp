// The choice between the projection filter's two predictors.
#include "filter/flow_filter.hpp"
#include "filter/kinds.hpp"

namespace fisherflow {

std::unique_ptr<Filter> make_projection_filter(const FilterProblem& problem,
                                               const FilterMethod& method) {
  return make_flow_filter(problem, method.family);
}

}  // namespace fisherflow
