#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/finance/market.hpp"

namespace fisherflow {

/// The knots of a leverage table, and how the quotes depend on its values, to first order.
struct LeverageLayout {
  std::vector<std::vector<double>> axes{};  ///< In the order of the table's arguments.
  std::size_t time_axis = 0;
  std::vector<double> start{};  ///< The values of the case's own table at the knots, row-major.

  /// About the derivative of each quote's volatility (rows) by the logarithm of each value.
  Matrix sensitivities{};
};

/// @param quotes  those to be fitted
/// @throws InputError at `place` if the model does not call the table as a leverage function.
[[nodiscard]] LeverageLayout lay_leverage(const Market& market, std::span<const double> parameters,
                                          std::span<const std::size_t> quotes,
                                          const std::string& name, const std::string& place);

/// `model` with `table` wherever it calls the one of this `name`. The new table needs a name of its
/// own, since formulas tell tables apart by their names.
[[nodiscard]] ModelSpec with_table(ModelSpec model, const std::string& name,
                                   const std::shared_ptr<const Table>& table);

}  // namespace fisherflow
