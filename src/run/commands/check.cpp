#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/finite_case.hpp"
#include "fisherflow/io/fit_case.hpp"
#include "fisherflow/io/geodesic_case.hpp"
#include "fisherflow/projection/project.hpp"
#include "fisherflow/run/invocation.hpp"

namespace fisherflow {
namespace {

std::string section(std::string_view title, const std::string& lines) {
  if (lines.empty()) return "";
  return fmt::format("{}\n  {}\n", title,
                     boost::replace_all_copy(boost::trim_right_copy(lines), "\n", "\n  "));
}

std::string equation(const Model& model) {
  std::string text;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    text += fmt::format("d{} = ({}) dt", model.state[i], to_string(model.drift[i], model.state));
    for (std::size_t k = 0; k < model.noise[i].size(); ++k) {
      if (model.noise[i][k].is_zero()) continue;
      text += fmt::format(" + ({}) dW{}", to_string(model.noise[i][k], model.state), k + 1);
    }
    text += '\n';
  }
  return text;
}

std::string side_text(const Side& side) {
  if (side.boundary == Boundary::open) return fmt::format("{:g}", side.at);
  const std::string_view kind = side.boundary == Boundary::periodic    ? "periodic"
                                : side.boundary == Boundary::absorbing ? "absorbing"
                                                                       : "reflecting";
  return fmt::format("{:g} ({}{})", side.at, kind,
                     side.noise_power > 0.0 ? ", where its noise vanishes" : "");
}

std::string domain(const Model& model) {
  std::string text;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    text += fmt::format("{} from {} to {}\n", model.state[i], side_text(model.domain[i].lower),
                        side_text(model.domain[i].upper));
  }
  return text;
}

std::string start(const InitialLaw& law) {
  const std::string mean = fmt::format("({:g})", fmt::join(law.moments.mean, ", "));
  if (law.kind == InitialLaw::Kind::point) return "the point " + mean;
  std::vector<double> deviations;
  for (std::size_t i = 0; i < law.moments.mean.size(); ++i) {
    deviations.push_back(std::sqrt(law.moments.covariance(i, i)));
  }
  return fmt::format("a {} with mean {} and standard deviation ({:g})",
                     law.kind == InitialLaw::Kind::gaussian ? "Gaussian" : "density", mean,
                     fmt::join(deviations, ", "));
}

std::string horizon(const Problem& problem) {
  const std::size_t breaks = problem.model.breaks.size();
  return fmt::format("{} outputs from {:g} to {:g}\n", problem.times.size(), problem.times.front(),
                     problem.times.back()) +
         (breaks == 0 ? "" : fmt::format("jumps or kinks of the coefficients: {}", breaks));
}

std::string expectations(const Problem& problem) {
  std::string text;
  for (const auto& [name, formula] : problem.expectations) {
    text += fmt::format("{} = {}\n", name, to_string(formula.expr, problem.model.state));
  }
  return text;
}

std::string grid_plan(const Case& input, const Problem& problem) {
  if (problem.model.dimension() <= max_grid_dimension) return describe_grid(problem, input.grid);
  return fmt::format("not available: a grid has at most {} states", max_grid_dimension);
}

std::string projection_plan(const Case& input, const Problem& problem) {
  std::string text;
  try {
    for (const FamilyOptions& member : input.members) {
      text += boost::trim_right_copy(describe_projection(problem, member)) + '\n';
    }
  } catch (const InputError& error) {
    return fmt::format("not available: {}", error.what());
  }
  return text;
}

std::string describe_without_model(const Case& input) {
  std::string text;
  if (input.has("geodesic")) {
    const GeodesicCase path = read_geodesic_case(input);
    const std::string kind = path.deformation ? "of a deformed family"
                             : path.connection.is_finsler
                                 ? fmt::format("of the L^p metric, p = {:g}", path.connection.p())
                                 : fmt::format("of alpha = {:g}", path.connection.alpha);
    const std::string where = path.family
                                  ? fmt::format(" in the parameters {}",
                                                fmt::join(path.family->formula().parameters, ", "))
                                  : "";
    text +=
        section("Geodesic (geodesic)", fmt::format("{}{}, for {} given distributions", kind, where,
                                                   path.points.size() + path.densities.size()));
  }
  if (input.has("fit")) {
    const FitCase fit = read_fit_case(input);
    text += section("Samples (fit)",
                    fmt::format("{} of {}", fit.samples.columns(), fmt::join(fit.variables, ", ")));
  }
  if (input.has("flow")) {
    const FlowCase flow = read_flow_case(input);
    text += section("Flow (flow)", fmt::format("{} on {} points, to t = {:g}",
                                               flow.kappa ? "Lagrangian motion" : "a gradient flow",
                                               flow.start.size(), flow.times.back()));
  } else if (input.has("ascent")) {
    const AscentProblem ascent = read_ascent_case(input).problem;
    text += section("Ascent (flow)",
                    fmt::format("{} terms in {} spins, {}", ascent.objective.size(), ascent.spins,
                                ascent.samples > 0 ? fmt::format("by {} samples", ascent.samples)
                                                   : "by exact sums"));
  } else if (!input.has("master") && (input.has("graph") || input.has("spins"))) {
    text += section("Spins (flow)",
                    fmt::format("a law of {}", fmt::join(read_graph_case(input).spins, ", ")));
  }
  if (input.has("master")) {
    constexpr double bytes_a_state = 5 * sizeof(double);
    const MasterProblem master = read_master_case(input);
    text +=
        section("Master equation (study)",
                fmt::format("{} states, up to {} statistics, and about {:.2g} GiB in all",
                            master.states, master.families.back().size(),
                            std::ldexp(bytes_a_state, static_cast<int>(master.spins.size()) - 30)));
  }
  return text;
}

}  // namespace

std::string describe_case(const Case& input, const Problem& problem) {
  if (!input.has("model")) return describe_without_model(input);
  const auto optional_section = [&](const char* title, const char* table, const auto& describe) {
    return input.has(table) ? section(title, describe(input, problem)) : "";
  };
  return section("Equation, in Ito's form with independent Brownian motions",
                 equation(problem.model)) +
         section("Domain", domain(problem.model)) + section("Start", start(problem.model.initial)) +
         section("Time", horizon(problem)) + section("Expectations", expectations(problem)) +
         section("Grid (solve, study)", grid_plan(input, problem)) +
         section("Family (project, study)", projection_plan(input, problem)) +
         section("Paths (sample)",
                 fmt::format("{} paths from seed {}", input.sample.paths, input.sample.seed)) +
         optional_section("Observation (filter, ensemble)", "observation", describe_observation) +
         optional_section("Ensemble", "ensemble", describe_ensemble) +
         optional_section("Market (price, calibrate)", "market", describe_market);
}

}  // namespace fisherflow
