#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "fisherflow/io/finite_case.hpp"
#include "io/tables/distributions.hpp"

namespace fisherflow {
namespace {

/// Beside the sums, each can be a variable of the functional.
constexpr std::size_t max_named_points = 40;
constexpr std::size_t max_sums = 20;

Functional read_functional(const Section& section, const Names& plain, std::size_t size) {
  Functional functional{{Functional::entropy_summand()}};
  Names outer = plain;
  outer.define("entropy", Expr::variable(0), section.table());
  const Value sums = section.get("sums");
  const Value values = section.get("values");
  if (sums.entries().size() > max_sums || values.entries().size() > max_sums)
    section.table().reject(
        fmt::format("there may be at most {} sums, and as many values", max_sums));
  section.allow({"values"}, !sums.items.empty(), "with 'sums'");

  Names inner = plain;
  if (!sums.items.empty()) {
    inner.define("q", Expr::variable(0), sums);
    inner.define("i", Expr::variable(1), sums);
  }
  functional.values = Matrix(1 + values.items.size(), size);
  std::iota(functional.values.row(0).begin(), functional.values.row(0).end(), 1.0);
  for (std::size_t k = 0; k < values.items.size(); ++k) {
    std::ranges::copy(read_numbers(values.items[k], plain, size),
                      functional.values.row(1 + k).begin());
    inner.define(values.items[k].name, Expr::variable(2 + k), values.items[k]);
  }
  for (const Value& sum : sums.items) {
    outer.define(sum.name, Expr::variable(functional.summands.size()), sum);
    functional.summands.push_back(inner.static_formula(sum));
  }
  for (std::size_t n = 0; n < std::min(size, max_named_points); ++n) {
    outer.define(fmt::format("q{}", n + 1), Expr::variable(functional.summands.size() + n),
                 section.table());
  }
  functional.formula = outer.static_formula(section.get("functional"));
  return functional;
}

}  // namespace

std::vector<KeyTable> flow_keys() {
  // clang-format off
  return {
  {"flow", "For flow, in a case without [model]: motion of a law on a finite space.", {
    {"kind", "text", R"("gradient")", R"("gradient" or "lagrangian")"},
    {"start", "list of numbers", "", "positive probabilities"},
    {"functional", "formula", R"("entropy")", "in entropy, the sums, and the probabilities q1, q2, ..."},
    {"sums", "table of formulas", "{}", "each is summed over the points; in q, the point's number i, and the values"},
    {"values", "table of lists", "{}", "a number for each point"},
    {"score", "list of numbers", "", "for Lagrangian motion: d log q / dt at the start; by default zero"},
    {"kappa", "number", "1", "for Lagrangian motion: the weight of the functional"}}},
  };
  // clang-format on
}

FlowCase read_flow_case(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(source.root, "flow");
  for (const char* table : {"spins", "graph", "query", "ascent", "expectations"}) {
    if (input.has(table)) source.root.find(table)->reject("this cannot stand beside [flow]");
  }
  const std::vector<double> start = read_masses(section.get("start"), source.names, true, true);
  FlowCase flow{read_functional(section, source.names, start.size()), start,
                read_finite_times(source)};
  const bool is_lagrangian = section.get("kind").choice({"gradient", "lagrangian"}) == 1;
  section.allow({"score", "kappa"}, is_lagrangian, "with kind = \"lagrangian\"");
  if (!is_lagrangian) return flow;
  flow.kappa = source.names.finite_number(section.get("kappa"));
  flow.score.resize(start.size());
  if (const Value* score = section.find("score")) {
    flow.score = read_numbers(*score, source.names, start.size());
    const double mean = std::inner_product(start.begin(), start.end(), flow.score.begin(), 0.0);
    double size = 0.0;
    for (std::size_t n = 0; n < start.size(); ++n) size += start[n] * std::abs(flow.score[n]);
    if (std::abs(mean) > 1e-5 * size)
      score->reject(fmt::format(
          "its mean under the start is {:.6g}, not 0, so the path leaves the simplex", mean));
    for (double& entry : flow.score) entry -= mean;
  }
  return flow;
}

}  // namespace fisherflow
