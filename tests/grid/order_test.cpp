// Orders of convergence on given plans, against solutions made to fit each kind of boundary.
#include <petscsys.h>

#include "fisherflow/grid/solver.hpp"
#include "grid/known.hpp"

namespace fisherflow {
namespace {

GridPlan plan_of(std::vector<AxisPlan> axes, std::size_t points) {
  for (AxisPlan& axis : axes) axis.points = points;
  return axes;
}

double error_on(const Problem& problem, const GridPlan& plan, const std::string& exact,
                double time_error = 1e-13) {
  const double end = problem.times.back();
  GridSolver solver(Communicator::self(), problem.model, plan, {time_error, end});
  solver.advance_to(end);
  const Layout& layout = solver.layout();
  Matrix values;
  Program({formula_in_xyz(exact)}).evaluate(end, layout.points(layout.owned()), values);
  double error = 0.0;
  layout.owned().for_each([&](const Index& node) {
    if (layout.is_sink(node)) return;
    double mass = values(0, layout.owned().place(node));
    for (std::size_t i = 0; i < plan.size(); ++i) {
      mass *=
          layout.axis(i).norm(node[layout.slot(i)]) * layout.axis(i).node(node[layout.slot(i)])[1];
    }
    error += std::abs(solver.masses()[layout.address()(node)] - mass);
  });
  return error;
}

/// Every pair of grids must show an order in the range: a mean would hide a stall.
void expect_order(const std::string& text, const std::vector<AxisPlan>& axes,
                  const std::string& exact, const std::vector<std::size_t>& points, double least,
                  double most) {
  const Problem problem = problem_from_toml(text);
  double coarse = error_on(problem, plan_of(axes, points[0]), exact);
  for (std::size_t k = 1; k < points.size(); ++k) {
    const double fine = error_on(problem, plan_of(axes, points[k]), exact);
    const double order = std::log(coarse / fine) / std::log(1.0 * points[k] / points[k - 1]);
    EXPECT_GT(order, least) << points[k] << " points, error " << fine;
    EXPECT_LT(order, most) << points[k] << " points, error " << fine;
    coarse = fine;
  }
}

const AxisPlan stretched{.knots = {-12, -6.5, -3, 0, 3, 6.5, 12}};

TEST(Order, EightInOpenSpace) {
  const std::string variance = "1 + t";
  expect_order(sde("'0.5', '0'", "[1, 0], [0.8, 0.6]",
                   "mean = [0, 0]\ncovariance = [[1, 0.8], [0.8, 1]]", "end = 1"),
               {stretched, stretched},
               normal("x", "t/2", variance) + "*" + normal("y", "0.8*(x - t/2)", "0.36*(1 + t)"),
               {64, 96, 144}, 7.5, 8.5);
}

TEST(Order, EightOnACircle) {
  expect_order(sde("'1'", "[0.3]", "density = '1 + cos(3*x)'", "end = 1",
                   bounds("x", "0", "'2*pi'", "'periodic'")),
               {{.knots = {0, 2, 2 * std::numbers::pi}, .ends = {End::periodic, End::periodic}}},
               "(1 + exp(-0.405*t)*cos(3*(x - t)))/(2*pi)", {32, 64, 128}, 7.5, 8.5);
}

TEST(Order, AtLeastFourAtWalls) {
  // Under unit drift and noise on [0, 1], these modes decay at the rate (1 + k^2) / 2.
  const std::string decay = "exp(-(1 + 4*pi^2)/2*t)";
  const std::string reflected =
      "exp(2*x) + 0.1*" + decay + "*exp(x)*(2*pi*cos(2*pi*x) + sin(2*pi*x))";
  expect_order(sde("'1'", "[1]", "density = '" + reflected + "'", "end = 0.05",
                   bounds("x", "0", "1", "'reflecting'")),
               {{.knots = {0, 1}, .ends = {End::wall, End::wall}}},
               "(" + reflected + ")*2/(exp(2) - 1)", {32, 64, 128}, 4.5, 8.5);
  const std::string absorbed = "exp(x - (1 + pi^2)/2*t)*sin(pi*x)";
  expect_order(sde("'1'", "[1]", "density = '" + absorbed + "'", "end = 0.05",
                   bounds("x", "0", "1", "'absorbing'")),
               {{.knots = {0, 1}, .ends = {End::absorbing_wall, End::absorbing_wall}}},
               absorbed + "*(1 + pi^2)/(pi*(exp(1) + 1))", {24, 48, 96}, 4.5, 8.5);
}

TEST(Order, AtLeastFourAtWallsUnderObliqueDiffusion) {
  // The wave runs along the sheared coordinate y - 0.8 x, so it has no flux through the walls.
  const std::string density = "(1 + exp(-(pi^2 + 0.36)/2*t)*cos(pi*x)*cos(y - 0.8*x))/(2*pi)";
  expect_order(
      sde("'0', '0'", "[1, 0], [0.8, 0.6]", "density = '" + density + "'", "end = 0.1",
          bounds("x", "0", "1", "'reflecting'") + bounds("y", "0", "'2*pi'", "'periodic'")),
      {{.knots = {0, 1}, .ends = {End::wall, End::wall}},
       {.knots = {0, 2 * std::numbers::pi}, .ends = {End::periodic, End::periodic}}},
      density, {24, 48, 96}, 4.5, 8.5);
}

TEST(Order, HighWhereTheNoiseVanishes) {
  // Laguerre's first mode, on a density that goes as x^(1/2) and so is smooth in sqrt(x).
  const std::string laguerre = "sqrt(x)*exp(-x)*(1 + 0.5*exp(-t)*(x - 1.5))*2/sqrt(pi)";
  expect_order(sde("'1.5 - x'", "['sqrt(2*x)']", "density = '" + laguerre + "'", "end = 1",
                   bounds("x", "0", "", "'reflecting'")),
               {{.knots = {0, 6.5}, .ends = {End::mirror, End::far}}}, laguerre, {32, 48, 72}, 7.0,
               9.0);
  expect_order(sde("'0'", "['sqrt(2*x)']", "density = 'exp(-x)'", "end = 1",
                   bounds("x", "0", "", "'absorbing'")),
               {{.knots = {0, 9}, .ends = {End::absorbing_mirror, End::far}}},
               "exp(-x/(1 + t))/(1 + t)^2", {48, 72, 108}, 4.0, 9.5);
}

const std::string driven =
    sde("'-(1 + t)*x + 1 + t'", "['sqrt(2 + 2*t)']", "mean = [0]\ncovariance = [[0.5]]", "end = 1");
const std::string driven_density = normal("x", "1 - exp(-t - t^2/2)", "1 - 0.5*exp(-2*t - t^2)");

TEST(Order, AtLeastFourInTime) {
  // A method of order 4 needs 10 times the steps for an error 10,000 times smaller.
  const Problem problem = problem_from_toml(
      sde("'2*cos(3*t) - x'", "[1]", "mean = [0]\ncovariance = [[0.5]]", "end = 3"));
  const std::string exact = normal("x", "(cos(3*t) + 3*sin(3*t) - exp(-t))/5", "0.5");
  const GridPlan plan = plan_of({stretched}, 400);
  std::vector<double> steps;
  for (const double allowed : {1e-6, 1e-8, 1e-10}) {
    EXPECT_LT(error_on(problem, plan, exact, allowed), allowed);
    GridSolver solver(Communicator::self(), problem.model, plan, {allowed, 3.0});
    solver.advance_to(3.0, [&, count = &steps.emplace_back(0.0)](double /*t*/) { ++*count; });
  }
  EXPECT_GT(std::log(100.0) / std::log(steps[1] / steps[0]), 3.7);
  EXPECT_GT(std::log(100.0) / std::log(steps[2] / steps[1]), 3.7);
}

TEST(TimeStepping, PetscsOptionsChooseTheIntegrator) {
  const Problem problem = problem_from_toml(driven);
  const GridPlan plan = plan_of({stretched}, 128);
  EXPECT_LT(error_on(problem, plan, driven_density, 1e-8), 2e-7);
  for (const char* options :
       {"-ts_type arkimex", "-ts_type rk", "-ts_type bdf -ts_bdf_order 4 -pc_type ilu"}) {
    check(PetscOptionsInsertString(nullptr, options));
    EXPECT_LT(error_on(problem, plan, driven_density, 1e-8), 2e-7) << options;
  }
  // A method of first order with long steps shows that the options do take effect.
  check(PetscOptionsInsertString(nullptr, "-ts_type beuler -ts_adapt_type none -ts_dt 0.05"));
  EXPECT_GT(error_on(problem, plan, driven_density, 1e-8), 1e-3);
  check(PetscOptionsClear(nullptr));
}

}  // namespace
}  // namespace fisherflow
