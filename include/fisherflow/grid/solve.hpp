#pragma once

#include <complex>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/sink.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

inline constexpr std::size_t max_grid_dimension = 3;

struct GridOptions {
  /// Bound on the L1 error at each output time after the start.
  double tolerance = 1e-6;

  /// Fixes the points on each axis. The error is then estimated, but not held to the tolerance.
  std::vector<std::size_t> points{};

  /// Whether the result holds the full density, beside its marginals. Unset: if under 1 GiB.
  std::optional<bool> keep_density{};

  /// How many of the generator's slowest decay rates and eigenfunctions to find.
  std::size_t modes = 0;

  /// Bytes that all ranks together may use. Unset: most of what the machines have free.
  std::optional<double> memory{};

  /// A tolerance that needs more points than this, in all, is given up. PETSc's indices have 32
  /// bits.
  double most_points = 1.5e9;

  /// Whether `GridSolution::replay` will be called. If not, densities are kept only for the result.
  bool will_replay = true;
};

/// What is known at one output time.
struct GridReport {
  Summary summary;
  double error_estimate = 0.0;  ///< In L1.
  double negative_mass = 0.0;
  double edge_mass = 0.0;  ///< Near the edges of the box that are not the domain's, or past them.
  std::vector<std::vector<double>> marginals{};  ///< For each state, its density on the axis.

  /// For each absorbing side, by state and the lower one first: mass so far, and its rate.
  std::vector<double> absorbed{};
  std::vector<double> flux{};
};

/// This rank's share of a density, in the user's coordinates. It may be empty. The integral of a
/// smooth f is the sum, over ranks and nodes, of f * density * weights.
struct DensityShare {
  const Matrix& points;  ///< A row for each state.
  std::span<const double> weights;
  std::span<const double> density;  ///< Its tails may be slightly negative.
};

struct GridSnapshot {
  std::size_t output = 0;  ///< Index into the problem's times.
  DensityShare fine;

  /// The same density from a coarser grid. The error of anything computed from `fine` is about
  /// `error_factor` times its change from `coarse`.
  DensityShare coarse;
  double error_factor = 1.0;
};

struct Refinement;

/// The density of a problem at its output times, from a grid that has been refined to a tolerance.
class GridSolution {
 public:
  /// Plans, solves and refines. Collective. A numerical failure does not throw: see `failure`.
  /// @throws InputError, on every rank.
  GridSolution(const Communicator& comm, const Problem& problem, const GridOptions& options,
               const Progress& progress = ignore_progress, const Checkpoint& checkpoint = {});
  GridSolution(GridSolution&&) noexcept;
  GridSolution& operator=(GridSolution&&) noexcept;
  ~GridSolution();

  /// Empty if every output time was reached and checked; otherwise the cause.
  [[nodiscard]] const std::string& failure() const;

  /// One for each output time that can be vouched for, the same on every rank.
  [[nodiscard]] const std::vector<GridReport>& reports() const;

  /// The mean time from the start until absorption; NaN if it is not known.
  [[nodiscard]] double mean_exit_time() const;

  /// The slowest decay rates that were asked for.
  [[nodiscard]] std::vector<std::complex<double>> decay_rates() const;

  [[nodiscard]] std::vector<std::size_t> points() const;
  [[nodiscard]] double compute_seconds() const;

  /// Shows the density at each reported time, in order. Collective, and so may `visit` be.
  /// Densities that were too large to keep are computed again.
  void replay(const std::function<void(const GridSnapshot&)>& visit) const;

  /// Writes the group /grid. Collective.
  void write(Sink& sink) const;

 private:
  std::unique_ptr<const Refinement> result_;
};

/// The first grid that would be tried, and the memory it needs, as lines for a person to read.
[[nodiscard]] std::string describe_grid(const Problem& problem, const GridOptions& options);

}  // namespace fisherflow
