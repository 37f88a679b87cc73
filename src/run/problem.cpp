#include "fisherflow/run/command.hpp"

namespace fisherflow {

Problem make_problem(const Case& input) {
  return {make_model(input.model, input.parameters, input.times.front(), input.times.back()),
          input.times, input.expectations};
}

}  // namespace fisherflow
