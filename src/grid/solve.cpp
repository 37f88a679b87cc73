#include "fisherflow/grid/solve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/program.hpp"
#include "grid/mesh/cardinal.hpp"
#include "grid/mesh/transfer.hpp"
#include "grid/planning/request.hpp"
#include "grid/stages.hpp"

namespace fisherflow {
namespace {

/// A rank's nodes as a quadrature rule in the user's coordinates.
class Nodes {
 public:
  Nodes(const Refinement& result, const GridPlan& plan)
      : layout(result.comm, result.problem.model, plan) {
    layout.owned().for_each([&](const Index& node) {
      double weight = 1.0;
      double volume = 1.0;
      for (std::size_t i = 0; i < layout.dimension(); ++i) {
        const int k = node[layout.slot(i)];
        weight *= layout.axis(i).weight(k);
        volume *= layout.axis(i).norm(k) * layout.axis(i).node(k)[1];
      }
      weights.push_back(weight);
      inverse_volumes_.push_back(weight == 0.0 ? 0.0 : 1.0 / volume);
    });
  }

  [[nodiscard]] std::vector<double> density(std::vector<double> masses) const {
    std::ranges::transform(masses, inverse_volumes_, masses.begin(), std::multiplies<>());
    return masses;
  }

  /// This rank's share of a dataset over the axes, at one index of a leading dimension if given.
  [[nodiscard]] Block block(std::string name, const Model& model, std::span<const double> values,
                            const std::optional<Dimension>& leading = {},
                            std::size_t index = 0) const {
    return filled(grid_share(std::move(name), model, layout), values, leading, index);
  }

  Layout layout;
  std::vector<double> weights;

