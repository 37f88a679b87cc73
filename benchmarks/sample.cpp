// The cost of one step of one path, and of a whole run with the steps that the program chooses.

#include "fisherflow/sampling/sample.hpp"

#include <fmt/format.h>
#include <mpi.h>

#include "support/cases.hpp"
#include "timing.hpp"

int main(int argc, char** argv) {
  using namespace fisherflow;
  MPI_Init(&argc, &argv);
  fmt::print("{:<26}{:>8}{:>12}{:>16}{:>22}\n", "paths", "states", "ns a step", "chosen steps",
             "s for 100000 paths");
  for (const char* name :
       {"double_well", "ornstein_uhlenbeck", "rotated_wells", "heston", "heston_feller_violated"}) {
    const Problem problem = shipped_problem(name);
    SampleResult result;
    const auto seconds = [&](const SampleOptions& options) {
      return best_seconds([&] { result = sample_paths(Communicator::self(), problem, options); },
                          0.5);
    };
    const SampleOptions fixed{.paths = 50'000,
                              .step = (problem.times.back() - problem.model.start) / 200.0};
    const double total = seconds(fixed);
    const double each = total / static_cast<double>(fixed.paths * result.steps);
    const double whole = seconds({});
    fmt::print("{:<26}{:>8}{:>12.1f}{:>16}{:>22.3f}\n", name, problem.model.dimension(), 1e9 * each,
               result.steps, whole);
  }
  MPI_Finalize();
}
