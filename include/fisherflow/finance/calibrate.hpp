#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/finance/price.hpp"
#include "fisherflow/model/free_parameters.hpp"

namespace fisherflow {

/// What a fit works with. It is the same on every rank.
struct FitSetting {
  const Communicator& comm;
  PriceOptions options{};  ///< For the solve that checks the result.
  std::size_t iterations = 200;
  Progress progress = ignore_progress;
  Checkpoint checkpoint{};
};

/// How a fit ended.
struct Fit {
  Prices prices{};          ///< At the best point, to the tolerance.
  std::string shortfall{};  ///< Empty at an optimum; otherwise why the search stopped.
  std::size_t iterations = 0;
  std::size_t solves = 0;  ///< Passes over all the quotes on frozen grids.
};

struct Calibration {
  Fit fit{};
  std::vector<double> parameters{};  ///< All of them, with the fitted ones at their best.

  /// Of the fitted ones, if the quotes' errors are independent with variances in inverse proportion
  /// to their weights. NaN for one that lies on a bound, or that the quotes do not determine.
  Matrix covariance{};
  std::vector<bool> on_bound{};
};

/// The sum over the quotes of weight (100 (model - market))^2, in squared volatility points.
[[nodiscard]] double squared_error(const Market& market, const Prices& prices);

/// Finds the `free` parameters that minimise `squared_error`. Collective.
/// @throws InputError if the start is not valid, or the quotes are fewer than the unknowns.
[[nodiscard]] Calibration calibrate(const FitSetting& setting, const Market& market,
                                    const std::vector<double>& parameters,
                                    const FreeParameters& free);

/// A cubic table of time and of the asset, that scales the asset's noise.
struct Leverage {
  Fit fit{};
  std::vector<std::vector<double>> axes{};  ///< In the order of the table's arguments.
  std::vector<double> values{};             ///< Row-major.
  std::size_t time_axis = 0;

  /// The error in volatility that the quotes were taken to have. It is at its least unless only a
  /// jagged table could match them.
  double noise = 0.0;
};

/// Fits the table that the model calls by `name`, so that the model matches the quotes. Collective.
/// @param place  of the name, for messages
/// @throws InputError unless the table is one of time and the asset that scales the asset's noise.
[[nodiscard]] Leverage fit_leverage(const FitSetting& setting, const Market& market,
                                    std::span<const double> parameters, const std::string& name,
                                    const std::string& place);

/// `market` with the fitted table in the place of the one called `name`.
[[nodiscard]] Market with_leverage(const Market& market, std::span<const double> parameters,
                                   const std::string& name, const Leverage& leverage);

}  // namespace fisherflow