 private:
  std::vector<double> inverse_volumes_;
};

/// A stage's frame as masses on the grid of the results.
std::vector<double> regridded(const Refinement& result, std::size_t output, const SolveStage& stage,
                              const MassFrame& frame, const Layout& to) {
  const Model& model = result.problem.model;
  if (output == 0 && model.initial.kind == InitialLaw::Kind::point) {
    std::vector<double> masses(to.owned().size());
    to.pack(initial_masses(to, model, 0.0), masses);
    return masses;
  }
  const Layout from(result.comm, model, stage.plan_at(result.problem.times[output]));
  Field masses = from.make_field();
  from.unpack(frame.fine, masses);
  return Transfer(from, to)(masses);
}

/// One field of every report, end to end.
template <class Field>
std::vector<double> series(const std::vector<GridReport>& reports, Field field) {
  std::vector<double> values;
  for (const GridReport& report : reports) {
    if constexpr (std::is_same_v<std::decay_t<std::invoke_result_t<Field, const GridReport&>>,
                                 double>) {
      values.push_back(std::invoke(field, report));
    } else {
      std::ranges::copy(std::invoke(field, report), std::back_inserter(values));
    }
  }
  return values;
}

void add_axes(Record& record, const Refinement& result, const Dimension& time) {
  const Model& model = result.problem.model;
  for (std::size_t i = 0; i < result.plan.size(); ++i) {
    const Axis axis(result.plan[i], model.domain[i]);
    const Dimension along{"axis_" + model.state[i], result.plan[i].points};
    std::vector<double> nodes;
    std::vector<double> weights;
    for (int k = 0; k < axis.size(); ++k) {
      nodes.push_back(axis.node(k)[0]);
      weights.push_back(axis.weight(k));
    }
    record.datasets.push_back({along.name, {along}, nodes});
    record.datasets.push_back({"weights_" + model.state[i], {along}, weights});
    record.datasets.push_back(
        {"marginal_" + model.state[i],
         {time, along},
         series(result.reports, [&](const GridReport& report) { return report.marginals[i]; })});
  }
}

Record grid_record(const Refinement& result) {
  const std::vector<GridReport>& reports = result.reports;
  std::vector<Summary> summaries;
  for (const GridReport& report : reports) summaries.push_back(report.summary);
  std::int64_t trials = 0;
  for (const SolveStage& stage : result.stages) trials += stage.trials;
  const Trial& last = result.stages.back().trial;
  Record record = summary_record("grid", result.problem, summaries);
  record.attributes = {
      {"status", result.failure().empty() ? "complete" : "failed: " + result.failure()},
      {"compute_seconds", result.seconds},
      {"trials", trials},
      {"stages", std::int64_t{std::ssize(result.stages)}}};
  if (reports.empty()) return record;

  const Dimension time{"time", reports.size()};
  record.datasets.push_back(
      {"error_estimate", {time}, series(reports, &GridReport::error_estimate)});
  record.datasets.push_back({"negative_mass", {time}, series(reports, &GridReport::negative_mass)});
  record.datasets.push_back({"edge_mass", {time}, series(reports, &GridReport::edge_mass)});
  add_axes(record, result, time);
  if (const std::vector<std::string> sides = absorbing_side_names(result.problem.model);
      !sides.empty()) {
    const Dimension side{"side", sides.size()};
    record.datasets.push_back({"side", {side}, sides});
    record.datasets.push_back({"absorbed", {time, side}, series(reports, &GridReport::absorbed)});
    record.datasets.push_back({"flux", {time, side}, series(reports, &GridReport::flux)});
    record.datasets.push_back({"mean_exit_time", {}, std::vector{result.mean_exit_time}});
  }
  if (result.failure().empty() && !last.modes.empty()) {
    std::vector<std::int64_t> numbers;
    std::vector<double> rates;
    std::vector<double> frequencies;
    for (const Mode& mode : last.modes) {
      numbers.push_back(std::ssize(numbers) + 1);
      rates.push_back(mode.rate.real());
      frequencies.push_back(mode.rate.imag());
    }
    const Dimension mode{"mode", rates.size()};
    record.datasets.push_back({"mode", {mode}, numbers});
    record.datasets.push_back({"decay_rate", {mode}, rates});
    record.datasets.push_back({"frequency", {mode}, frequencies});
  }
  return record;
}

}  // namespace

GridSolution::GridSolution(const Communicator& comm, const Problem& problem,
                           const GridOptions& options, const Progress& progress,
                           const Checkpoint& checkpoint)
    : result_(std::make_unique<const Refinement>(
          solve_in_stages(comm, problem, options, progress, checkpoint))) {}

GridSolution::GridSolution(GridSolution&&) noexcept = default;
GridSolution& GridSolution::operator=(GridSolution&&) noexcept = default;
GridSolution::~GridSolution() = default;

const std::string& GridSolution::failure() const { return result_->failure(); }
const std::vector<GridReport>& GridSolution::reports() const { return result_->reports; }
double GridSolution::mean_exit_time() const { return result_->mean_exit_time; }
double GridSolution::compute_seconds() const { return result_->seconds; }

std::vector<std::complex<double>> GridSolution::decay_rates() const {
  std::vector<std::complex<double>> rates;
  for (const Mode& mode : result_->stages.back().trial.modes) rates.push_back(mode.rate);
  return rates;
}

std::vector<std::size_t> GridSolution::points() const {
  std::vector<std::size_t> points;
  for (const AxisPlan& axis : result_->plan) points.push_back(axis.points);
  return points;
}

void GridSolution::replay(const std::function<void(const GridSnapshot&)>& visit) const {
  if (reports().empty()) return;
  const InitialLaw& law = result_->problem.model.initial;
  const SolveStage* shown = nullptr;
  std::optional<Nodes> fine;
  std::optional<Nodes> coarse;
  Matrix fine_points;
  Matrix coarse_points;
  result_->for_each_frame([&](std::size_t output, const SolveStage& stage, const MassFrame& frame) {
    if (std::exchange(shown, &stage) != &stage || stage.slides()) {
      const GridPlan plan = stage.plan_at(result_->problem.times[output]);
      fine.emplace(*result_, plan);
      coarse.emplace(*result_, companion(plan));
      fine_points = fine->layout.points(fine->layout.owned());
      coarse_points = coarse->layout.points(coarse->layout.owned());
    }
    const auto density = [&](const Nodes& nodes, const Matrix& points,
                             const std::vector<double>& masses) {
      if (output > 0 || law.kind == InitialLaw::Kind::point) return nodes.density(masses);
      Matrix exact;
      Program({law.density}).evaluate(0.0, points, exact);
      return std::vector(exact.values().begin(), exact.values().end());
    };
    visit({output,
           {fine_points, fine->weights, density(*fine, fine_points, frame.fine)},
           {coarse_points, coarse->weights, density(*coarse, coarse_points, frame.coarse)},
           frame.error_factor});
  });
}

void GridSolution::write(Sink& sink) const {
  sink.write("/", grid_record(*result_));
  if (reports().empty()) return;
  const Model& model = result_->problem.model;
  const Dimension time{"time", reports().size()};
  const bool with_density = keeps_density(result_->problem, result_->options, result_->plan);
  const std::vector<Mode>& modes = result_->stages.back().trial.modes;
  if (!with_density && modes.empty()) return;

  const Nodes nodes(*result_, result_->plan);
  sink.write("/grid", nodes.block("weights", model, nodes.weights));
  for (std::size_t k = 0; k < modes.size() && failure().empty(); ++k) {
    const Dimension mode{"mode", modes.size()};
    sink.write("/grid", nodes.block("eigenfunction", model, modes[k].real, mode, k));
    sink.write("/grid", nodes.block("eigenfunction_imaginary", model, modes[k].imaginary, mode, k));
  }
  if (!with_density) return;
  result_->for_each_frame([&](std::size_t output, const SolveStage& stage, const MassFrame& frame) {
    std::vector<double> masses = !result_->is_regridded
                                     ? frame.fine
                                     : regridded(*result_, output, stage, frame, nodes.layout);
    sink.write("/grid",
               nodes.block("density", model, nodes.density(std::move(masses)), time, output));
  });
}

std::string describe_grid(const Problem& problem, const GridOptions& options) {
  const Problem walled = with_walls_at_start(problem);
  const GridPlan plan = first_plan(walled, options);
  std::string text =
      fmt::format("{} points{}, about {:.3g} MB\n", shape_text(plan),
                  options.points.empty() ? " at first" : "", memory_needed(problem, plan) / 1e6);
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const Coordinate coordinate(walled.model.domain[i]);
    const bool mirrored = coordinate.mirror_power(0) + coordinate.mirror_power(1) > 0.0;
    text += fmt::format("{} from {:.8g} to {:.8g}{}\n", problem.model.state[i],
                        coordinate.state(plan[i].knots.front())[0],
                        coordinate.state(plan[i].knots.back())[0],
                        coordinate.is_logarithmic() ? ", in a logarithmic coordinate"
                        : mirrored                  ? ", in a power of the distance from its edge"
                                                    : "");
  }
  return text;
}

}  // namespace fisherflow
