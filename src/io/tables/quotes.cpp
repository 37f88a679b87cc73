#include "io/tables/quotes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>
#include <set>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/csv.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_quotes = 1'000'000;

/// A volatility or a rate above these is taken for a percentage.
constexpr double largest_volatility = 5.0;
constexpr double largest_rate = 1.0;

/// The first two are required.
enum Column : std::size_t {
  maturity,
  strike,
  rate,
  dividend,
  implied_vol,
  weight,
  price,
  type,
  call,
  put
};
const std::vector<std::string> column_names{"maturity", "strike", "rate", "dividend", "implied_vol",
                                            "weight",   "price",  "type", "call",     "put"};

class QuoteFile {
 public:
  QuoteFile(const std::filesystem::path& file, double start, Calendar calendar, bool has_dividend)
      : csv_(file, std::span(column_names).first(2), std::span(column_names).subspan(2)),
        list_{start} {
    // Unread, these would pass for a dividend of zero, for equal weights and for calls.
    if (!has_dividend) csv_.reject_look_alike(dividend);
    csv_.reject_look_alike(weight);
    if (csv_.has(price)) csv_.reject_look_alike(type);
    if (!csv_.has(price) && !csv_.has(call) && !csv_.has(put)) csv_.reject_look_alike(implied_vol);
    if (csv_.has_dates(maturity) && !calendar.origin)
      csv_.reject(0, maturity, "is a date; then give the day of the quotes as time.start");
    values_.push_back(csv_.times(maturity, calendar));
    if (csv_.rows() > max_quotes)
      reject(max_quotes, fmt::format("there may be at most {} quotes", max_quotes));
    for (std::size_t column = strike; column < column_names.size(); ++column) {
      const bool numeric = csv_.has(column) && column != type;
      values_.push_back(numeric ? csv_.numbers(column) : std::vector(csv_.rows(), not_given));
    }
  }

  QuoteList read() {
    for (std::size_t row = 0; row < csv_.rows(); ++row) {
      list_.quotes.push_back(quote_at(row));
      note(row, rate, list_.rates);
      note(row, dividend, list_.dividends);
    }
    for (std::size_t row = 0; row < csv_.rows(); ++row) {
      for (const auto& [column, curve] :
           {std::pair{rate, &list_.rates}, {dividend, &list_.dividends}}) {
        if (!curve->empty() && !curve->contains(values_[maturity][row]))
          reject(row, fmt::format("no row of this maturity has a {}", column_names[column]));
      }
    }
    return std::move(list_);
  }

 private:
  [[noreturn]] void reject(std::size_t row, const std::string& cause) const {
    throw InputError(fmt::format("{}: {}", csv_.place(row), cause));
  }

  [[nodiscard]] Quote quote_at(std::size_t row) {
    Quote quote{values_[maturity][row], values_[strike][row], values_[implied_vol][row]};
    quote.place = csv_.place(row);
    if (std::isnan(quote.maturity + quote.strike))
      reject(row, "a quote needs a maturity and a strike");
    if (quote.maturity <= list_.start)
      csv_.reject(row, maturity, fmt::format("is not after the start, t = {}", list_.start));
    if (quote.strike <= 0.0) csv_.reject(row, strike, "is not positive");
    if (quote.implied_vol <= 0.0)
      csv_.reject(row, implied_vol, "is not positive, as a volatility is");
    if (quote.implied_vol > largest_volatility)
      csv_.reject(row, implied_vol, "looks like a percentage; write 20% as 0.2");
    if (!std::isnan(values_[weight][row])) quote.weight = values_[weight][row];
    if (quote.weight < 0.0) csv_.reject(row, weight, "is negative");
    const auto [first, is_new] = rows_.emplace(std::pair{quote.maturity, quote.strike}, row);
    if (!is_new) {
      reject(row, fmt::format("a duplicate: line {} has the same maturity and strike",
                              csv_.line(first->second)));
    }
    if (std::isnan(quote.implied_vol)) add_price(row, quote);
    return quote;
  }

