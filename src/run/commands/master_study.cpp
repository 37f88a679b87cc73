#include <fmt/format.h>

#include "fisherflow/io/finite_case.hpp"
#include "fisherflow/run/geometry_commands.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {

Outcome run_master_study(const Context& context) {
  MasterProblem problem;
  context.comm.agree([&] { problem = read_master_case(context.input); });
  std::vector<TextRow> rows{{"member", "dimension", "KL", "best KL", "Hellinger", "residual"}};
  std::string failure;
  for (const MasterScore& score :
       study_master(context.comm, problem, context.sink, context.progress,
                    context.checkpoint.within("master"))) {
    rows.push_back({score.member, fmt::format("{}", score.dimension), format_error(score.kl),
                    format_error(score.best_kl), format_error(score.hellinger),
                    format_error(score.residual), score.failure.empty() ? "" : "failed"});
    if (!score.failure.empty())
      failure += fmt::format("{}{}: {}", failure.empty() ? "" : "; ", score.member, score.failure);
  }
  return {fmt::format("{} states, at t = {:g}:\n{}", problem.states, problem.times.back(),
                      format_table(rows)),
          failure};
}

}  // namespace fisherflow
