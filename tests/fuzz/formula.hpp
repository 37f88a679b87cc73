#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/formula/parser.hpp"
#include "fisherflow/formula/program.hpp"
#include "fuzz/property.hpp"

namespace fisherflow {

/// Parses, prints, differentiates, compiles and evaluates a formula in x, y, a and u(...).
/// @return whether the text is one
inline bool exercise_formula(const std::string& text) {
  static const Scope scope{
      {{"x", Expr::variable(0)}, {"y", Expr::variable(1)}, {"a", Expr::parameter(0)}},
      {{"u", interpolate("u", {{0.0, 1.0, 3.0}}, {1.0, -2.0, 0.5}, Interpolation::cubic)}}};
  Expr f;
  if (!is_accepted([&] { f = bind_parameters(parse(text, scope), std::vector{0.75}); }))
    return false;

  const std::string printed = to_string(f, std::vector<std::string>{"x", "y"});
  try {
    static_cast<void>(parse(printed, scope));
  } catch (const InputError& error) {
    // Printing adds brackets, rounds, and may meet numbers that have overflowed.
    const std::string cause = error.what();
    insist(std::ranges::any_of(std::array{"'inf'", "'nan'", "more than", "limit", "out of range"},
                               [&](const char* words) { return cause.find(words) != cause.npos; }),
           "a printed formula can be read: " + printed + ": " + cause);
  }

  std::vector<Expr> formulas = switches(f);
  formulas.insert(formulas.end(), {f, expanded_log(f), at_time(f, 0.5)});
  is_accepted([&] {
    formulas.push_back(derivative(f, Expr::variable(0)));
    formulas.push_back(derivative(formulas.back(), Expr::variable(1)));
  });
  const Program program(formulas);
  const std::vector xs{0.0, 1.0, -1.0, 0.3, -2.5, 1e-300, 1e300, -700.0, 40.0};
  Matrix points(2, xs.size());
  std::ranges::copy(xs, points.row(0).begin());
  std::ranges::reverse_copy(xs, points.row(1).begin());
  Matrix results;
  program.evaluate(0.25, points, results);
  for (const std::size_t i : {3, 8}) {
    const std::vector<double> alone = program.at(0.25, std::vector{points(0, i), points(1, i)});
    for (std::size_t k = 0; k < alone.size(); ++k) {
      insist(alone[k] == results(k, i) || (std::isnan(alone[k]) && std::isnan(results(k, i))),
             "a point's value does not depend on its neighbours");
    }
  }
  return true;
}

}  // namespace fisherflow
