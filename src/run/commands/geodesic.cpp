#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/io/geodesic_case.hpp"
#include "fisherflow/numerics/divergences.hpp"
#include "numerics/dense.hpp"
#include "run/commands/small_result.hpp"

namespace fisherflow {
namespace {

/// Larger tensors are left to the library.
constexpr std::size_t most_tensor_dimensions = 10;

/// Puts densities on common nodes, whose masses become the case's points.
CommonMesh discretise(GeodesicCase& input, Record& record) {
  CommonMesh mesh = common_mesh(input.densities, input.supports);
  const Dimension point{"point", mesh.rule.weights.size()};
  const Dimension state{"state", input.variables.size()};
  const bool needs_positive = input.connection.alpha < -1.0 || input.connection.alpha >= 1.0;
  std::vector<double> totals;
  for (std::vector<double>& logs : mesh.log_masses) {
    const double log_total = bundle::cumulant(std::vector(point.size, 1.0), logs);
    totals.push_back(std::exp(log_total));
    std::vector<double>& masses = input.points.emplace_back();
    for (double& log : logs) {
      if (input.masses == Masses::probabilities) log -= log_total;
      masses.push_back(std::exp(log));
      if (needs_positive && (input.score ? masses.back() == 0.0 : std::isinf(log)))
        throw InputError(
            "this alpha needs positive densities, and one is 0 or underflows; use bounds, or a "
            "family");
    }
  }
  if (input.score) {
    Matrix values;
    Program({*input.score}).evaluate(0.0, mesh.rule.nodes, values);
    const std::vector<double>& from = input.points[0];
    for (std::size_t n = 0; n < point.size; ++n) values(0, n) = from[n] > 0.0 ? values(0, n) : 0.0;
    const double mean = bundle::mean(from, values.values());
    if (!std::isfinite(mean)) throw InputError("geodesic.score is not finite where there is mass");
    for (std::size_t n = 0; n < point.size; ++n)
      input.velocity.push_back(
          from[n] * (values(0, n) - (input.masses == Masses::probabilities ? mean : 0.0)));
  }
  record.datasets = {{"state", {state}, input.variables},
                     {"nodes", {state, point}, flat(mesh.rule.nodes)},
                     {"weights", {point}, mesh.rule.weights},
                     {"given_mass", {{"member", totals.size()}}, totals},
                     {"quadrature_error", {}, std::vector{mesh.error_estimate}}};
  return mesh;
}

/// Between two of the case's distributions, among all laws or measures.
Geodesic join(const GeodesicCase& input, const CommonMesh& mesh, std::size_t i, std::size_t j,
              std::span<const double> times) {
  if (mesh.log_masses.empty() ||
      (input.connection.is_finsler && input.masses == Masses::probabilities))
    return geodesic({input.points[i], input.points[j]}, input.connection, input.masses, times);
  return alpha_geodesic_of_logs(mesh.log_masses[i], mesh.log_masses[j], input.connection.alpha,
                                input.masses, times);
}

/// Of two densities. For |alpha| > 1 it may be decided, or infinite, in tails beyond the nodes.
double divergence_of(const CommonMesh& mesh, double alpha) {
  constexpr double rim_log_mass = -46.0;
  double sum = 0.0;
  double rim = 0.0;
  for (std::size_t n = 0; n < mesh.rule.weights.size(); ++n) {
    const double log_p = mesh.log_masses[0][n];
    const double log_q = mesh.log_masses[1][n];
    const double term = alpha_divergence_term_of_logs(log_p, log_q, alpha);
    sum += term;
    if (std::max(log_p, log_q) < rim_log_mass) rim += term;
  }
  return std::abs(alpha) > 1.0 && rim > 1e-6 * sum ? NAN : sum;
}

/// The distances between the case's distributions.
class Distances {
 public:
  Distances(const GeodesicCase& input, const CommonMesh& mesh) : input_(input), mesh_(mesh) {
    if (input.family || input.connection.alpha != 0.0 || input.masses != Masses::probabilities)
      return;
    roots_.resize(std::ssize(input.points[0]), std::ssize(input.points));
    for (long k = 0; k < roots_.cols(); ++k) roots_.col(k) = as_vector(input.points[k]).cwiseSqrt();
  }

  [[nodiscard]] double between(std::size_t i, std::size_t j) {
    if (input_.family) {
      ends_.from = input_.points[i];
      ends_.to = input_.points[j];
      return geodesic_distance(*input_.family, ends_, input_.connection);
    }
    if (roots_.size() == 0) return join(input_, mesh_, i, j, std::vector{0.0, 1.0}).distance;
    constexpr double least_accurate_chord = 1e-4;  // Below it, the roots' rounding would show.
    const double chord =
        (roots_.col(static_cast<long>(i)) - roots_.col(static_cast<long>(j))).norm();
    return chord > least_accurate_chord ? 4.0 * std::asin(chord / 2.0)
                                        : fisher_rao_distance(input_.points[i], input_.points[j]);
  }

