#pragma once

#include <cstddef>
#include <string>

#include "fisherflow/finance/market.hpp"
#include "fisherflow/finance/price.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/io/input_table.hpp"
#include "fisherflow/model/free_parameters.hpp"

// These never communicate, and throw InputError with the file, the line, the key and the cause.
namespace fisherflow {

/// The table [market], with its quotes.
struct MarketCase {
  MarketSpec market{};
  PriceOptions options{};
  bool uses_grid = true;
  bool uses_projection = false;
};

[[nodiscard]] MarketCase read_market_case(const Case& input);

/// The table [calibration].
struct CalibrationCase {
  FreeParameters free{};
  std::size_t iterations = 0;
  std::string place{};

  /// The input that is to be fitted as a leverage function; its name is empty if there is none.
  InputTableSpec leverage{};
};

[[nodiscard]] CalibrationCase read_calibration_case(const Case& input);

}  // namespace fisherflow
