#include "io/case_geometry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "io/stored_result.hpp"

namespace fisherflow {

Section required_section(const CaseSource& source, std::string_view name) {
  if (source.root.find(name) == nullptr)
    source.root.reject(fmt::format("the table [{}] is missing", name));
  return Section::of(source.root, name);
}

std::vector<double> read_finite_times(const CaseSource& source) {
  std::vector<double> times = read_times(source);
  if (std::isinf(times.back()))
    Section::of(source.root, "time").get("end").reject_for("a finite time");
  return times;
}

void reject_unused(const Section& section, std::initializer_list<std::string_view> keys, bool used,
                   std::string_view use) {
  for (const std::string_view key : keys) {
    if (const Value* value = section.find(key); value != nullptr && !used)
      value->reject(fmt::format("this is used only {}", use));
  }
}

std::string_view given_key(const Section& section, std::initializer_list<std::string_view> keys) {
  std::string_view found;
  for (const std::string_view key : keys) {
    if (section.find(key) == nullptr) continue;
    if (!found.empty())
      section.find(key)->reject(fmt::format("give this or '{}', not both", found));
    found = key;
  }
  return found;
}

std::vector<double> read_numbers(const Value& list, const Names& names, std::size_t count) {
  std::vector<double> numbers;
  for (const Value& item : list.one_or_many()) numbers.push_back(names.finite_number(item));
  if (count > 0 && numbers.size() != count)
    list.reject_for(fmt::format("a list of {} numbers", count));
  if (numbers.empty()) list.reject_for("a list of numbers");
  return numbers;
}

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

Expr read_static_formula(const Value& value, const Names& names) {
  const Expr formula = bind_parameters(names.formula(value).expr, names.parameters());
  if (formula.depends_on_time()) value.reject("this cannot depend on t");
  return formula;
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
                              smooth_log(read_static_formula(density, names), ranges)};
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

Formula read_fitted_start(const Value& file, const std::filesystem::path& folder,
                          std::size_t states) {
  const std::filesystem::path path = folder / file.text();
  try {
    const StoredFit fit = read_stored_fit(path);
    if (fit.variables.size() != states)
      throw InputError(fmt::format("the fit has {} variables, and the model {} states",
                                   fit.variables.size(), states));
    Scope scope;
    Expr inside = 1.0;
    for (std::size_t i = 0; i < states; ++i) {
      // Outside its support a formula may be undefined, so it is not asked there.
      Expr x = Expr::variable(i);
      const auto [lower, upper, is_discrete] = fit.supports[i];
      for (const auto& [bound, sign] : {std::pair(lower, 1.0), std::pair(upper, -1.0)}) {
        if (std::isinf(bound)) continue;
        const Expr depth = sign * (Expr::variable(i) - bound);
        inside = inside * call(Function::step, {depth});
        x = call(sign > 0.0 ? Function::max : Function::min,
                 {x, bound + sign * std::max(1e-100, 1e-16 * std::abs(bound))});
      }
      scope.symbols.emplace(fit.variables[i], x);
    }
    return {inside * parse(fit.density, scope), file.place()};
  } catch (const InputError& error) {
    file.reject(error.what());
  }
}

}  // namespace fisherflow
