// The matrix-free operator on 192^3 points, against this machine's measured limits. Run it on 2
// ranks of an otherwise idle machine: rank 0 first works alone, then all ranks together.

#include <fmt/format.h>
#include <slepcsys.h>
#include <sys/resource.h>

#include <array>
#include <thread>
#include <xsimd/xsimd.hpp>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/grid/solver.hpp"
#include "support/cases.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t side = 192;
constexpr double points = side * side * side;

/// One term of the series on the rotated wells reads the masses and three velocities, and reads and
/// writes two more arrays. The stencils take 2 x 9 + 2 x 8 operations on each axis, the series 6.
constexpr double bytes_a_point = 8 * sizeof(double);
constexpr double flops_a_point = 3 * 34 + 6;

template <class Work>
double least_seconds(const Communicator& comm, int runs, Work work) {
  double least = INFINITY;
  for (int run = 0; run < runs; ++run) {
    MPI_Barrier(comm.raw());
    const Stopwatch watch;
    work();
    least = std::min(least, comm.max(watch.seconds()));
  }
  return least;
}

/// Bytes a second of STREAM's triad, in place, over all ranks.
double stream_rate(const Communicator& comm) {
  const std::size_t size = 48'000'000 / comm.size();
  Field a(size);
  const Field b(size);
  const Field c(size);
  const double seconds = least_seconds(comm, 8, [&] {
    double* const x = a.data();
    const double* const y = b.data();
    const double* const z = c.data();
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) x[i] += y[i] + 3.0 * z[i];
  });
  return 4.0 * sizeof(double) * static_cast<double>(size) * comm.size() / seconds;
}

/// Operations a second of one core on fused multiply-adds.
double peak_flops() {
  using Batch = xsimd::batch<double>;
  constexpr int rounds = 2'000'000;
  std::array<Batch, 12> chains{};
  for (std::size_t k = 0; k < chains.size(); ++k) chains[k] = Batch(static_cast<double>(k));
  const double seconds = least_seconds(Communicator::self(), 10, [&] {
    auto local = chains;
    for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Batch& chain : local) chain = xsimd::fma(chain, Batch(0.999), Batch(0.001));
    }
    chains = local;
  });
  for (const Batch& chain : chains) {
    if (xsimd::any(xsimd::isnan(chain))) return 0.0;  // Uses the results.
  }
  return 2.0 * Batch::size * chains.size() * rounds / seconds;
}

double seconds_a_term(const Communicator& comm, const Problem& problem) {
  const GridPlan plan(3, {.knots = {-3.0, -1.0, 1.0, 3.0}, .points = side});
  GridSolver solver(comm, problem.model, plan, {.error = 1e-3});
  Field previous = solver.layout().make_field();
  Field sum = solver.layout().make_field();
  const Update term{4.0 / solver.generator()->radius(), 2.0, -1.0, &sum, 0.1};
  return least_seconds(comm, 20, [&] {
    solver.generator()->apply(solver.masses(), previous, term);
    std::swap(solver.masses(), previous);
  });
}

/// Waits without spinning, so as to leave the machine to rank 0.
void rest(const Communicator& comm) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(comm.raw(), &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

void run(const Communicator& world) {
  const Problem problem = shipped_problem("rotated_wells", {"time.end=0.01", "time.outputs=1"});
  const GridSolution whole(world, problem, {.points = {side, side, side}, .keep_density = false});
  const double memory = world.sum(peak_bytes()) / points;

  std::array<double, 3> alone{};
  if (world.rank() == 0) {
    alone = {seconds_a_term(Communicator::self(), problem), stream_rate(Communicator::self()),
             peak_flops()};
  }
  rest(world);
  const double together = seconds_a_term(world, problem);
  const double stream_together = stream_rate(world);
  if (world.rank() != 0) return;
  const auto [term, stream, flops] = alone;
  const double roofline = std::max(bytes_a_point / stream, flops_a_point / flops);
  fmt::print(
      "one rank: {:.2f} ns a point; roofline {:.2f} ns ({:.1f} GB/s, {:.1f} Gflop/s); ratio "
      "{:.2f}\n",
      1e9 * term / points, 1e9 * roofline, stream / 1e9, flops / 1e9, term / points / roofline);
  fmt::print("{} ranks: {:.2f} times as fast; STREAM {:.2f} times\n", world.size(), term / together,
             stream_together / stream);
  fmt::print("a whole solve with its error estimate: {:.0f} bytes a point {}\n", memory,
             whole.failure());
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  fisherflow::check(SlepcInitialize(&argc, &argv, nullptr, nullptr));
  fisherflow::run(fisherflow::Communicator::world());
  return SlepcFinalize();
}
