#include "fisherflow/finance/price.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/io/market_case.hpp"
#include "fisherflow/projection/project.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_shown_quotes = 15;

/// The case's members. An automatic degree stands for the even degrees up to 10.
std::vector<FamilyOptions> members_for(const Case& input, const Model& model) {
  constexpr std::size_t automatic_degree = 10;
  std::vector<FamilyOptions> members;
  for (const FamilyOptions& member : input.members) {
    if (!member.tolerance) {
      members.push_back(member);
      continue;
    }
    for (const std::size_t degree : admissible_degrees(member, model.dimension())) {
      if (degree % 2 == 0 && degree <= std::min(member.degree, automatic_degree))
        members.push_back(with_degree(member, degree));
    }
  }
  return members;
}

std::vector<Prices> price_members(const Context& context, const Market& market,
                                  const AssetModel& asset) {
  const std::vector<FamilyOptions> members = members_for(context.input, asset.model);
  std::vector<double> costs;
  for (const FamilyOptions& member : members)
    costs.push_back(static_cast<double>(family_dimension(asset.model, member)));
  const Task task = [&](std::size_t k) {
    try {
      return pack_bytes(price_by_projection(market, asset, members[k], context.progress));
    } catch (const InputError& refusal) {
      // The grid's prices must not be lost to a model that only the projection refuses.
      return pack_bytes(
          Prices{member_name(members[k]), std::vector<QuotePrice>(market.quotes().size()),
                 std::vector<ExpiryLaw>(market.expiries().size()), 0, refusal.what()});
    }
  };
  std::vector<Prices> all;
  for (const std::string& bytes :
       share_tasks(context.comm, costs, task, context.checkpoint.within("members")))
    unpack_bytes(bytes, all.emplace_back());
  return all;
}

std::string quote_table(const Market& market, const Prices& prices) {
  std::vector<TextRow> rows{{"maturity", "strike", "call", "put", "digital", "implied vol"}};
  const std::size_t count = market.quotes().size();
  const std::size_t shown = std::min(count, most_shown_quotes);
  for (std::size_t k = 0; k < shown; ++k) {
    const std::size_t q = shown == 1 ? 0 : k * (count - 1) / (shown - 1);
    const QuotePrice& price = prices.quotes[q];
    TextRow& row = rows.emplace_back();
    for (const double value : {market.quotes()[q].maturity, market.quotes()[q].strike, price.call,
                               price.put, price.digital, price.implied_vol})
      row.push_back(fmt::format("{:.6g}", value));
  }
  return fmt::format("{} of {} quotes, by {}\n", shown, count, prices.method) + format_table(rows);
}

TextRow method_row(const Market& market, const AssetModel& asset, const Prices& prices) {
  double error = not_given;
  for (const QuotePrice& price : prices.quotes) error = std::fmax(error, price.error);
  double gap = not_given;
  for (std::size_t e = 0; e < prices.expiries.size(); ++e) {
    const ExpiryLaw& law = prices.expiries[e];
    gap = std::fmax(
        gap,
        std::abs(law.forward * law.discount / (asset.spot * market.expiries()[e].carry) - 1.0));
  }
  const auto unknown = std::ranges::count_if(
      prices.quotes, [](const QuotePrice& price) { return std::isnan(price.implied_vol); });
  return {prices.method,
          fmt::format("{}", prices.size),
          std::isnan(error) ? "unknown" : fmt::format("{:.3g}", 1e4 * error),
          format_error(gap),
          fmt::format("{}", unknown),
          fmt::format("{:.2g}", prices.seconds),
          prices.failure.empty() ? "" : "failed"};
}

}  // namespace

Outcome run_price(const Context& context) {
  const Case& input = context.input;
  const MarketCase given = read_market_case(input);
  const Market market(input.model, given.market, input.parameters, input.times.front());
  const AssetModel asset = market.at(input.parameters);

  std::vector<Prices> methods;
  if (given.uses_grid) {
    methods.push_back(price_on_grid(context.comm, market, asset, given.options, context.progress,
                                    context.checkpoint.within("grid")));
  }
  if (given.uses_projection)
    std::ranges::move(price_members(context, market, asset), std::back_inserter(methods));
  // Without a grid, each member is judged by the largest, and that by the one before it.
  const std::size_t best = given.uses_grid ? 0 : methods.size() - 1;
  for (std::size_t k = 0; k < methods.size(); ++k) {
    if (k != best) compare_prices(methods[k], methods[best]);
  }
  if (!given.uses_grid) {
    if (best > 0) compare_prices(methods[best], methods[best - 1]);
    check_forwards(market, asset, methods[best]);
  }

  context.sink.write("/", quotes_record("price", market));
  std::vector<TextRow> rows{
      {"method", "size", "worst error, bp", "forward error", "without vol", "seconds"}};
  std::vector<std::string> failures;
  for (const Prices& prices : methods) {
    context.sink.write("/price", prices_record(market, asset, prices));
    rows.push_back(method_row(market, asset, prices));
    if (!prices.failure.empty()) failures.push_back(prices.method + ": " + prices.failure);
  }
  return {quote_table(market, methods[best]) + format_table(rows),
          fmt::format("{}", fmt::join(failures, "; "))};
}

std::string describe_market(const Case& input, const Problem& /*problem*/) {
  const MarketCase given = read_market_case(input);
  const Market market(input.model, given.market, input.parameters, input.times.front());
  const AssetModel asset = market.at(input.parameters);
  std::string text = fmt::format(
      "{} quotes at {} maturities, from {:g} to {:g}; the spot is {:g}\n{}\n",
      market.quotes().size(), market.expiries().size(), market.expiries().front().time,
      market.expiries().back().time, asset.spot,
      asset.is_fair
          ? "the asset's drift is the market's"
          : "the asset's drift is NOT the market's at every point, so its forward will be tested");
  if (input.has("calibration")) {
    const CalibrationCase calibration = read_calibration_case(input);
    std::vector<std::string> names = calibration.free.names;
    if (!calibration.leverage.name.empty())
      names.push_back("the table " + calibration.leverage.name);
    text += fmt::format("to fit: {}\n", fmt::join(names, ", "));
  }
  return text;
}

}  // namespace fisherflow
