#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/finite/chain.hpp"
#include "fisherflow/io/finite_case.hpp"
#include "run/commands/small_result.hpp"

namespace fisherflow {
namespace {

Dataset reached_times(const std::vector<double>& times, std::size_t count) {
  return {"time",
          {{"time", count}},
          std::vector(times.begin(), times.begin() + static_cast<long>(count))};
}

Outcome move_law(const FlowCase& input, Record& record) {
  const SimplexFlow flow = input.kappa ? lagrangian_motion(input.functional, *input.kappa,
                                                           input.start, input.score, input.times)
                                       : gradient_flow(input.functional, input.start, input.times);
  const Dimension time{"time", flow.path.size()};
  record = {"flow",
            {},
            {reached_times(input.times, time.size),
             {"path", {time, {"point", input.start.size()}}, flat(flow.path)},
             {"functional", {time}, flow.functional},
             {"speed", {time}, flow.speed}}};
  std::vector<double> energy;
  std::vector<std::vector<double>> rows;
  for (std::size_t k = 0; k < time.size; ++k) {
    energy.push_back(flow.speed[k] * flow.speed[k] / 2.0 -
                     input.kappa.value_or(0.0) * flow.functional[k]);
    rows.push_back({input.times[k], flow.functional[k], input.kappa ? energy[k] : flow.speed[k]});
    rows[k].insert(rows[k].end(), flow.path[k].begin(), flow.path[k].end());
  }
  if (input.kappa) record.datasets.push_back({"energy", {time}, energy});
  return {format_rows(join_cells({{"t", "functional", input.kappa ? "energy" : "speed"},
                                  numbered("q", input.start.size())}),
                      rows),
          flow.failure};
}

Outcome optimise(const AscentCase& input, const Progress& progress, Record& record) {
  const AscentProblem& problem = input.problem;
  const Ascent ascent = ascend(problem, progress);

  const Dimension time{"time", ascent.means.size()};
  const Dimension state{"state", problem.spins};
  record = {"ascent",
            {{"samples", static_cast<std::int64_t>(problem.samples)}},
            {reached_times(problem.times, time.size),
             {"state", {state}, input.spins},
             {"mean", {time, state}, flat(ascent.means)},
             {"expectation", {time}, ascent.expectation},
             {"variance", {time}, ascent.variance},
             {"best_state", {state}, ascent.best_state},
             {"best_value", {}, flat(ascent.best_value)}}};
  if (!problem.family.empty()) {
    std::vector<std::string> products;
    for (const SpinSet& set : problem.family) products.push_back(product_name(set, input.spins));
    const Dimension statistic{"statistic", products.size()};
    record.datasets.insert(record.datasets.end(),
                           {{"statistic", {statistic}, products},
                            {"theta", {time, statistic}, flat(ascent.theta)},
                            {"theta_rate", {time, statistic}, flat(ascent.theta_rate)}});
  }
  std::vector<std::vector<double>> rows;
  for (std::size_t k = 0; k < time.size; ++k)
    rows.push_back({problem.times[k], ascent.expectation[k], std::sqrt(ascent.variance[k])});
  std::string signs;
  for (const std::int64_t spin : ascent.best_state) signs += spin > 0 ? '+' : '-';
  return {format_rows({"t", "expectation", "deviation"}, rows) +
              fmt::format("{} state {:.60}{}, of value {:.9g}\n",
                          problem.samples > 0 ? "best" : "likeliest", signs,
                          signs.size() > 60 ? "..." : "", ascent.best_value),
          ascent.failure};
}

Outcome describe_graph(const GraphCase& input, Record& record) {
  const StateSpace space(Communicator::self(), input.spins.size(),
                         std::size_t{1} << input.spins.size());
  StateVector joint = space.vector();
  fill_law(space, input.law, joint);
  std::vector<double> law(joint.local().begin(), joint.local().end());
  try {
    law = conditional_law(std::move(law), input.given_set, input.given_state);
  } catch (const InputError& error) {
    throw InputError(fmt::format("query.given: {}", error.what()));
  }
  Record expectations{"expectations"};
  std::string report;
  const std::vector<double> all_moments = moment_coordinates(law);
  for (const auto& [name, polynomial] : input.expectations) {
    double sum = 0.0;
    for (const auto& [set, coefficient] : polynomial)
      sum += coefficient * all_moments[mask_of(set)];
    expectations.datasets.push_back({name, {}, flat(sum)});
    report += fmt::format("{} = {:.9g}\n", name, sum);
  }

  law = marginal_law(law, input.marginal);
  std::vector<std::string> kept;
  for (const std::uint32_t spin : input.marginal) kept.push_back(input.spins[spin]);
  const std::vector<double> moments = moment_coordinates(law);
  const std::vector<double> theta = exponential_coordinates(law);
  const Dimension set{"set", law.size()};
  record = {"graph",
            {},
            {{"state", {{"state", kept.size()}}, kept},
             {"probability", {{"point", law.size()}}, law},
             {"polynomial", {set}, polynomial_coordinates(law)},
             {"moment", {set}, moments},
             {"theta", {set}, theta}}};
  if (!input.expectations.empty()) record.groups.push_back(expectations);
  std::vector<TextRow> rows{{"product", "moment", "theta"}};
  for (Mask mask = 1; mask < law.size(); ++mask) {
    if (law.size() > 16 && std::popcount(mask) > 1) continue;
    SpinSet spins;
    for (Mask rest = mask; rest != 0; rest &= rest - 1) spins.push_back(std::countr_zero(rest));
    rows.push_back({product_name(spins, kept), fmt::format("{:.9f}", moments[mask]),
                    std::isnan(theta[mask]) ? "none" : fmt::format("{:.9f}", theta[mask])});
  }
  return {format_table(rows) + report};
}

}  // namespace

Outcome run_flow(const Context& context) {
  const Case& input = context.input;
  const Stopwatch watch;
  Record record;
  Outcome outcome;
  context.comm.agree([&] {
    if (input.has("flow"))
      outcome = move_law(read_flow_case(input), record);
    else if (input.has("ascent"))
      outcome = optimise(read_ascent_case(input), context.progress, record);
    else
      outcome = describe_graph(read_graph_case(input), record);
  });
  return finish(context, std::move(record), watch, outcome);
}

}  // namespace fisherflow
