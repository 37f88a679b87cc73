#include "io/tables/geodesic_families.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "io/tables/distributions.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_concentrations = 32;
constexpr std::size_t max_normal_variables = 9;

enum class Named { normal, multivariate_normal, gamma, beta, dirichlet, student };

Named named(const Value& family) {
  return static_cast<Named>(
      family.choice({"normal", "multivariate-normal", "gamma", "beta", "dirichlet", "student"}));
}

}  // namespace

std::shared_ptr<const ParametricFamily> read_named_family(const Section& section,
                                                          const Names& names,
                                                          std::size_t parameters) {
  const Value family = section.get("family");
  section.allow({"nu"}, named(family) == Named::student, "with family = \"student\"");
  switch (named(family)) {
    case Named::normal:
      return normal_family();
    case Named::gamma:
      return gamma_family();
    case Named::beta:
      return dirichlet_family(2);
    case Named::dirichlet:
      if (parameters > max_concentrations) {
        family.reject(fmt::format("this takes at most {} concentrations", max_concentrations));
      }
      return dirichlet_family(std::max<std::size_t>(parameters, 2));
    case Named::student:
      return student_family(1, read_freedom(section, names));
    case Named::multivariate_normal:
      break;
  }
  std::size_t variables = 1;
  while (variables * (variables + 3) / 2 < parameters) ++variables;
  if (variables > max_normal_variables) {
    family.reject(fmt::format("this takes at most {} variables", max_normal_variables));
  }
  return multivariate_normal_family(variables);
}

bool takes_mean_and_covariance(const Section& section) {
  const Value* family = section.find("family");
  return family != nullptr && named(*family) == Named::multivariate_normal;
}

std::vector<double> read_point(const Value& value, const Names& names) {
  if (value.kind != Value::Kind::table) return read_numbers(value, names);
  if (value.find("mean") == nullptr || value.find("covariance") == nullptr ||
      value.items.size() != 2) {
    value.reject_for("a list of numbers, or a table of 'mean' and 'covariance'");
  }
  std::vector<double> point = read_numbers(*value.find("mean"), names);
  const std::size_t size = point.size();
  const Value& covariance = *value.find("covariance");
  std::vector<std::vector<double>> rows;
  for (const Value& row : covariance.one_or_many()) rows.push_back(read_numbers(row, names, size));
  if (rows.size() != size) covariance.reject_for(fmt::format("{} rows", size));
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      if (std::abs(rows[i][j] - rows[j][i]) > 1e-12 * std::abs(rows[i][j]))
        covariance.reject("the matrix is not symmetric");
      point.push_back(rows[i][j]);
    }
  }
  return point;
}

Deformation read_deformation(const Section& section, const Names& names) {
  const Value* chi = section.find_instead("chi", {"q"});
  if (chi == nullptr) return Deformation::tsallis(read_q(section, names));
  Names with_y = names;
  with_y.define("y", Expr::variable(0), *chi);
  const Expr formula = with_y.static_formula(*chi);
  try {
    return Deformation::of(formula);
  } catch (const InputError& error) {
    chi->reject(error.what());
  }
}

void read_sub_family(const Section& section, const Names& plain, GeodesicCase& path) {
  Names names = plain;
  const Value start = section.get("onto_start");
  SubFamily onto;
  for (const Value& entry : start.entries()) {
    onto.coordinates.push_back(plain.finite_number(entry));
    names.define(entry.name, Expr::variable(path.onto_names.size()), entry);
    path.onto_names.push_back(entry.name);
  }
  if (onto.coordinates.empty() || onto.coordinates.size() > path.family->dimension())
    start.reject_for(fmt::format("1 to {} coordinates", path.family->dimension()));
  for (const Value& formula : section.get("onto").one_or_many())
    onto.parameters.push_back(names.static_formula(formula));
  const std::string fault =
      check_member(*path.family, Program(onto.parameters).at(0.0, onto.coordinates));
  if (!fault.empty()) section.get("onto").reject("at onto_start, " + fault);
  path.onto = onto;
}

}  // namespace fisherflow
