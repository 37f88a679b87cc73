#include "fisherflow/finance/calibrate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "finance/surrogate.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/optimise.hpp"

namespace fisherflow {
namespace {

/// The grids are planned again once a parameter has moved this part of its size.
constexpr double stale_move = 0.45;

/// The tolerances of the frozen grids: on the way, and at the end. Even there they give only
/// slopes, since a fine solve corrects their values.
constexpr double rough_tolerance = 3e-3;
constexpr double last_tolerance = 3e-4;

/// Parts of the sum of squares that are not worth gaining, likewise.
constexpr double rough_gain = 1e-4;
constexpr double last_gain = 1e-7;

constexpr int most_corrections = 5;

class Calibrator {
 public:
  Calibrator(const FitSetting& setting, const Market& market, const std::vector<double>& parameters,
             const FreeParameters& free)
      : setting_(setting),
        market_(market),
        parameters_(parameters),
        free_(free),
        fitted_(fitted_quotes(market)),
        surrogate_(setting),
        best_{free.of(parameters)} {
    if (fitted_.size() < free.names.size()) {
      throw InputError(
          fmt::format("market.quotes: each parameter needs a quote with an implied_vol, a call, a "
                      "put or a price; {} are to be fitted to {}",
                      free.names.size(), fitted_.size()));
    }
    for (const std::size_t q : fitted_)
      noise_ += market.quotes()[q].weight * std::pow(100.0 * setting.options.tolerance, 2);
  }

  Calibration run() {
    try {
      approach();
      polish();
    } catch (const NumericalError& error) {
      fit_.shortfall = error.what();
    } catch (const InputError& error) {
      if (fit_.iterations == 0) throw;
      fit_.shortfall = error.what();
    }
    if (priced_ != best_.point) price_best();
    fit_.solves = surrogate_.solves();
    best_.on_bound.resize(free_.names.size());
    return {fit_, free_.into(parameters_, best_.point), covariance(), best_.on_bound};
  }

 private:
  [[nodiscard]] AssetModel model_at(std::span<const double> point) const {
    return market_.at(free_.into(parameters_, point));
  }

  /// A parameter that passes near zero keeps a part of the size that it started with.
  [[nodiscard]] std::vector<double> sizes() const {
    std::vector<double> sizes = free_.of(parameters_);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const double least = 0.2 * (sizes[i] == 0.0 ? 1.0 : std::abs(sizes[i]));
      sizes[i] =
          std::min(std::max(std::abs(best_.point[i]), least), free_.upper[i] - free_.lower[i]);
    }
    return sizes;
  }

  [[nodiscard]] bool has_left_grids(std::span<const double> point) const {
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (std::abs(point[i] - anchor_[i]) > stale_move * scales_[i]) return true;
    }
    return !surrogate_.suits(model_at(point));
  }

  void freeze() {
    anchor_ = best_.point;
    scales_ = sizes();
    surrogate_.freeze(market_, model_at(anchor_), tolerance_);
  }

  Matrix residuals(const Matrix& points) {
    const Matrix vols = surrogate_.vols(market_, points.rows(),
                                        [&](std::size_t k) { return model_at(points.row(k)); });
    Matrix result(points.rows(), fitted_.size());
    for (std::size_t k = 0; k < points.rows(); ++k) {
      for (std::size_t j = 0; j < fitted_.size(); ++j) {
        const Quote& quote = market_.quotes()[fitted_[j]];
        result(k, j) = 100.0 * std::sqrt(quote.weight) * (vols(k, fitted_[j]) - quote.implied_vol);
      }
    }
    return result;
  }

