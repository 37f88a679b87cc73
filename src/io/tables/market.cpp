#include <fmt/format.h>

#include <algorithm>

#include "fisherflow/io/market_case.hpp"
#include "io/tables/free_parameters.hpp"
#include "io/tables/quotes.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

/// Below this, rounding in the prices hides the error of a volatility.
constexpr double least_tolerance = 1e-10;

/// The instantaneous rate or dividend, from the key or else from beside the quotes.
std::optional<Expr> read_curve(const CaseSource& source, const std::string& key,
                               const ZeroCurve& curve, double start) {
  const Section section = Section::of(source.root, "market");
  const Value* given = section.find(key);
  const bool listed = given != nullptr && given->kind == Value::Kind::list;
  if (given != nullptr && !curve.empty() && section.find("quotes") != nullptr)
    given->reject(fmt::format("the file of quotes has a column '{}' too; give only one", key));
  if (!curve.empty()) return forward_rate("market_" + key, curve, start);
  if (given == nullptr) return {};
  if (listed) given->reject("with a file of quotes, make this list a column of the file");
  const Expr formula = source.names.formula(*given).expr;
  if (formula.depends_on_variables())
    given->reject("this may depend on t, but not on the state; see market.short_rate");
  return bind_parameters(formula, source.names.parameters());
}

PriceOptions read_options(const Case& input) {
  PriceOptions options{.points = input.grid.points, .memory = input.grid.memory};
  const Section grid = Section::of(input.source->root, "grid");
  if (const Value* tolerance = grid.find("tolerance")) {
    options.tolerance = input.grid.tolerance;
    if (options.tolerance < least_tolerance || options.tolerance > 0.01)
      tolerance->reject_for(fmt::format("an error of volatility from {} to 0.01", least_tolerance));
  }
  return options;
}

/// The market's curves stay as they are while the model is fitted.
void refuse_fitted_curves(const Case& input, const FreeParameters& free) {
  const Section section = Section::required(input.source->root, "market");
  for (const char* key : {"rate", "dividend"}) {
    const Value* given = section.find(key);
    if (given == nullptr) continue;
    for (const Value& item : given->one_or_many()) {
      const Expr formula = input.source->names.formula(item).expr;
      for (std::size_t i = 0; i < free.names.size(); ++i) {
        if (!derivative(formula, Expr::parameter(free.indices[i])).is_zero())
          item.reject(fmt::format("the market's curve may not use '{}', which is to be fitted",
                                  free.names[i]));
      }
    }
  }
}

InputTableSpec read_leverage(const Value& name, const Value& root) {
  const Value* inputs = root.find("inputs");
  const Value* table = inputs == nullptr ? nullptr : inputs->find(name.text());
  if (table == nullptr)
    name.reject(fmt::format("there is no table [inputs.{}] to start from", name.text()));
  const Section section(*table, "inputs.NAME");
  InputTableSpec spec{name.text(), {}, {}, section.get("column").text(), Interpolation::cubic};
  for (const Value& axis : section.get("axes").one_or_many()) spec.axes.push_back(axis.text());
  if (spec.axes.size() != 2) section.get("axes").reject_for("two columns, for time and the asset");
  return spec;
}

}  // namespace

std::vector<KeyTable> market_keys() {
  // clang-format off
  return {
  {"market", "For price and calibrate. Formulas may then use market_rate and market_dividend.", {
    {"asset", "formula", "", "the asset's price, in terms of the state"},
    {"quotes", file_name, "", "columns maturity and strike, and any of rate, dividend, implied_vol, call, put, price, type, weight"},
    {"strikes", "list of numbers", "", "in place of quotes: each is priced at each maturity"},
    {"maturities", "list of numbers", "", "with strikes"},
    {"rate", "formula in t, or list", "", "the instantaneous rate, or a zero rate for each maturity; if unset, 0 or the short rate's own curve"},
    {"dividend", "formula in t, or list", "", "the dividend yield, likewise; if unset, 0"},
    {"short_rate", "formula", "", "of the state, for discounting along the path"},
    {"methods", "list of text", "", R"("grid" and "projection"; by default the grid, and the projection if there is a [family])"}}},
  {"calibration", "For calibrate.", {
    {"parameters", "list of names", "[]", "those to fit; [parameters] holds their starting values"},
    {"bounds", "table of pairs", "", "as in { rho = [-1, 1], eta = [0, inf] }"},
    {"leverage", "name", "", "an input of time and the asset, which is fitted after the parameters"},
    {"iterations", "count", "200", "the most steps that the search may take"}}},
  };
  // clang-format on
}

void define_market_names(CaseSource& source) {
  const Value* market = source.root.find("market");
  if (market == nullptr) return;
  const QuoteList list = read_quotes(source);
  const std::optional<Expr> rate = read_curve(source, "rate", list.rates, list.start);
  if (rate || market->find("short_rate") == nullptr)
    source.names.define("market_rate", rate.value_or(0.0), *market);
  source.names.define("market_dividend",
                      read_curve(source, "dividend", list.dividends, list.start).value_or(0.0),
                      *market);
}

std::optional<double> last_maturity(const CaseSource& source) {
  if (source.root.find("market") == nullptr) return {};
  return std::ranges::max(read_quotes(source).quotes, {}, &Quote::maturity).maturity;
}

MarketCase read_market_case(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(input.source->root, "market");
  QuoteList list = read_quotes(source);
  MarketCase result{
      {.asset = source.names.formula(section.get("asset")),
       .rate = read_curve(source, "rate", list.rates, list.start),
       .dividend = read_curve(source, "dividend", list.dividends, list.start).value_or(0.0),
       .quotes = std::move(list.quotes)},
      read_options(input)};
  if (const Value* short_rate = section.find("short_rate")) {
    result.market.short_rate = source.names.formula(*short_rate);
  } else if (!result.market.rate) {
    // A column of rates under another name must not pass for a rate of zero.
    if (const Value* file = section.find("quotes"))
      file->reject("the file has no column named 'rate'; add one, or give market.rate");
    result.market.rate = 0.0;
  }
  result.uses_grid = input.model.state.size() <= max_grid_dimension;
  result.uses_projection = input.has("family") || !result.uses_grid;
  if (const Value* methods = section.find("methods")) {
    result.uses_grid = result.uses_projection = false;
    for (const Value& method : methods->one_or_many())
      (method.choice({"grid", "projection"}) == 0 ? result.uses_grid : result.uses_projection) =
          true;
    if (methods->one_or_many().empty()) methods->reject_for("at least one method");
  }
  return result;
}

CalibrationCase read_calibration_case(const Case& input) {
  const CaseSource& source = *input.source;
  const Section section = Section::required(source.root, "calibration");
  CalibrationCase result{read_free_parameters(section, source.names),
                         source.names.count(section.get("iterations"), 1, max_count),
                         section.table().place()};
  refuse_fitted_curves(input, result.free);
  if (const Value* leverage = section.find("leverage")) {
    result.leverage = read_leverage(*leverage, source.root);
  } else if (result.free.names.empty()) {
    section.table().reject("name the 'parameters' or the 'leverage' to fit");
  }
  return result;
}

}  // namespace fisherflow
