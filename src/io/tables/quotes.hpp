#pragma once

#include <vector>

#include "fisherflow/finance/market.hpp"
#include "fisherflow/finance/zero_curve.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {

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