  /// Searches from the best point until the gain is below `absolute` plus `relative` of the value.
  /// @throws NumericalError if it stops short.
  void descend(double relative, double absolute, bool is_stale) {
    do {
      if (is_stale) freeze();
      is_stale = false;
      bool is_spent = false;
      const auto on_iterate = [&](std::span<const double> point, double value) {
        setting_.progress(fmt::format("sum of squares {:.6g}", value), 0.0);
        is_spent = ++fit_.iterations >= setting_.iterations;
        is_stale = has_left_grids(point);
        return !is_stale && !is_spent;
      };
      best_ = least_squares([&](const Matrix& points) { return residuals(points); }, best_.point,
                            {.lower = lower_,
                             .upper = upper_,
                             .scales = scales_,
                             .tolerance = absolute,
                             .relative_tolerance = relative,
                             .max_iterations = setting_.iterations,
                             .on_iterate = on_iterate});
      if (is_spent) {
        throw NumericalError(fmt::format("it was still improving after calibration.iterations = {}",
                                         setting_.iterations));
      }
    } while (is_stale);
    if (!best_.shortfall.empty()) {
      throw NumericalError(best_.shortfall +
                           "; if a parameter is at the edge of its valid range, give it a bound");
    }
  }

  [[nodiscard]] bool is_valid(std::span<const double> point) const {
    try {
      static_cast<void>(model_at(point));
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  /// Sets a bound a little inside each edge of the valid models that the best point touches, such
  /// as a correlation of -1, and moves the point there. Returns whether there was any.
  bool fence_off_edges() {
    bool any = false;
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      for (const double side : {-1.0, 1.0}) {
        std::vector<double> trial = best_.point;
        const auto move = [&](double share) {
          trial[i] = std::clamp(best_.point[i] + side * share * scales_[i], lower_[i], upper_[i]);
          return is_valid(trial);
        };
        if (move(0.05) || !move(-0.2)) continue;
        best_.point = trial;
        (side < 0.0 ? lower_ : upper_)[i] = trial[i];
        any = true;
      }
    }
    return any;
  }

  /// A search can slide along a bound, but is stuck at an edge that it does not know.
  void approach() {
    try {
      return descend(rough_gain, noise_, true);
    } catch (const NumericalError&) {
      if (fit_.iterations == 0 || fit_.iterations >= setting_.iterations || !fence_off_edges())
        throw;
    }
    descend(rough_gain, noise_, true);
    lower_ = free_.lower;
    upper_ = free_.upper;
    descend(rough_gain, noise_, true);
  }

  /// Ends at a point from which the search, corrected by a fine solve there, does not move.
  void polish() {
    tolerance_ = last_tolerance;
    descend(last_gain, 1e-2 * noise_, true);
    for (int round = 0; round < most_corrections; ++round) {
      price_best();
      if (!fit_.prices.failure.empty()) return;
      // The fine solve has an error of its own, which is not worth chasing.
      descend(30.0 * last_gain, noise_, false);
      if (priced_ == best_.point) return;
    }
    throw NumericalError("finer grids keep moving the optimum");
  }

  void price_best() {
    priced_ = best_.point;
    fit_.prices = surrogate_.correct(market_, model_at(priced_));
  }

  /// s^2 (J^T J)^-1, with s^2 the sum of squares over the degrees of freedom.
  [[nodiscard]] Matrix covariance() const {
    const auto freedom = static_cast<double>(fitted_.size()) -
                         static_cast<double>(std::ranges::count(best_.on_bound, false));
    Matrix matrix = inverse_hessian(best_);
    for (double& entry : matrix.values())
      entry *= freedom > 0.0 ? 2.0 * best_.value / freedom : not_given;
    return matrix;
  }

  const FitSetting& setting_;
  const Market& market_;
  const std::vector<double>& parameters_;
  const FreeParameters& free_;
  std::vector<double> lower_ = free_.lower;
  std::vector<double> upper_ = free_.upper;
  std::vector<std::size_t> fitted_;
  double noise_ = 0.0;  ///< The sum of squares of errors as large as the tolerance.
  Surrogate surrogate_;
  Optimum best_;
  Fit fit_;
  std::vector<double> priced_;  ///< The point of the last fine solve.

  // How and where the grids were planned.
  double tolerance_ = rough_tolerance;
  std::vector<double> anchor_;
  std::vector<double> scales_;
};

}  // namespace

Calibration calibrate(const FitSetting& setting, const Market& market,
                      const std::vector<double>& parameters, const FreeParameters& free) {
  return Calibrator(setting, market, parameters, free).run();
}

}  // namespace fisherflow
