#include "io/tables/spins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/finite_case.hpp"

namespace fisherflow {

SpinReader::SpinReader(const CaseSource& source, std::size_t most, std::size_t least)
    : source_(source), section_(Section::of(source.root, "spins")), names_(source.names) {
  const std::string_view key = section_.one_of({"names", "count"});
  const Value* graph = source.root.find("graph");
  const Value& where = key.empty() ? section_.table() : *section_.find(key);
  if (key == "names") {
    for (const Value& name : where.one_or_many()) spins_.push_back(name.text());
  } else if (key.empty() && graph != nullptr) {
    for (const Value& table : graph->entries()) spins_.push_back(table.name);
  } else {
    const std::size_t count = key.empty() ? least : source.names.count(where, 1, most);
    for (std::size_t i = 1; i <= count; ++i) spins_.push_back(fmt::format("x{}", i));
  }
  if (spins_.empty()) where.reject("give the spins' 'count' or 'names'");
  if (spins_.size() > most)
    where.reject(fmt::format("there are {} spins, and the limit is {}", spins_.size(), most));
  Expr state;
  for (std::size_t i = 0; i < spins_.size(); ++i) {
    const Expr spin = Expr::parameter(source.names.parameters().size() + i);
    names_.define(spins_[i], spin, where);
    if (spins_.size() <= max_exact_spins)
      state = state + std::ldexp(0.5, static_cast<int>(i)) * (1.0 - spin);
  }
  if (spins_.size() <= max_exact_spins) names_.define("state", state, where);
}

std::uint32_t SpinReader::spin(const std::string& name, const Value& where) const {
  const auto found = std::ranges::find(spins_, name);
  if (found == spins_.end())
    where.reject(fmt::format("'{}' is no spin{}", name, suggest(name, spins_)));
  return static_cast<std::uint32_t>(found - spins_.begin());
}

std::pair<Mask, Mask> SpinReader::assignment(const Value& table) const {
  std::pair<Mask, Mask> result;
  for (const Value& entry : table.entries()) {
    const double value = source_.names.finite_number(entry);
    if (std::abs(value) != 1.0) entry.reject_for("1 or -1");
    result.first |= 1U << spin(entry.name, entry);
    if (value < 0.0) result.second |= 1U << spin(entry.name, entry);
  }
  return result;
}

SpinPolynomial SpinReader::polynomial(const Value& formula) const {
  const Expr parsed = names_.formula(formula).expr;
  try {
    return expand_spins(parsed, names_.parameters());
  } catch (const InputError& error) {
    formula.reject(error.what());
  }
}

SpinPolynomial SpinReader::polynomial(const Section& section, std::string_view key) const {
  const Value* file = section.find("terms");
  SpinPolynomial sum = file != nullptr && section.find(key) == nullptr
                           ? SpinPolynomial()
                           : polynomial(section.get(key));
  if (file == nullptr) return sum;
  const CsvColumns csv(file->file(source_.folder), std::vector<std::string>{"i", "j", "weight"});
  const std::vector<double> weights = csv.numbers(2);
  const std::array ends{csv.numbers(0), csv.numbers(1)};
  std::map<SpinSet, std::size_t> rows;
  for (std::size_t row = 0; row < csv.rows(); ++row) {
    SpinSet set;
    for (std::size_t column = 0; column < 2; ++column) {
      const double number = ends[column][row];
      if (column == 1 && std::isnan(number)) continue;
      if (!(number >= 1.0 && number <= static_cast<double>(spins_.size())) ||
          number != std::floor(number)) {
        csv.reject(row, column,
                   fmt::format("is no spin: they are numbered from 1 to {}", spins_.size()));
      }
      set.push_back(static_cast<std::uint32_t>(number) - 1);
    }
    std::ranges::sort(set);
    if (std::isnan(weights[row])) csv.reject(row, 2, "is missing");
    if (set.size() == 2 && set[0] == set[1])
      csv.reject(row, 1, "pairs a spin with itself; leave j empty for a field");
    if (const auto [first, is_new] = rows.emplace(set, row); !is_new) {
      csv.reject(row, 0, fmt::format("repeats the term of line {}", csv.line(first->second)));
    }
    sum[set] += weights[row];
  }
  return sum;
}

std::vector<std::pair<std::string, SpinPolynomial>> SpinReader::expectations() const {
  std::vector<std::pair<std::string, SpinPolynomial>> result;
  for (const Value& entry : expectation_entries(source_))
    result.emplace_back(entry.name, polynomial(entry));
  return result;
}

SpinNode SpinReader::node(const Value& table) const {
  const Section section(table, "graph.SPIN");
  SpinNode node;
  for (const Value& parent : section.get("parents").one_or_many()) {
    if (std::ranges::count(node.parents, spin(parent.text(), parent)) > 0)
      parent.reject("this parent is listed twice");
    node.parents.push_back(spin(parent.text(), parent));
  }
  const bool has_formula = section.one_of({"probability", "mean"}) == "mean";
  const Value given = section.get(has_formula ? "mean" : "probability");
  if (has_formula) {
    const SpinPolynomial mean = polynomial(given);
    std::vector<std::pair<Mask, double>> terms;
    for (const auto& [set, coefficient] : mean) {
      Mask& mask = terms.emplace_back(0, coefficient).first;
      for (const std::uint32_t used : set) {
        if (std::ranges::count(node.parents, used) == 0) {
          if (section.find("parents") != nullptr)
            given.reject(fmt::format("'{}' is not among the parents", spins_[used]));
          node.parents.push_back(used);
        }
        mask |= 1U << (std::ranges::find(node.parents, used) - node.parents.begin());
      }
    }
    node.means.assign(std::size_t{1} << node.parents.size(), 0.0);
    for (const auto& [mask, coefficient] : terms) node.means[mask] = coefficient;
    walsh_hadamard(node.means);
  } else {
    node.means = read_numbers(given, source_.names, std::size_t{1} << node.parents.size());
    for (double& mean : node.means) mean = 2.0 * mean - 1.0;
  }
  for (std::size_t state = 0; state < node.means.size(); ++state) {
    double& mean = node.means[state];
    if (std::abs(mean) > 1.0 + 1e-14) {
      std::string where;
      for (std::size_t k = 0; k < node.parents.size(); ++k)
        where += fmt::format("{} {} = {}", k == 0 ? " where" : ",", spins_[node.parents[k]],
                             (state >> k & 1U) != 0 ? -1 : 1);
      given.reject(fmt::format("{} = {} has the negative probability {:.6g}{}", table.name,
                               mean > 0.0 ? -1 : 1, (1.0 - std::abs(mean)) / 2.0, where));
    }
    mean = std::clamp(mean, -1.0, 1.0);
  }
  return node;
}

std::vector<SpinNode> SpinReader::graph(const Value& tables) const {
  if (spins_.size() > max_graph_spins)
    tables.reject(fmt::format("a graph may have at most {} spins", max_graph_spins));
  std::vector<SpinNode> nodes(spins_.size());
  for (const Value& table : tables.entries()) nodes[spin(table.name, table)] = node(table);
  for (const std::string& name : spins_) {
    if (tables.find(name) == nullptr)
      tables.reject(fmt::format("the table [graph.{}] is missing", name));
  }
  if (const std::vector<std::uint32_t> cycle = find_cycle(nodes); !cycle.empty()) {
    std::string chain;
    for (const std::uint32_t member : cycle) chain += spins_[member] + " -> ";
    tables.find(spins_[cycle[0]])
        ->reject(fmt::format("the graph has a cycle: {}{}", chain, spins_[cycle[0]]));
  }
  return nodes;
}

SpinLaw SpinReader::law(std::size_t states, const Value* forced) const {
  const std::string_view key = section_.one_of({"log_weight", "probabilities", "state"});
  if (const Value* tables = source_.root.find("graph")) {
    section_.allow({key}, false, "without [graph]");
    std::vector<SpinNode> nodes = graph(*tables);
    if (states != std::size_t{1} << nodes.size())
      tables->reject("a graph needs all states of its spins, and the rates have fewer");
    const auto [set, state] = forced != nullptr ? assignment(*forced) : std::pair<Mask, Mask>();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if ((set >> i & 1U) != 0) nodes[i] = SpinNode::forced((state >> i & 1U) != 0 ? -1.0 : 1.0);
    }
    return graph_law(nodes);
  }
  if (forced != nullptr) forced->reject("an intervention needs a [graph]");
  if (key.empty()) return SpinPolynomial();
  const Value given = section_.get(key);
  if (key == "log_weight") return polynomial(given);
  if (states == 0) given.reject("sampling starts from a 'log_weight'");
  if (key == "state") return static_cast<Mask>(source_.names.count(given, 0, states - 1));
  if (given.one_or_many().size() != states)
    given.reject_for(fmt::format("a list of {} (one for each state)", states));
  return read_masses(given, source_.names, true, false);
}

