#include "fisherflow/finance/calibrate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "finance/calibration/fences.hpp"
#include "finance/calibration/saddles.hpp"
#include "finance/calibration/surrogate.hpp"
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

/// An error in each volatility that is not worth removing on the way.
constexpr double rough_error = 1e-4;

/// A parameter has faded once it is below this part of its start.
constexpr double faded_share = 0.3;

/// A search crawls if it takes this many steps on one set of rough grids. It then gets new ones,
/// and any parameter below its start counts as faded.
constexpr std::size_t crawling_steps = 6;

constexpr int most_corrections = 5;

/// Searches that may end without a step, as those do that only find an edge.
constexpr std::size_t spare_searches = 50;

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
        fences_(free, [this](std::span<const double> point) { return is_valid(point); }),
        best_{free.of(parameters)} {
    if (fitted_.size() < free.names.size()) {
      throw InputError(
          fmt::format("market.quotes: each parameter needs a quote with an implied_vol, a call, a "
                      "put or a price; {} are to be fitted to {}",
                      free.names.size(), fitted_.size()));
    }
    noise_ = squares_of(setting.options.tolerance);
  }

  Calibration run() {
    try {
      approach();
      fit_.shortfall = settle(last_tolerance);
      // Where the quotes hardly feel a parameter, the grids' error can outweigh it.
      if (!fit_.shortfall.empty()) fit_.shortfall = settle(0.1 * last_tolerance);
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
    if (points.rows() == 1 && std::isnan(vols(0, fitted_[0])))
      fences_.learn(latest_, points.row(0));
    Matrix result(points.rows(), fitted_.size());
    for (std::size_t k = 0; k < points.rows(); ++k) {
      for (std::size_t j = 0; j < fitted_.size(); ++j) {
        const Quote& quote = market_.quotes()[fitted_[j]];
        result(k, j) = 100.0 * std::sqrt(quote.weight) * (vols(k, fitted_[j]) - quote.implied_vol);
      }
    }
    return result;
  }

  /// Searches from the best point on the present grids, until the gain is below `absolute` plus
  /// `relative` of the value.
  /// @return false if it was broken off, for new grids or new fences
  bool search(double relative, double absolute) {
    const auto [lower, upper] = fences_.bounds(scales_);
    for (std::size_t i = 0; i < lower.size(); ++i)
      best_.point[i] = std::clamp(best_.point[i], lower[i], upper[i]);
    latest_ = best_.point;
    if (std::exchange(is_crawling_, false) || has_left_grids(latest_)) freeze();
    bool is_stale = false;
    std::size_t steps = 0;
    const auto on_iterate = [&](std::span<const double> point, double value) {
      setting_.progress(fmt::format("sum of squares {:.6g}", value), 0.0);
      latest_.assign(point.begin(), point.end());
      is_crawling_ = ++steps == crawling_steps && tolerance_ == rough_tolerance;
      is_stale = is_crawling_ || has_left_grids(point);

      return ++fit_.iterations < setting_.iterations && !is_stale && !fences_.have_news();
    };
    best_ = least_squares([&](const Matrix& points) { return residuals(points); }, best_.point,
                          {.lower = lower,
                           .upper = upper,
                           .scales = scales_,
                           .tolerance = absolute,
                           .relative_tolerance = relative,
                           .max_iterations = setting_.iterations,
                           .on_iterate = on_iterate});
    if (fit_.iterations >= setting_.iterations ||
        ++searches_ > 2 * setting_.iterations + spare_searches) {
      throw NumericalError(fmt::format("it was still improving after calibration.iterations = {}",
                                       setting_.iterations));
    }
    if (is_stale || fences_.have_news() || fences_.give_way(best_.point)) return false;
    // The search may be stuck at the limit of the models that the grids serve.
    if (best_.shortfall.empty() || best_.iterations == 0 || is_optimum()) return true;
    freeze();
    return false;
  }

  void descend(double relative, double absolute) {
    while (!search(relative, absolute)) {
      for (const auto& leap : saddles_.leaps_from(best_.point, is_crawling_ ? 1.0 : faded_share))
        move_if_better(leap);
    }
  }

  void move_if_better(const std::vector<double>& point) {
    Matrix points(1, point.size());
    std::ranges::copy(point, points.values().begin());
    double value = 0.0;
    const Matrix errors = residuals(points);
    for (const double error : errors.values()) value += error * error;
    if (value < best_.value) best_ = {point, value};
  }

  /// Where parameters hide each other, Gauss and Newton's model promises gains that no step finds.
  /// The point is then as good as an optimum if it lies within a standard error or two of that
  /// promise.
  [[nodiscard]] bool is_optimum() const {
    return best_.shortfall.empty() || best_.promise < 4.0 * best_.value / freedom();
  }

  [[nodiscard]] bool is_valid(std::span<const double> point) const {
    try {
      static_cast<void>(model_at(point));
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  /// Rough grids need only bring the search near the optimum, so it may stop short on them.
  void approach() {
    freeze();
    descend(rough_gain, std::max(noise_, squares_of(rough_error)));
  }

  /// Searches on grids of this tolerance, corrected by fine solves, until it does not move.
  /// @return why it has found no optimum, if so
  std::string settle(double tolerance) {
    tolerance_ = tolerance;
    freeze();
    descend(last_gain, 1e-2 * noise_);
    for (int round = 0; is_optimum(); ++round) {
      if (round > 0 && priced_ == best_.point) return "";
      if (round == most_corrections) return "finer grids keep moving the optimum";
      price_best();
      if (!fit_.prices.failure.empty()) return "";
      // The fine solve has an error of its own, which is not worth chasing.
      descend(30.0 * last_gain, noise_);
    }
    return best_.shortfall + "; if a parameter is at the edge of its valid range, give it a bound";
  }

  /// The sum of squares if every quote has this error.
  [[nodiscard]] double squares_of(double error) const {
    double sum = 0.0;
    for (const std::size_t q : fitted_)
      sum += market_.quotes()[q].weight * std::pow(100.0 * error, 2);
    return sum;
  }

  /// The number of quotes, less that of the parameters that no bound holds; NaN unless positive.
  [[nodiscard]] double freedom() const {
    const auto count = std::ssize(fitted_) - std::ranges::count(best_.on_bound, false);
    return count > 0 ? static_cast<double>(count) : not_given;
  }

  void price_best() {
    priced_ = best_.point;
    fit_.prices = surrogate_.correct(market_, model_at(priced_));
  }

  /// s^2 (J^T J)^-1, with s^2 the sum of squares over the degrees of freedom.
  [[nodiscard]] Matrix covariance() const {
    Matrix matrix = inverse_hessian(best_);
    for (double& entry : matrix.values()) entry *= 2.0 * best_.value / freedom();
    return matrix;
  }

  const FitSetting& setting_;
  const Market& market_;
  const std::vector<double>& parameters_;
  const FreeParameters& free_;

  std::vector<std::size_t> fitted_;
  double noise_ = 0.0;  ///< The sum of squares of errors as large as the tolerance.
  Surrogate surrogate_;
  Fences fences_;
  Saddles saddles_{market_, parameters_, free_};
  Optimum best_;
  Fit fit_;
  std::size_t searches_ = 0;
  bool is_crawling_ = false;

  std::vector<double> latest_;  ///< The best point of the search that is under way.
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
