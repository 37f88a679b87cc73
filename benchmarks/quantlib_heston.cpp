// Time to a given worst error in 13 one-year puts under Heston's model: the grid, with the puts as
// expectations, against QuantLib's forward solver.

#include <fmt/format.h>
#include <slepcsys.h>

#include <cmath>

#include "fisherflow/core/petsc.hpp"
#include "fisherflow/grid/solve.hpp"
#include "peers/quantlib_forward.hpp"
#include "support/cases.hpp"
#include "timing.hpp"

namespace fisherflow {
namespace {

namespace peer = quantlib_forward;

struct Contest {
  const char* name;  ///< Of the shipped case.
  peer::Heston model;
  double target;
  std::vector<std::size_t> points;  ///< Ours.
  const char* tuning;
  peer::Settings theirs;
};

constexpr peer::Heston holds{1.5, 0.04, 0.3, -0.7};
constexpr peer::Heston violated{1.15, 0.0348, 0.39, -0.64};

/// The best of 96 choices of round values, judged against the exact prices. Finer grids with these
/// bounds stay above 2e-3.
constexpr peer::Settings holds_round{70, 100, 25, 1.5, 0.7, 0.05, 5e-4, 0.3, 1e-3, 0.5, 0.003, 4};

/// These meshes and steps were fitted to the exact prices by least squares, so that its errors
/// cancel as far as they can. Each is the smallest grid that then met the target, or the closest.
constexpr peer::Settings holds_coarse{40,        50,        14,          1.12593,
                                      1.0734,    0.0357758, 0.000496313, 0.186045,
                                      0.0292562, 5.79695,   0.002339,    5.34316};
constexpr peer::Settings holds_fine{140,       260,       50,          1.88567,
                                    0.649004,  0.0563883, 0.000257263, 0.194583,
                                    0.0455185, 0.999333,  0.00507361,  8.23437};
constexpr peer::Settings violated_fine{140,         260,       50,          2.14636,
                                       5.23791,     0.0291066, 7.76946e-06, 0.288336,
                                       4.81041e-05, 0.0737025, 0.00194568,  15.0646};

/// With Feller's condition violated, the fitted error halves as the cost triples. It would take far
/// more than this to go from 2e-3 to 1e-4.
peer::Settings doubled(peer::Settings settings) {
  settings.x_points *= 2;
  settings.v_points *= 2;
  settings.steps *= 2;
  return settings;
}

std::vector<Contest> contests() {
  return {
      {"heston", holds, 1e-3, {28, 16}, "round", holds_round},
      {"heston", holds, 1e-3, {28, 16}, "fitted", holds_coarse},
      {"heston", holds, 1e-4, {38, 18}, "fitted", holds_fine},
      {"heston_feller_violated", violated, 1e-3, {36, 18}, "fitted", violated_fine},
      {"heston_feller_violated", violated, 1e-4, {64, 40}, "doubled", doubled(violated_fine)},
  };
}

Problem puts_problem(const std::string& name) {
  Problem problem = shipped_problem(name, {"time.outputs=1"});
  problem.expectations.clear();
  const Expr asset = call(Function::exp, {Expr::variable(0)});
  for (const double strike : peer::strikes) {
    const Expr put = std::exp(-peer::rate) * call(Function::max, {strike - asset, 0.0});
    problem.expectations.push_back({fmt::format("put_{}", strike), {put}});
  }
  return problem;
}

double worst_error(const std::vector<double>& prices, const std::vector<double>& exact) {
  double worst = 0.0;
  for (std::size_t k = 0; k < exact.size(); ++k) {
    const double error = std::abs(prices.at(k) - exact[k]);
    if (!(error <= worst)) worst = error;
  }
  return worst;
}

/// Prints one line, and tells whether the grid met the target. Where QuantLib misses it, the
/// speed-up is a lower bound.
bool run(const Contest& contest) {
  const std::vector<double> exact = peer::fourier_puts(contest.model);
  std::vector<double> prices;
  const double their_seconds =
      best_seconds([&] { prices = peer::forward_puts(contest.model, contest.theirs); });
  const double their_error = worst_error(prices, exact);

  const Problem problem = puts_problem(contest.name);
  const GridOptions options{.tolerance = 1e-4, .points = contest.points};
  const double our_seconds = best_seconds([&] {
    prices =
        GridSolution(Communicator::self(), problem, options).reports().at(1).summary.expectations;
  });
  const double our_error = worst_error(prices, exact);

  fmt::print("{:<24}{:>8.0e}{:>10}{:>16.1e}{:>10.2f}{:>12.1e}{:>10.2f}{:>12}\n", contest.name,
             contest.target, contest.tuning, their_error, 1e3 * their_seconds, our_error,
             1e3 * our_seconds,
             fmt::format("{}{:.1f}", their_error > contest.target ? "over " : "",
                         their_seconds / our_seconds));
  return our_error <= contest.target;
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  fisherflow::check(SlepcInitialize(&argc, &argv, nullptr, nullptr));
  fmt::print("{:<24}{:>8}{:>10}{:>16}{:>10}{:>12}{:>10}{:>12}\n", "case", "target", "settings",
             "QuantLib error", "ms", "our error", "ms", "speed-up");
  bool accurate = true;
  for (const auto& contest : fisherflow::contests())
    accurate = fisherflow::run(contest) && accurate;
  fisherflow::check(SlepcFinalize());
  return accurate ? 0 : 1;
}