  /// Of a call and a put the cheaper is taken, since it is the one out of the money.
  void add_price(std::size_t row, Quote& quote) const {
    quote.price = std::fmin(values_[call][row], values_[put][row]);
    quote.is_put = quote.price == values_[put][row];
    if (std::isnan(values_[price][row])) return;
    const std::string kind =
        csv_.has(type) ? boost::to_lower_copy(std::string(csv_.cell(row, type))) : "call";
    quote.price = values_[price][row];
    quote.is_put = kind == "put" || kind == "p";
    if (!quote.is_put && kind != "call" && kind != "c")
      csv_.reject(row, type, "is not call or put");
  }

  void note(std::size_t row, Column column, ZeroCurve& curve) const {
    const double value = values_[column][row];
    if (std::isnan(value)) return;
    if (std::abs(value) > largest_rate)
      csv_.reject(row, column, "looks like a percentage; write 2.5% as 0.025");
    const double known = curve.emplace(values_[maturity][row], value).first->second;
    if (std::abs(known - value) > 1e-12)
      csv_.reject(row, column,
                  fmt::format("differs from {}, which this maturity has above", known));
  }

  CsvColumns csv_;
  QuoteList list_;
  std::vector<std::vector<double>> values_;  ///< By column.
  std::map<std::pair<double, double>, std::size_t> rows_;
};

std::vector<double> distinct_numbers(const Value& list, const Names& names, double above) {
  std::vector<double> numbers;
  std::set<double> seen;
  for (const Value& item : list.one_or_many()) {
    const double number = names.finite_number(item);
    if (number <= above) item.reject_for(fmt::format("a number above {}", above));
    if (!seen.insert(number).second) item.reject("this is a duplicate");
    numbers.push_back(number);
  }
  if (numbers.empty()) list.reject_for("at least one number");
  return numbers;
}

QuoteList listed_quotes(const Section& section, const Names& names, double start) {
  const Value strikes = section.get("strikes");
  const std::vector<double> levels = distinct_numbers(strikes, names, 0.0);
  const std::vector<double> times = distinct_numbers(section.get("maturities"), names, start);
  if (levels.size() * times.size() > max_quotes)
    strikes.reject(fmt::format("there may be at most {} quotes", max_quotes));
  QuoteList list{start};
  for (const double time : times) {
    for (const double level : levels)
      list.quotes.push_back({.maturity = time, .strike = level, .place = strikes.place()});
  }
  for (const auto& [key, curve] : {std::pair{"rate", &list.rates}, {"dividend", &list.dividends}}) {
    const Value* given = section.find(key);
    if (given == nullptr || given->kind != Value::Kind::list) continue;
    if (given->items.size() != times.size())
      given->reject_for(fmt::format("a list of {} (one for each maturity)", times.size()));
    for (std::size_t k = 0; k < times.size(); ++k)
      (*curve)[times[k]] = names.finite_number(given->items[k]);
  }
  return list;
}

}  // namespace

QuoteList read_quotes(const CaseSource& source) {
  const Section section = Section::of(source.root, "market");
  const Calendar calendar = read_calendar(source.root, source.folder);
  const Section time = Section::of(source.root, "time");
  const Value* given = time.find("start");
  const double start =
      given == nullptr || calendar.origin ? 0.0 : source.names.finite_number(*given);
  const Value* file = section.find("quotes");
  const Value* listed = section.find(section.find("strikes") != nullptr ? "strikes" : "maturities");
  if (file == nullptr && listed == nullptr)
    section.table().reject("give a file as 'quotes', or 'strikes' and 'maturities'");
  if (file == nullptr) return listed_quotes(section, source.names, start);
  if (listed != nullptr)
    listed->reject("the file of quotes already gives the strikes and maturities");
  return QuoteFile(file->file(source.folder), start, calendar, section.find("dividend") != nullptr)
      .read();
}

}  // namespace fisherflow
