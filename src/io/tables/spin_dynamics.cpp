// The tables [ascent] and [master].
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/finite_case.hpp"
#include "io/tables/spins.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_spins_visited_by_default = 16;
constexpr std::size_t default_samples = 4000;
constexpr std::size_t max_sampled_statistics = 20'000;
constexpr double max_sampled_values = 5e8;

std::vector<SpinSet> read_family(const Section& section, const Value& order, const Names& names,
                                 std::size_t spins, const SpinPolynomial* terms,
                                 std::size_t limit) {
  const std::size_t size = names.count(order, 1, max_count);
  const bool takes_all = section.get("sets").choice({"connected", "all"}) == 1;
  try {
    return connected_sets(spins, takes_all ? nullptr : terms, std::min(size, spins), limit);
  } catch (const InputError& error) {
    order.reject(error.what());
  }
}

/// Sets the transitions and the number of states.
void read_rates(const std::filesystem::path& file, MasterProblem& problem) {
  const CsvColumns csv(file, std::vector<std::string>{"from", "to", "rate"});
  const std::array columns{csv.numbers(0), csv.numbers(1), csv.numbers(2)};
  std::map<std::pair<Mask, Mask>, std::size_t> rows;
  std::map<Mask, double> exit_rates;
  for (std::size_t row = 0; row < csv.rows(); ++row) {
    for (std::size_t column = 0; column < 2; ++column) {
      const double state = columns[column][row];
      if (!(state >= 0.0 && state < 0x1p26) || state != std::floor(state))
        csv.reject(row, column, "is no state: that is a whole number from 0 to 2^26 - 1");
      problem.states = std::max(problem.states, static_cast<std::size_t>(state) + 1);
    }
    const ChainJump transition{static_cast<Mask>(columns[0][row]),
                               static_cast<Mask>(columns[1][row]), columns[2][row]};
    if (std::isnan(transition.rate)) csv.reject(row, 2, "is missing");
    if (const auto [first, is_new] = rows.emplace(std::pair(transition.from, transition.to), row);
        !is_new) {
      csv.reject(row, 0, fmt::format("repeats the transition of line {}", csv.line(first->second)));
    }
    if (transition.from == transition.to) continue;
    if (transition.rate < 0.0) csv.reject(row, 2, "is a negative rate");
    exit_rates[transition.from] += transition.rate;
    if (transition.rate > 0.0) problem.transitions.push_back(transition);
  }
  for (const auto& [states, row] : rows) {
    const double exit_rate = exit_rates[states.first];
    if (states.first == states.second && columns[2][row] != 0.0 &&
        std::abs(columns[2][row] + exit_rate) > 1e-5 * exit_rate) {
      csv.reject(row, 2,
                 fmt::format("is on the diagonal, which must be left out or be minus the rates out "
                             "of its state, {:.9g}",
                             -exit_rate));
    }
  }
  if (problem.transitions.empty()) throw InputError(file.string() + ": no rate is positive");
}

}  // namespace

std::vector<KeyTable> spin_dynamics_keys() {
  // clang-format off
  return {
  {"ascent", "For flow: steepest ascent of an expectation over spins.", {
    {"objective", "formula", "", "in the spins"},
    {"terms", file_name, "", "adds weight x_i x_j for each row of the columns i, j and weight"},
    {"order", "count", "", "restricts the flow to the products of up to this many spins; by default none, or 1 under sampling"},
    {"sets", "text", R"("connected")", R"("connected" by the objective's terms, or "all")"},
    {"samples", "count", "", "estimates the flow from so many states; by default 4000 with more than 16 spins; 0 for exact sums"},
    {"seed", "count", "1", "fixes the samples"}}},
  {"master", "For study, in a case without [model]: a master equation on spins.", {
    {"exponent", "formula", "", "Glauber's dynamics, whose stationary law is in proportion to exp(exponent)"},
    {"terms", file_name, "", "adds weight x_i x_j to it for each row of the columns i, j and weight"},
    {"rates", file_name, "", "in their place: a rate matrix, in the columns from, to and rate"},
    {"order", "count, or list of counts", "[1, 2]", "a family for each: the products of up to this many spins"},
    {"sets", "text", R"("connected")", R"("connected" by the exponent's terms, or "all", as with rates)"}}},
  };
  // clang-format on
}

