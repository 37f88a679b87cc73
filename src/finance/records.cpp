#include <algorithm>
#include <cmath>

#include "fisherflow/finance/price.hpp"

namespace fisherflow {
namespace {

template <class Row, class Field>
Dataset column(std::string name, const char* dimension, const std::vector<Row>& rows, Field field) {
  std::vector<double> values;
  for (const Row& row : rows) values.push_back(std::invoke(field, row));
  return {std::move(name), {{dimension, rows.size()}}, std::move(values)};
}

/// A maturity that was not reached has a row of NaN.
Dataset table(std::string name, const std::vector<ExpiryLaw>& laws,
              std::vector<double> ExpiryLaw::*field) {
  std::size_t width = 1;
  for (const ExpiryLaw& law : laws) width = std::max(width, law.levels.size());
  std::vector<double> values(laws.size() * width, not_given);
  for (std::size_t e = 0; e < laws.size(); ++e)
    std::ranges::copy(laws[e].*field, &values[e * width]);
  return {std::move(name), {{"time", laws.size()}, {"node", width}}, std::move(values)};
}

}  // namespace

Record quotes_record(std::string name, const Market& market) {
  const std::vector<Quote>& quotes = market.quotes();
  return {.name = std::move(name),
          .datasets = {column("maturity", "quote", quotes, &Quote::maturity),
                       column("strike", "quote", quotes, &Quote::strike),
                       column("market_vol", "quote", quotes, &Quote::implied_vol)}};
}

Record prices_record(const Market& market, const AssetModel& asset, const Prices& prices) {
  std::vector<double> forwards;
  for (std::size_t e = 0; e < prices.expiries.size(); ++e) {
    const Expiry& expiry = market.expiries()[e];
    const double discount = market.spec().rate ? expiry.discount : prices.expiries[e].discount;
    forwards.push_back(asset.spot * expiry.carry / discount);
  }
  Record record = quotes_record(prices.method, market);
  record.attributes = {
      {"status", prices.failure.empty() ? std::string("complete") : "failed: " + prices.failure},
      {"compute_seconds", prices.seconds},
      {prices.method == "grid" ? "points" : "dimension", static_cast<std::int64_t>(prices.size)}};
  record.datasets.insert(record.datasets.end(),
                         {column("call", "quote", prices.quotes, &QuotePrice::call),
                          column("put", "quote", prices.quotes, &QuotePrice::put),
                          column("digital", "quote", prices.quotes, &QuotePrice::digital),
                          column("implied_vol", "quote", prices.quotes, &QuotePrice::implied_vol),
                          column("error_estimate", "quote", prices.quotes, &QuotePrice::error),
                          column("time", "time", market.expiries(), &Expiry::time),
                          column("discount", "time", prices.expiries, &ExpiryLaw::discount),
                          column("forward", "time", prices.expiries, &ExpiryLaw::forward),
                          column("market_forward", "time", forwards, std::identity()),
                          table("asset", prices.expiries, &ExpiryLaw::levels),
                          table("density", prices.expiries, &ExpiryLaw::density)});
  return record;
}

}  // namespace fisherflow
