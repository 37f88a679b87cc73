#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/sampling/start.hpp"
#include "fisherflow/sampling/stepper.hpp"
#include "support/cases.hpp"

namespace fisherflow {
namespace {

/// L g, with time as one more state.
Expr generator(const Model& model, const Expr& g) {
  Expr sum = derivative(g, Expr::time());
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Expr slope = derivative(g, Expr::variable(i));
    sum = sum + model.drift[i] * slope;
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      sum = sum + 0.5 * model.diffusion[i][j] * derivative(slope, Expr::variable(j));
    }
  }
  return sum;
}

/// E g after one step, by quadrature over the increments, less g + h L g + h^2 L L g / 2.
double local_error(const Model& model, const Expr& g, double h, bool implicit, bool split = false) {
  Stepper stepper(model);
  Rule rule = tensor_product(std::vector(stepper.channels(), gauss_hermite(7)));
  for (double& z : rule.nodes.values()) z *= std::sqrt(h);
  Paths paths = StartSampler(model).draw(0, 0, rule.weights.size());
  stepper.advance({.middle = h / 2.0, .length = h, .implicit = implicit, .split = split},
                  rule.nodes, paths);

  const Expr rate = generator(model, g);
  const Program expansion({g + h * rate + h * h / 2.0 * generator(model, rate)});
  double error = -expansion.at(0.0, model.initial.moments.mean)[0];
  Matrix values;
  Program({g}).evaluate(h, paths.state, values);
  for (std::size_t k = 0; k < paths.size(); ++k) error += rule.weights[k] * values(0, k);
  return error;
}

// A local error of order 3 is a global one of order 2. Quadrature leaves no sampling noise.
TEST(SampleOrder, IsTwoWithNoiseThatDoesNotCommute) {
  const Problem problem = problem_from_toml(R"toml(
    initial.point = [0.3, -0.4]
    time.end = 1
    [model]
    state = ["x", "y"]
    drift = ["y*cos(t + 1) - x^3", "sin(x) - y"]
    noise = [["1 + 0.5*sin(y)", "0.3*x*exp(t)"], ["0.4*cos(x + y)", "1 + 0.2*x^2"]])toml");
  EXPECT_EQ(Stepper(problem.model).channels(), 4);
  const Expr g = call(Function::exp, {Expr::variable(0) - 0.7 * Expr::variable(1)});
  for (const bool implicit : {false, true}) {
    double coarse = local_error(problem.model, g, 0.02, implicit);
    for (const double h : {0.01, 0.005, 0.0025}) {
      const double fine = local_error(problem.model, g, h, implicit);
      EXPECT_NEAR(std::log2(coarse / fine), 3.0, 0.2) << h << (implicit ? " implicit" : "");
      coarse = fine;
    }
  }
}

TEST(SampleOrder, IsTwoForSplitSteps) {
  const Problem problem = problem_from_toml(R"toml(
    model = {state = ["x", "y"], drift = ["y*cos(t + 1) - x^3", "sin(x) - y"], noise = [[1, "exp(t)"], [0, 0.7]]}
    initial.point = [0.3, -0.4]
    time.end = 1)toml");
  const Expr g = call(Function::exp, {Expr::variable(0) - 0.7 * Expr::variable(1)});
  const auto error = [&](double h) { return local_error(problem.model, g, h, false, true); };
  for (const double h : {0.01, 0.005})
    EXPECT_NEAR(std::log2(error(h) / error(h / 2.0)), 3.0, 0.2) << h;
}

}  // namespace
}  // namespace fisherflow
