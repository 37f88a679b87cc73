#pragma once

#include <memory>
#include <string>

#include "fisherflow/projection/flow.hpp"
#include "projection/exact.hpp"

namespace fisherflow {

/// The flow of the last member of a case that ends at t = 1, from the lines of its tables.
struct Flowing {
  Flowing(const std::string& model, const std::string& initial, const std::string& members,
          const std::string& more = "")
      : Flowing(parse_case("[model]\n" + model + "\n[initial]\n" + initial +
                               "\n[time]\nend = 1\noutputs = 4\n[family]\n" + members + "\n" + more,
                           "case.toml", {})) {}

  explicit Flowing(const Case& input)
      : problem(make_problem(input)), family(input.members.back()) {}

  /// From the start, with whatever remedies are needed.
  FlowState at(double t) {
    const std::unique_ptr<Flow> flow = make_flow(problem, family);
    while (true) {
      try {
        flow->start();
        flow->advance_to(t);
        return flow->state();
      } catch (const NumericalError& error) {
        if (!flow->remedy(error)) throw;
      }
    }
  }

  Problem problem;
  FamilyOptions family;
};

}  // namespace fisherflow
