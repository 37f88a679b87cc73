// The family of eigenfunctions, from its tables and in its record.
#include "projection/fixed/eigenfamily.hpp"

#include <fmt/format.h>

#include "fisherflow/formula/interpolation.hpp"
#include "projection/records.hpp"

namespace fisherflow {

void check_eigenfamily(const Model& model, const FamilyOptions& family) {
  if (!model.depends_on_time() && !model.absorbs()) return;
  throw InputError(fmt::format(
      "{}: eigenfunctions need a stationary density, and this model has none, as {}", family.place,
      model.absorbs() ? "it absorbs" : "its coefficients depend on time"));
}

Expr edge_factor(const Model& model) {
  Expr factor = 1.0;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const auto& [lower, upper] = model.domain[i];
    const Expr x = Expr::variable(i);
    if (lower.shape != 1.0) factor = factor * power(x - lower.at, lower.shape - 1.0);
    if (upper.shape != 1.0) factor = factor * power(upper.at - x, upper.shape - 1.0);
  }
  return factor;
}

FixedFamily tabulated_family(const Model& model, const EigenTables& tables) {
  FixedFamily family;
  std::vector<Expr> x;
  for (const std::vector<double>& axis : tables.axes) {
    x.push_back(Expr::variable(x.size()));
    family.limits.push_back({axis.front(), axis.back()});
  }
  const auto spline = [&](const std::string& name, const std::vector<double>& values) {
    return call(interpolate(name, tables.axes, values, Interpolation::cubic), x);
  };
  for (const std::vector<double>& values : tables.statistics) {
    const std::string name = fmt::format("eigenfunction {}", family.statistics.size() + 1);
    family.statistics.push_back({spline(name, values), name});
  }
  const std::string name = "the stationary density";
  family.log_background = {spline(name, tables.log_background) + expanded_log(edge_factor(model)),
                           name};
  return family;
}

void write_eigentables(Record& record, const Model& model, const EigenTables& tables) {
  std::vector<Dimension> mesh;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    mesh.push_back({"table_axis_" + model.state[i], tables.axes[i].size()});
    record.datasets.push_back({mesh.back().name, {mesh.back()}, tables.axes[i]});
  }
  record.datasets.push_back({"table_log_background", mesh, tables.log_background});
  std::vector<double> values;
  std::vector<double> rates;
  std::vector<double> frequencies;
  double unpaired = 0.0;
  for (std::size_t k = 0; k < tables.statistics.size(); ++k) {
    values.insert(values.end(), tables.statistics[k].begin(), tables.statistics[k].end());
    rates.push_back(tables.rates[k].real());
    frequencies.push_back(tables.rates[k].imag());
    unpaired += frequencies.back();
  }
  const Dimension statistic{"statistic", rates.size()};
  mesh.insert(mesh.begin(), statistic);
  record.datasets.push_back({"table_statistics", mesh, values});
  record.datasets.push_back({"decay_rate", {statistic}, rates});
  record.datasets.push_back({"frequency", {statistic}, frequencies});
  record.attributes.push_back({"background", to_string(edge_factor(model), model.state)});
  if (std::abs(unpaired) > 1e-6 * rates.back()) {
    record.attributes.push_back(
        {"warning",
         "the degree splits a complex pair of eigenfunctions, so the member need not be "
         "the best one; take one more"});
  }
}

std::optional<EigenTables> read_eigentables(const Record& record, const Model& model) {
  if (find_named(record.datasets, "table_statistics") == nullptr) return std::nullopt;
  EigenTables tables{.axes = {}, .log_background = values_of(record, "table_log_background")};
  for (const std::string& state : model.state) {
    tables.axes.push_back(values_of(record, "table_axis_" + state));
  }
  for (std::size_t k = 0; k < values_of(record, "decay_rate").size(); ++k) {
    tables.statistics.push_back(at_output(record, "table_statistics", k));
  }
  return tables;
}

}  // namespace fisherflow
