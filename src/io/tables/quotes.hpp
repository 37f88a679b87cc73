#pragma once

#include <map>
#include <vector>

#include "fisherflow/finance/market.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {

/// Continuously compounded rates from the start, by maturity.
using ZeroCurve = std::map<double, double>;

struct QuoteList {
  double start = 0.0;
  std::vector<Quote> quotes{};
  ZeroCurve rates{};  ///< Empty unless they stand beside the quotes.
  ZeroCurve dividends{};
};

/// The quotes of [market], from its file or from its strikes and maturities.
/// @throws InputError naming the line to blame.
[[nodiscard]] QuoteList read_quotes(const CaseSource& source);

}  // namespace fisherflow
