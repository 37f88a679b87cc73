#include <cstdio>

#include "fisherflow/projection/project.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/runtime.hpp"

int main() {
  using namespace fisherflow;
  Runtime runtime;
  runtime.start_petsc({});

  const char* text = R"(
    model = { state = ["x"], drift = ["x - x^3"], noise = [[0.7]] }
    initial = { mean = [0.3], covariance = [[0.09]] }
    time = { end = 2 }
  )";
  const Problem problem = make_problem(parse_case(text, "double_well.toml"));
  const Projection member(problem, project(problem, {.degree = 12}));
  if (!member.failure.empty()) return 3;

  const Expr is_right = call(Function::step, {Expr::variable(0)});
  std::printf("P(X > 0) = %.5f\n", member.densities.back()->mean_of(is_right, 2.0));
}
