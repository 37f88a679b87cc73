#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "fisherflow/formula/parser.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/solve.hpp"
#include "support/cases.hpp"

namespace fisherflow {

/// A case with the states x, y, z, as many as `drift` has formulas. The arguments are TOML.
inline std::string sde(const std::string& drift, const std::string& noise,
                       const std::string& initial, const std::string& time,
                       const std::string& rest = "") {
  const std::size_t states = std::count(drift.begin(), drift.end(), '\'') / 2;
  const std::string names = std::string("'x', 'y', 'z'").substr(0, 5 * states - 2);
  return "[model]\nstate = [" + names + "]\ndrift = [" + drift + "]\nnoise = [" + noise +
         "]\n[initial]\n" + initial + "\n[time]\n" + time + "\n" + rest;
}

inline std::string bounds(const std::string& state, const std::string& lower,
                          const std::string& upper, const std::string& boundary) {
  return "[domain." + state + "]\n" + (lower.empty() ? "" : "lower = " + lower + "\n") +
         (upper.empty() ? "" : "upper = " + upper + "\n") + "boundary = " + boundary + "\n";
}

inline Expr formula_in_xyz(const std::string& text) {
  return parse(
      text,
      {.symbols = {{"x", Expr::variable(0)}, {"y", Expr::variable(1)}, {"z", Expr::variable(2)}}});
}

/// The formula of a normal density in `state`.
inline std::string normal(const std::string& state, const std::string& mean,
                          const std::string& variance) {
  return "exp(-(" + state + " - (" + mean + "))^2/(2*(" + variance + ")))/sqrt(2*pi*(" + variance +
         "))";
}

/// A solved case. The solve must succeed.
struct Solved {
  explicit Solved(const std::string& text, const GridOptions& options = {},
                  const Communicator& ranks = Communicator::self())
      : comm(ranks), problem(problem_from_toml(text)), grid(comm, problem, options) {
    EXPECT_EQ(grid.failure(), "");
  }

  [[nodiscard]] const GridReport& last() const {
    return grid.reports().at(problem.times.size() - 1);
  }
  [[nodiscard]] double mean(std::size_t i = 0) const { return last().summary.moments.mean[i]; }
  [[nodiscard]] double covariance(std::size_t i = 0, std::size_t j = 0) const {
    return last().summary.moments.covariance(i, j);
  }

  /// The L1 distance to a formula at each output.
  [[nodiscard]] std::vector<double> errors_against(const std::string& density) const {
    const Program exact({formula_in_xyz(density)});
    std::vector<double> errors;
    grid.replay([&](const GridSnapshot& snapshot) {
      Matrix values;
      exact.evaluate(problem.times[snapshot.output], snapshot.fine.points, values);
      double sum = 0.0;
      for (std::size_t k = 0; k < values.columns(); ++k) {
        if (snapshot.fine.weights[k] == 0.0) continue;
        sum += snapshot.fine.weights[k] * std::abs(snapshot.fine.density[k] - values(0, k));
      }
      errors.push_back(comm.sum(sum));
    });
    return errors;
  }

  /// The grid's promise: from output `first` on, the true error is below the tolerance, and at most
  /// 3 times the estimate.
  void expect_density(const std::string& density, double tolerance = 1e-6,
                      std::size_t first = 1) const {
    const std::vector<double> errors = errors_against(density);
    ASSERT_EQ(errors.size(), problem.times.size());
    for (std::size_t k = first; k < errors.size(); ++k) {
      EXPECT_LT(errors[k], tolerance) << "t = " << problem.times[k];
      EXPECT_LT(errors[k], 3.0 * grid.reports()[k].error_estimate) << "t = " << problem.times[k];
    }
  }

  Communicator comm;
  Problem problem;
  GridSolution grid;
};

}  // namespace fisherflow