std::vector<KeyTable> spin_keys() {
  // clang-format off
  return {
  {"spins", "For flow and study, in a case without [model]: variables that are 1 or -1, and their law.", {
    {"count", "count", "", "they are then named x1, x2, ..."},
    {"names", "list of names", "", "in place of a count"},
    {"log_weight", "formula", "", "the logarithm of any multiple of the law; by default it is uniform"},
    {"probabilities", "list of numbers", "", "in its place: one for each state"},
    {"state", "count", "", "in its place: the number of a certain state, whose set bits are the spins at -1"}}},
  {"graph.SPIN", "In place of that law: one spin of a directed acyclic graph.", {
    {"parents", "list of names", "[]", "a mean's formula implies them"},
    {"probability", "list of numbers", "", "of 1, in each state of the parents; the first parent alternates fastest, from 1"},
    {"mean", "formula", "", "in its place: the spin's mean, given the parents"}}},
  {"query", "For flow: questions to the law of the spins.", {
    {"force", "table of spins", "", "interventions, as in { x2 = 1 }"},
    {"given", "table of spins", "", "conditions, after the interventions"},
    {"marginal", "list of names", "", "the spins to keep; by default all"}}},
  };
  // clang-format on
}

GraphCase read_graph_case(const Case& input) {
  const CaseSource& source = *input.source;
  if (!input.has("graph") && !input.has("spins"))
    source.root.reject("flow needs one of the tables [flow], [ascent], [graph] and [spins]");
  const SpinReader reader(source, max_graph_spins);
  const Section query = Section::of(source.root, "query");
  GraphCase graph{reader.spins(),
                  reader.law(std::size_t{1} << reader.spins().size(), query.find("force"))};
  if (const Value* given = query.find("given"))
    std::tie(graph.given_set, graph.given_state) = reader.assignment(*given);
  if (const Value* marginal = query.find("marginal")) {
    for (const Value& name : marginal->one_or_many()) {
      if (std::ranges::count(graph.marginal, reader.spin(name.text(), name)) > 0)
        name.reject("this spin is listed twice");
      graph.marginal.push_back(reader.spin(name.text(), name));
    }
    if (graph.marginal.empty()) marginal->reject_for("at least one spin");
  } else {
    for (std::uint32_t i = 0; i < graph.spins.size(); ++i) graph.marginal.push_back(i);
  }
  graph.expectations = reader.expectations();
  return graph;
}

}  // namespace fisherflow
