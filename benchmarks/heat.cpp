// Time to L1 error 1e-4 on the heat case: the grid against Crank-Nicolson with CG and ILU in PETSc.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <petscksp.h>
#include <slepcsys.h>

#include <array>
#include <cmath>
#include <numbers>

#include "fisherflow/core/petsc.hpp"
#include "fisherflow/grid/solve.hpp"
#include "support/cases.hpp"
#include "timing.hpp"

namespace fisherflow {
namespace {

constexpr double target = 1e-4;
constexpr double k_xx = 0.7625;
constexpr double k_xy = 0.95 * std::numbers::sqrt3 / 4.0;
constexpr double k_yy = 0.2875;

double exact(double x, double y, double t) {
  const auto bump = [t](double u, double v, double variance) {
    const double a = variance + 2.0 * k_xx * t;
    const double b = 2.0 * k_xy * t;
    const double c = variance + 2.0 * k_yy * t;
    const double determinant = a * c - b * b;
    return std::exp(-(c * u * u - 2.0 * b * u * v + a * v * v) / (2.0 * determinant)) /
           (2.0 * std::numbers::pi * std::sqrt(determinant));
  };
  return 0.5 * (bump(x + 1.0, y, 0.2) + bump(x - 1.0, y - 0.5, 0.1));
}

/// The baseline's cheapest settings that meet the target, from a search over all of them.
namespace baseline {

constexpr PetscInt nx = 278;
constexpr PetscInt ny = 327;
constexpr double hx = 0.046;
constexpr double hy = 0.0253;
constexpr int steps = 32;
constexpr double solver_tolerance = 1e-6;

double exact_at(PetscInt node, double t) {
  const PetscInt column = node % nx;
  const PetscInt row = node / nx;
  return exact(-6.5 + hx * column, -3.95 + hy * row, t);
}

/// I - (dt / 2) div K grad, on the axes and on the diagonal that the fibres follow.
Owned<Mat, MatDestroy> implicit_matrix() {
  struct Link {
    PetscInt di;
    PetscInt dj;
    double weight;
  };
  constexpr double half_step = 0.5 / steps;
  constexpr double d = half_step * k_xy / (hx * hy);
  constexpr double a = half_step * k_xx / (hx * hx) - d;
  constexpr double b = half_step * k_yy / (hy * hy) - d;
  constexpr std::array<Link, 7> links{{{-1, -1, -d},
                                       {0, -1, -b},
                                       {-1, 0, -a},
                                       {0, 0, 1.0 + 2.0 * (a + b + d)},
                                       {1, 0, -a},
                                       {0, 1, -b},
                                       {1, 1, -d}}};
  Mat raw = nullptr;
  check(MatCreateSeqAIJ(PETSC_COMM_SELF, nx * ny, nx * ny, links.size(), nullptr, &raw));
  Owned<Mat, MatDestroy> matrix(raw);
  std::array<PetscInt, links.size()> columns{};
  std::array<double, links.size()> values{};
  for (PetscInt node = 0; node < nx * ny; ++node) {
    for (std::size_t k = 0; k < links.size(); ++k) {
      const PetscInt i = node % nx + links[k].di;
      const PetscInt j = node / nx + links[k].dj;
      columns[k] = i >= 0 && i < nx && j >= 0 && j < ny ? j * nx + i : -1;
      values[k] = links[k].weight;
    }
    check(MatSetValues(raw, 1, &node, links.size(), columns.data(), values.data(), INSERT_VALUES));
  }
  check(MatAssemblyBegin(raw, MAT_FINAL_ASSEMBLY));
  check(MatAssemblyEnd(raw, MAT_FINAL_ASSEMBLY));
  return matrix;
}

Owned<Vec, VecDestroy> view_of(std::vector<double>& values) {
  Vec raw = nullptr;
  check(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, nx * ny, values.data(), &raw));
  return Owned<Vec, VecDestroy>(raw);
}

/// Each step solves for the density at its middle, from a guess that is extrapolated in time.
std::vector<double> solve() {
  std::vector<double> density(std::size_t{nx} * ny);
  for (PetscInt node = 0; node < nx * ny; ++node) density[node] = exact_at(node, 0.0);
  std::vector<double> guess = density;
  const auto p = view_of(density);
  const auto middle = view_of(guess);
  const auto matrix = implicit_matrix();

  KSP raw = nullptr;
  check(KSPCreate(PETSC_COMM_SELF, &raw));
  const Owned<KSP, KSPDestroy> solver(raw);
  PC preconditioner = nullptr;
  check(KSPSetOperators(raw, matrix.get(), matrix.get()));
  check(KSPSetType(raw, KSPCG));
  check(KSPGetPC(raw, &preconditioner));
  check(PCSetType(preconditioner, PCILU));
  check(KSPSetTolerances(raw, solver_tolerance, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  check(KSPSetInitialGuessNonzero(raw, PETSC_TRUE));
  for (int step = 0; step < steps; ++step) {
    check(KSPSolve(raw, p.get(), middle.get()));
    check(VecAXPBY(p.get(), 2.0, -1.0, middle.get()));
    check(VecAXPBY(middle.get(), 2.0, -1.0, p.get()));
  }
  return density;
}

double error_of(const std::vector<double>& density) {
  double sum = 0.0;
  for (PetscInt node = 0; node < nx * ny; ++node)
    sum += std::abs(density[node] - exact_at(node, 1.0));
  return sum * hx * hy;
}

}  // namespace baseline

double error_of(const GridSolution& solution) {
  double error = std::numeric_limits<double>::infinity();
  solution.replay([&](const GridSnapshot& snapshot) {
    if (snapshot.output == 0) return;
    const DensityShare& share = snapshot.fine;
    error = 0.0;
    for (std::size_t k = 0; k < share.weights.size(); ++k) {
      error += share.weights[k] *
               std::abs(share.density[k] - exact(share.points(0, k), share.points(1, k), 1.0));
    }
  });
  return error;
}

bool run() {
  std::vector<double> density;
  const double peer = best_seconds([&] { density = baseline::solve(); }, 2.0);
  bool accurate = true;
  const auto print = [&](const std::string& method, double error, double seconds) {
    fmt::print("{:<48}{:>10.1e}{:>10.2f}{:>10.0f}\n", method, error, 1e3 * seconds, peer / seconds);
    accurate = accurate && error <= target;
  };
  fmt::print("{:<48}{:>10}{:>10}{:>10}\n", "heat case", "L1 error", "ms", "speed-up");
  print(
      fmt::format("Crank-Nicolson, {} x {}, {} steps", baseline::nx, baseline::ny, baseline::steps),
      baseline::error_of(density), peer);

  const Problem problem = shipped_problem("heat", {"time.outputs=1"});
  for (const GridOptions& options :
       {GridOptions{.tolerance = target, .points = {48, 32}}, GridOptions{.tolerance = target}}) {
    const auto solve = [&] { return GridSolution(Communicator::self(), problem, options); };
    const GridSolution solution = solve();
    print(fmt::format("fisherflow, {} given, {}", options.points.empty() ? "tolerance" : "points",
                      fmt::join(solution.points(), " x ")),
          error_of(solution), best_seconds(solve));
  }
  return accurate;
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  fisherflow::check(SlepcInitialize(&argc, &argv, nullptr, nullptr));
  const bool accurate = fisherflow::run();
  fisherflow::check(SlepcFinalize());
  return accurate ? 0 : 1;
}
