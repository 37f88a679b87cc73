#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/family/deformed.hpp"
#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/fit_case.hpp"
#include "io/tables/distributions.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_located_variables = 6;

void read_family(const Section& section, Names names, FitCase& fit) {
  const bool is_typed = section.one_of({"family", "density"}) == "density";
  fit.kind = is_typed ? FitFamily::typed
                      : static_cast<FitFamily>(section.get("family").choice(
                            {"normal", "student", "gamma", "beta", "polynomial", "custom"}));
  section.allow({"nu"}, fit.kind == FitFamily::student, "with family = \"student\"");
  section.allow({"degree"}, fit.kind == FitFamily::polynomial, "with family = \"polynomial\"");
  section.allow({"statistics"}, fit.kind == FitFamily::custom, "with family = \"custom\"");
  section.allow({"coordinates"}, is_typed, "with 'density'");
  section.allow({"start"}, fit.kind != FitFamily::polynomial, "with another family");
  section.allow({"variables", "discrete"}, fit.kind >= FitFamily::polynomial,
                "with a polynomial, custom or typed family");
  const Value columns = section.get("columns");
  const std::size_t size = columns.one_or_many().size();
  Value plain = columns;  // A column's title need not be a name.
  plain.kind = Value::Kind::list;
  plain.items = columns.one_or_many();
  for (std::size_t i = 0; i < size; ++i) {
    const std::string& title = plain.items[i].text();
    if (!is_name(title) || is_reserved(title))
      plain.items[i].scalar = size == 1 ? "x" : fmt::format("x{}", i + 1);
  }
  const NamedRanges variables = fit.kind >= FitFamily::polynomial
                                    ? define_variables(section, plain, names)
                                    : define_ranges(plain, names, 0);
  fit.variables = variables.names;
  fit.supports = variables.ranges;
  if (variables.names.size() != size)
    columns.reject_for(fmt::format("a list of {} (one for each variable)", variables.names.size()));
  const std::size_t most =
      fit.kind == FitFamily::gamma || fit.kind == FitFamily::beta ? 1 : max_located_variables;
  if (size > most) columns.reject_for(fmt::format("at most {} for this family", most));

  if (fit.kind == FitFamily::normal)
    fit.family = size == 1 ? normal_family() : multivariate_normal_family(size);
  if (fit.kind == FitFamily::student)
    fit.family = student_family(size, read_freedom(section, names));
  if (fit.kind == FitFamily::gamma) fit.family = gamma_family();
  if (fit.kind == FitFamily::beta) fit.family = dirichlet_family(2);
  if (is_typed) fit.family = read_typed_family(section, names, fit.supports);
  if (fit.kind == FitFamily::polynomial)
    fit.degree = names.count(section.get("degree"), 1, std::array{16U, 8U, 4U}[size - 1]);
  if (fit.kind == FitFamily::custom) {
    std::vector<Expr> statistics;
    std::vector<std::string> texts;
    for (const Value& statistic : section.get("statistics").one_or_many()) {
      texts.push_back(
          to_string(statistics.emplace_back(names.static_formula(statistic)), fit.variables));
    }
    if (statistics.empty() || statistics.size() + size > max_variables)
      section.get("statistics").reject_for(fmt::format("1 to {} statistics", max_variables - size));
    fit.family = exponential_family(statistics, texts, fit.supports);
  }
  if (fit.family) fit.supports = fit.family->formula().supports;
  if (is_typed || section.find("start") != nullptr) {
    fit.start = read_numbers(section.get("start"), names);
    if (const std::string fault = check_member(*fit.family, fit.start); !fault.empty())
      section.get("start").reject(fault);
  }
}

void read_estimator(const Section& section, const Names& names, FitCase& fit) {
  const Value method = section.get("method");
  const std::size_t choice = method.choice({"likelihood", "score-matching", "q-likelihood"});
  section.allow({"q"}, choice == 2, "with method = \"q-likelihood\"");
  fit.estimator.matches_scores = choice == 1;
  if (choice == 1 && (fit.supports[0].is_discrete ||
                      (fit.family && !switches(fit.family->formula().log_density).empty()))) {
    method.reject("score matching needs a smooth density of continuous variables");
  }
  if (choice != 2) return;
  if (section.find("q") == nullptr && section.find("nu") != nullptr) {
    fit.estimator.q = student_q(names.positive_number(section.get("nu")), fit.variables.size());
    return;
  }
  fit.estimator.q = read_q(section, names);
}

void read_samples(const Section& section, const std::filesystem::path& folder, FitCase& fit) {
  std::vector<std::string> titles;
  for (const Value& column : section.get("columns").one_or_many()) titles.push_back(column.text());
  const CsvColumns csv(section.get("file").file(folder), titles);
  std::vector<std::vector<double>> columns;
  for (std::size_t i = 0; i < titles.size(); ++i) columns.push_back(csv.numbers(i));
  std::vector<std::size_t> whole;
  for (std::size_t row = 0; row < csv.rows(); ++row) {
    if (std::ranges::none_of(columns, [&](const auto& column) { return std::isnan(column[row]); }))
      whole.push_back(row);
  }
  fit.skipped_rows = csv.rows() - whole.size();
  fit.samples = Matrix(titles.size(), whole.size());
  for (std::size_t i = 0; i < titles.size(); ++i) {
    const auto [lower, upper, is_discrete] = fit.supports[i];
    for (std::size_t n = 0; n < whole.size(); ++n) {
      const double x = fit.samples(i, n) = columns[i][whole[n]];
      if (is_discrete ? x >= lower && x <= upper && x == std::floor(x) : x > lower && x < upper)
        continue;
      csv.reject(whole[n], i,
                 fmt::format("is outside the family, which takes {} {} and {}",
                             is_discrete ? "whole numbers between" : "values strictly between",
                             lower, upper));
    }
    const auto values = fit.samples.row(i);
    if (values.size() < 2 || std::ranges::min(values) == std::ranges::max(values)) {
      section.get("file").reject(
          fmt::format("the column '{}' needs at least two different values", titles[i]));
    }
  }
}

}  // namespace

std::vector<KeyTable> fit_keys() {
  // clang-format off
  return {
  {"fit", "For fit, in a case without [model].", {
    {"file", file_name, "", "a CSV file with a sample in each row"},
    {"columns", "list of text", "", "one for each variable"},
    {"method", "text", R"("likelihood")", R"("likelihood", "score-matching" or "q-likelihood")"},
    {"q", "number", "", "of the q-likelihood; by default that of Student's law with the given nu"},
    {"family", "text", R"("normal")", R"("normal", "student", "gamma", "beta", "polynomial" or "custom")"},
    {"nu", "number", "", "fixes Student's degrees of freedom"},
    {"degree", "count", "4", "of the polynomial in the exponent"},
    {"statistics", "list of formulas", "", "of a custom exponential family"},
    {"density", "formula", "", "in place of a family: any positive multiple of the density"},
    {"coordinates", "names, or table of ranges", "", "the parameters of that density"},
    {"start", "list of numbers", "", "the parameters to search from; required with a density"},
    {"variables", "names, or table of ranges", "", "as in { x = [0, inf] }; by default named as the columns, and unbounded"},
    {"discrete", "true or false", "false", "whether the one variable is a whole number"}}},
  };
  // clang-format on
}

FitCase read_fit_case(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(source.root, "fit");
  FitCase fit;
  read_family(section, source.names, fit);
  read_estimator(section, source.names, fit);
  read_samples(section, source.folder, fit);
  return fit;
}

}  // namespace fisherflow