AscentCase read_ascent_case(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(source.root, "ascent");
  for (const char* table : {"query", "expectations"}) {
    if (input.has(table)) source.root.find(table)->reject("this cannot stand beside [ascent]");
  }
  const SpinReader reader(source, max_sampled_spins);
  const std::size_t spins = reader.spins().size();
  AscentProblem problem{spins, reader.polynomial(section, "objective"), read_finite_times(source)};
  problem.samples = spins > most_spins_visited_by_default ? default_samples : 0;
  if (const Value* samples = section.find("samples")) {
    problem.samples = source.names.count(*samples, 0, max_count);
    if (problem.samples == 0 && spins > max_ascent_spins)
      samples->reject(fmt::format("exact sums take at most {} spins", max_ascent_spins));
    if (problem.samples > 0 && problem.samples < std::max<std::size_t>(100, 2 * spins))
      samples->reject_for("at least 100, and two for each spin");
  } else if (problem.samples > 0) {
    problem.samples = std::max(problem.samples, 4 * spins);
  }
  problem.seed =
      source.names.count(section.get("seed"), 0, std::numeric_limits<std::int64_t>::max());
  const bool samples = problem.samples > 0;
  if (const Value* order = section.find("order")) {
    problem.family = read_family(section, *order, source.names, spins, &problem.objective,
                                 samples ? max_sampled_statistics : max_spin_statistics);
  } else if (samples) {
    problem.family = connected_sets(spins, nullptr, 1, spins);
  }
  if (static_cast<double>(problem.samples * problem.family.size()) > max_sampled_values) {
    section.table().reject(
        fmt::format("samples times statistics may be at most {:g}", max_sampled_values));
  }
  problem.start = reader.law(samples ? 0 : std::size_t{1} << spins);
  for (const auto& [set, weight] :
       samples ? std::get<SpinPolynomial>(problem.start) : SpinPolynomial()) {
    if (!set.empty() && std::ranges::count(problem.family, set) == 0) {
      source.root.find("spins")->reject(
          fmt::format("the start has the term {}, which the sampled family lacks",
                      product_name(set, reader.spins())));
    }
  }
  return {reader.spins(), problem};
}

MasterProblem read_master_case(const Case& input) {
  const CaseSource& source = *input.source;
  if (!input.has("master")) source.root.reject("the table [model] is missing");
  const Section section = Section::of(source.root, "master");
  if (input.has("query")) source.root.find("query")->reject("this cannot stand beside [master]");
  MasterProblem problem;
  const Value* rates = section.find("rates");
  section.allow({"exponent", "terms"}, rates == nullptr, "without 'rates'");
  if (rates != nullptr) read_rates(rates->file(source.folder), problem);
  const std::size_t bits = rates != nullptr ? std::bit_width(problem.states - 1) : 0;
  const SpinReader reader(source, max_exact_spins, bits);
  problem.spins = reader.spins();
  if (rates == nullptr) {
    problem.states = std::size_t{1} << problem.spins.size();
    problem.exponent = reader.polynomial(section, "exponent");
  } else if (bits != problem.spins.size()) {
    rates->reject(fmt::format("its {} states need {} spins, not {}", problem.states, bits,
                              problem.spins.size()));
  }
  problem.start = reader.law(problem.states);
  problem.times = read_finite_times(source);
  problem.expectations = reader.expectations();
  for (const Value& order : section.get("order").one_or_many()) {
    problem.families.push_back(read_family(section, order, source.names, problem.spins.size(),
                                           rates != nullptr ? nullptr : &problem.exponent,
                                           max_spin_statistics));
  }
  if (problem.families.empty()) section.get("order").reject_for("at least one order");
  // Past the largest connected set, a higher order adds nothing.
  std::ranges::sort(problem.families, {}, &std::vector<SpinSet>::size);
  problem.families.erase(std::unique(problem.families.begin(), problem.families.end()),
                         problem.families.end());
  return problem;
}

}  // namespace fisherflow
