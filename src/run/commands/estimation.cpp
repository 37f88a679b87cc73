#include "fisherflow/run/estimation.hpp"

#include <fmt/format.h>

#include <cmath>

#include "fisherflow/filter/maximum_likelihood.hpp"
#include "fisherflow/io/estimation_case.hpp"
#include "fisherflow/run/filter.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

std::string report_of(const EstimationProblem& problem, const ParameterEstimate& estimate) {
  std::vector<TextRow> rows{{"parameter", "start", "estimate", "standard error"}};
  for (std::size_t i = 0; i < estimate.values.size(); ++i) {
    const double error = estimate.standard_error(i);
    const std::string remark = estimate.on_bound[i] ? "on its bound" : "not determined";
    rows.push_back({problem.free.names[i],
                    fmt::format("{:.7g}", problem.start[problem.free.indices[i]]),
                    fmt::format("{:.7g}", estimate.values[i]),
                    std::isnan(error) ? remark : fmt::format("{:.3g}", error)});
  }
  return format_table(rows) +
         fmt::format("log-likelihood {:.6f} by {}, after {} evaluations, {:.3g} s\n\n",
                     estimate.log_likelihood, estimate.method, estimate.evaluations,
                     estimate.compute_seconds);
}

}  // namespace

FittedCase fit_case(const Context& context, const FilterCase& settings, const Observations& data) {
  const Case& input = context.input;
  const EstimationCase wanted = read_estimation_case(input, settings.methods);
  const double interval = usual_interval(data, input.times.front());
  const EstimationProblem problem{[&](std::span<const double> parameters) {
                                    return make_filter_problem(input, settings.observation,
                                                               parameters, interval);
                                  },
                                  input.parameters, wanted.free, wanted.method, data};
  const ParameterEstimate estimate = maximise_likelihood(context.comm, problem, context.progress,
                                                         context.checkpoint.within("estimation"));
  context.sink.write("/", estimate_record(problem, estimate));

  // Reading the case again brings the estimates to every formula, the expectations among them.
  std::vector<std::string> overrides;
  for (std::size_t i = 0; i < estimate.values.size(); ++i) {
    overrides.push_back(
        fmt::format("parameters.{}={:.17e}", wanted.free.names[i], estimate.values[i]));
  }
  FittedCase fitted{.input = {}, .outcome = {report_of(problem, estimate)}};
  context.comm.agree([&] { fitted.input = parse_case(input.text, input.name, overrides); });
  if (!estimate.failure.empty()) {
    fitted.outcome.failure = "the likelihood's maximum was not reached: " + estimate.failure;
  }
  return fitted;
}

}  // namespace fisherflow
