#include "io/tables/distributions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fisherflow {

std::string check_masses(std::vector<double>& masses, bool is_law, bool is_positive) {
  for (std::size_t n = 0; n < masses.size(); ++n) {
    if (masses[n] < 0.0)
      return fmt::format("entry {} is a negative {}: {}", n + 1, is_law ? "probability" : "mass",
                         masses[n]);
    if (is_positive && masses[n] == 0.0)
      return fmt::format("entry {} is 0, and here all must be positive", n + 1);
  }
  if (!is_law) return "";
  const double sum = std::reduce(masses.begin(), masses.end());
  if (std::abs(sum - 1.0) > 1e-5)
    return fmt::format("the probabilities sum to {:.10g}, not to 1", sum);
  for (double& mass : masses) mass /= std::abs(sum - 1.0) < 1e-15 ? 1.0 : sum;
  return "";
}

std::vector<double> read_masses(const Value& list, const Names& names, bool is_law,
                                bool is_positive) {
  std::vector<double> masses = read_numbers(list, names);
  if (const std::string fault = check_masses(masses, is_law, is_positive); !fault.empty())
    list.reject(fault);
  return masses;
}

std::optional<double> read_freedom(const Section& section, const Names& names) {
  const Value* nu = section.find("nu");
  return nu != nullptr ? std::optional(names.positive_number(*nu)) : std::nullopt;
}

double read_q(const Section& section, const Names& names) {
  const double q = names.finite_number(section.get("q"));
  if (q <= 0.0 || q >= 3.0) section.get("q").reject_for("a q between 0 and 3");
  return q;
}

NamedRanges define_ranges(const Value& value, Names& names, std::size_t first) {
  const bool has_ranges = value.kind == Value::Kind::table;
  const std::vector<Value> items = has_ranges ? value.items : value.one_or_many();
  if (items.empty() || first + items.size() >= max_variables)
    value.reject_for(fmt::format("1 to {} names", max_variables - first - 1));
  NamedRanges result;
  for (const Value& item : items) {
    ValueRange& range = result.ranges.emplace_back();
    if (has_ranges) {
      if (item.kind != Value::Kind::list || item.items.size() != 2)
        item.reject_for("a range, such as [0, inf]");
      range = {names.extended_number(item.items[0]), names.extended_number(item.items[1])};
      if (range.lower >= range.upper) item.reject("the lower bound must be below the upper");
    }
    result.names.push_back(has_ranges ? item.name : item.text());
  }
  for (std::size_t k = 0; k < items.size(); ++k)
    names.define(result.names[k], Expr::variable(first + k), items[k]);
  return result;
}

NamedRanges define_variables(const Section& section, const Value& fallback, Names& names) {
  const Value& value = section.find("variables") != nullptr ? *section.find("variables") : fallback;
  NamedRanges variables = define_ranges(value, names, 0);
  if (variables.names.size() > max_integrated_variables)
    value.reject_for(fmt::format("at most {} variables", max_integrated_variables));
  if (section.get("discrete").truth()) {
    ValueRange& range = variables.ranges[0];
    if (std::isinf(range.lower)) range.lower = 0.0;
    if (variables.names.size() > 1 || range.lower != std::floor(range.lower) ||
        range.upper != std::floor(range.upper)) {
      value.reject("a discrete family has one variable, whose bounds are whole numbers");
    }
    range.is_discrete = true;
  }
  return variables;
}

std::unique_ptr<ParametricFamily> read_typed_family(const Section& section, Names names,
                                                    const std::vector<ValueRange>& supports) {
  const NamedRanges coordinates = define_ranges(section.get("coordinates"), names, supports.size());
  const Value density = section.get("density");
  std::vector<ValueRange> ranges = supports;
  ranges.insert(ranges.end(), coordinates.ranges.begin(), coordinates.ranges.end());
  const FamilyFormula formula{supports, coordinates.names, coordinates.ranges,
                              smooth_log(names.static_formula(density), ranges)};
  for (std::size_t k = 0; k < coordinates.names.size(); ++k) {
    const auto moves = [&](const Expr& part) { return part.depends_on(supports.size() + k); };
    if (!moves(formula.log_density))
      density.reject(
          fmt::format("this does not depend on the coordinate '{}'", coordinates.names[k]));
    if (std::ranges::any_of(switches(formula.log_density), moves)) {
      density.reject(fmt::format("a kink or a jump moves with '{}', so the family is not regular",
                                 coordinates.names[k]));
    }
  }
  return std::make_unique<ParametricFamily>(formula);
}

std::string check_member(const ParametricFamily& family, std::span<const double> theta) {
  const FamilyFormula& formula = family.formula();
  if (theta.size() != family.dimension())
    return fmt::format("expected {} numbers: {}", family.dimension(),
                       fmt::join(formula.parameters, ", "));
  for (std::size_t k = 0; k < theta.size(); ++k) {
    const ValueRange& range = formula.ranges[k];
    if (theta[k] > range.lower && theta[k] < range.upper) continue;
    return fmt::format("{} is {}, and must lie strictly between {} and {}", formula.parameters[k],
                       theta[k], range.lower, range.upper);
  }
  return family.contains(theta) ? "" : "the covariance is not positive definite";
}

}  // namespace fisherflow