 private:
  const GeodesicCase& input_;
  const CommonMesh& mesh_;
  MatrixXd roots_;  ///< Of laws under Fisher and Rao's metric, a column for each.
  Ends ends_;
};

Outcome compare_all(const Context& context, const GeodesicCase& input, const CommonMesh& mesh,
                    Record& record) {
  const std::size_t size = input.points.size();
  std::vector<double> costs(size);
  std::iota(costs.begin(), costs.end(), 0.0);
  Distances measured(input, mesh);
  const auto row_below_diagonal = [&](std::size_t i) {
    context.progress("distances",
                     1.0 - std::pow(static_cast<double>(i) / static_cast<double>(size), 2));
    std::vector<double> row(i, NAN);
    std::string failure;
    for (std::size_t j = 0; j < i; ++j) {
      try {
        row[j] = measured.between(j, i);
      } catch (const NumericalError& error) {
        failure = fmt::format("between distributions {} and {}, {}", j + 1, i + 1, error.what());
      }
    }
    return pack_bytes(row, failure);
  };
  std::vector<double> distances(size * size);
  Outcome outcome;
  for (const std::string& bytes :
       share_tasks(context.comm, costs, row_below_diagonal, context.checkpoint.within("rows"))) {
    std::vector<double> row;
    std::string failure;
    unpack_bytes(bytes, row, failure);
    for (std::size_t j = 0; j < row.size(); ++j)
      distances[row.size() * size + j] = distances[j * size + row.size()] = row[j];
    if (outcome.failure.empty()) outcome.failure = failure;
  }
  std::vector<std::string> numbers;
  std::vector<std::vector<double>> rows;
  for (const std::size_t i : shown_outputs(size)) {
    numbers.push_back(fmt::format("{}", i + 1));
    std::vector<double>& row = rows.emplace_back(1, i + 1);
    for (const std::size_t j : shown_outputs(size)) row.push_back(distances[i * size + j]);
  }
  record.datasets.push_back(
      {"distances", {{"member", size}, {"member_2", size}}, std::move(distances)});
  outcome.report = format_rows(join_cells({{"distance"}, numbers}), rows);
  return outcome;
}

/// The metric, the connection and the curvature along a path.
void add_family_geometry(const GeodesicCase& input, const Matrix& path, Record& record) {
  const ParametricFamily& family = *input.family;
  const Dimension time{"time", path.rows()};
  const Dimension first{"parameter", family.dimension()};
  const Dimension second{"parameter_2", first.size};
  record.datasets.push_back({"parameter", {first}, family.formula().parameters});
  record.datasets.push_back({"parameter_2", {second}, family.formula().parameters});
  const bool has_tensors = first.size <= most_tensor_dimensions;
  std::vector<std::vector<double>> metrics;
  std::vector<std::vector<double>> symbols;
  std::vector<double> curvatures;
  for (std::size_t k = 0; k < path.rows(); ++k) {
    const auto theta = path.row(k);
    metrics.push_back(flat(family.metric(theta)));
    if (has_tensors && !input.connection.is_finsler) {
      try {
        symbols.push_back(flat(family.christoffel(theta, input.connection.alpha)));
      } catch (const NumericalError&) {  // A path in closed form can outrun the quadrature.
        symbols.emplace_back(first.size * first.size * first.size, NAN);
      }
    }
    if (has_tensors && family.formula().supports.size() == 1)
      curvatures.push_back(or_unknown([&] { return family.efron_curvature(theta); }));
  }
  record.datasets.push_back({"metric", {time, first, second}, flat(metrics)});
  if (!symbols.empty())
    record.datasets.push_back(
        {"christoffel", {time, first, second, {"parameter_3", first.size}}, flat(symbols)});
  if (!curvatures.empty()) record.datasets.push_back({"efron_curvature", {time}, curvatures});
}

Outcome one_path(const GeodesicCase& input, const CommonMesh& mesh, Record& record) {
  const Rule& rule = mesh.rule;
  Ends ends{input.points[0], input.points.size() > 1 ? input.points[1] : std::vector<double>(),
            input.velocity};
  const double alpha = input.connection.alpha;
  std::string report;
  if (input.onto) {
    const SubFamily nearest = alpha_projection(*input.family, ends.from, *input.onto, alpha);
    ends.to = Program(nearest.parameters).at(0.0, nearest.coordinates);
    const Dimension coordinate{"coordinate", input.onto_names.size()};
    record.datasets.insert(record.datasets.end(),
                           {{"coordinate", {coordinate}, input.onto_names},
                            {"projection", {coordinate}, nearest.coordinates}});
    report = "the projection is at\n" + format_rows(input.onto_names, {nearest.coordinates});
  }
  Geodesic curve = input.family      ? geodesic(*input.family, ends, input.connection, input.times)
                   : ends.to.empty() ? geodesic(ends, input.connection, input.masses, input.times)
                                     : join(input, mesh, 0, 1, input.times);
  const std::vector<double> last(curve.path.row(curve.path.rows() - 1).begin(),
                                 curve.path.row(curve.path.rows() - 1).end());
  double divergence = input.family                  ? NAN
                      : mesh.log_masses.size() == 2 ? divergence_of(mesh, alpha)
                                                    : alpha_divergence(ends.from, last, alpha);
  if (input.family) {
    add_family_geometry(input, curve.path, record);
    if (input.family->formula().supports.size() < 3)
      divergence =
          or_unknown([&] { return alpha_divergence(*input.family, ends.from, last, alpha); });
  }
  std::vector<std::vector<double>> rows;
  for (std::size_t k = 0; k < curve.path.rows(); ++k) {
    const auto row = curve.path.row(k);
    for (std::size_t n = 0; n < rule.weights.size(); ++n)
      row[n] = row[n] > 0.0 ? row[n] / rule.weights[n] : 0.0;
    rows.push_back({input.times[k]});
    if (rule.weights.empty()) rows.back().insert(rows.back().end(), row.begin(), row.end());
  }
  const Dimension time{"time", curve.path.rows()};
  record.datasets.insert(
      record.datasets.begin(),
      {"time", {time}, std::vector(input.times.begin(), input.times.begin() + std::ssize(rows))});
  record.datasets.insert(record.datasets.end(),
                         {{"path",
                           {time, {input.family ? "parameter" : "point", curve.path.columns()}},
                           flat(curve.path)},
                          {"distance", {}, std::vector{curve.distance}},
                          {"divergence", {}, std::vector{divergence}},
                          {"error_estimate", {}, std::vector{curve.error_estimate}}});
  if (rule.weights.empty())
    report += format_rows(join_cells({{"t"},
                                      input.family ? input.family->formula().parameters
                                                   : numbered("p", last.size())}),
                          rows);
  return {report + fmt::format("distance {:.12g}\n", curve.distance), curve.failure};
}

Outcome deformed(const GeodesicCase& input, Record& record) {
  const DeformedPath path = deformed_path(*input.deformation, input.statistics, input.supports[0],
                                          input.points[0], input.points[1], input.times);
  const Dimension time{"time", input.times.size()};
  const Dimension first{"parameter", input.statistics.size()};
  const Dimension second{"parameter_2", first.size};
  const Dimension point{"point", path.nodes.size()};
  std::vector<std::string> names;
  for (const Expr& statistic : input.statistics)
    names.push_back(to_string(statistic, input.variables));
  const auto along = [&](auto DeformedMember::*field) {
    std::vector<std::vector<double>> rows;
    for (const DeformedMember& member : path.members) rows.push_back(flat(member.*field));
    return flat(rows);
  };
  const double divergence = deformed_divergence(path.members.front(), path.members.back());
  const Dimension state{"state", 1};
  record.datasets = {
      {"time", {time}, input.times},
      {"parameter", {first}, names},
      {"state", {state}, input.variables},
      {"nodes", {state, point}, path.nodes},
      {"path", {time, first}, along(&DeformedMember::theta)},
      {"eta", {time, first}, along(&DeformedMember::eta)},
      {"psi", {time}, along(&DeformedMember::psi)},
      {"dual_potential", {time}, along(&DeformedMember::dual_potential)},
      {"escort_mass", {time}, along(&DeformedMember::escort_mass)},
      {"density", {time, point}, along(&DeformedMember::density)},
      {"metric", {time, first, second}, along(&DeformedMember::hessian_metric)},
      {"fisher_metric", {time, first, second}, along(&DeformedMember::fisher_metric)},
      {"moment_metric", {time, first, second}, along(&DeformedMember::moment_metric)},
      {"cubic_form",
       {time, first, second, {"parameter_3", first.size}},
       along(&DeformedMember::cubic_form)},
      {"distance", {}, std::vector{path.length}},
      {"divergence", {}, std::vector{divergence}},
      {"error_estimate", {}, std::vector{path.error_estimate}}};
  std::vector<std::vector<double>> rows;
  for (const DeformedMember& member : path.members) {
    rows.push_back({input.times[rows.size()], member.psi, member.escort_mass});
    rows.back().insert(rows.back().end(), member.eta.begin(), member.eta.end());
  }
  return {format_rows(join_cells({{"t", "psi", "Z"}, numbered("eta_", first.size)}), rows) +
          fmt::format("distance {:.12g}, divergence {:.12g}\n", path.length, divergence)};
}

}  // namespace

Outcome run_geodesic(const Context& context) {
  GeodesicCase input;
  Record record{"geodesic"};
  CommonMesh mesh;
  Outcome outcome;
  const Stopwatch watch;
  context.comm.agree([&] {
    input = read_geodesic_case(context.input);
    if (!input.densities.empty()) mesh = discretise(input, record);
    if (!input.compares_all)
      outcome = input.deformation ? deformed(input, record) : one_path(input, mesh, record);
  });
  if (input.compares_all) outcome = compare_all(context, input, mesh, record);
  return finish(context, std::move(record), watch, outcome);
}

}  // namespace fisherflow
