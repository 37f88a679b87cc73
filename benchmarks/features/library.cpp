// usage: library COMMAND CASE
// Prints the seconds of one call of a command from a program that is already running, and the last
// mean of the first state. With no arguments it only starts and ends PETSc, as any PETSc program
// must.

#include <fmt/format.h>

#include <string_view>

#include "../timing.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/runtime.hpp"
#include "fisherflow/study/members.hpp"

namespace fisherflow {
namespace {

Summary last_summary(std::string_view command, const Case& input) {
  const Problem problem = make_problem(input);
  const Communicator self = Communicator::self();
  if (command == "solve") return GridSolution(self, problem, input.grid).reports().back().summary;
  if (command == "sample") {
    return sample_paths(self, problem, input.sample).reports.back().estimate.summary;
  }
  return Projection(problem, project_members(self, problem, input.members).back()).summaries.back();
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  using namespace fisherflow;
  Runtime runtime;
  runtime.start_petsc({});
  if (argc != 3) return 0;
  const std::string text = read_case_text(argv[2]);
  Summary summary;
  const double seconds =
      best_seconds([&] { summary = last_summary(argv[1], parse_case(text, argv[2])); }, 0.3);
  fmt::print("{} {}\n", seconds, summary.moments.mean.front());
}
