// The unknowns are the logarithms u of the table's values. With r the quotes' errors and J their
// approximate sensitivities, each step minimises
//
//     |r + J du|^2 / noise^2 + |D (u + du)|^2,
//
// where D holds differences between neighbouring knots. A step needs one solve, however many knots
// there are. Anderson's mixing makes up for the error in J.
#include <fmt/format.h>

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <deque>

#include "finance/calibration/leverage_table.hpp"
#include "finance/calibration/surrogate.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/interpolation.hpp"

namespace fisherflow {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// The differences of u between neighbours that count as usual: the second along the asset's
/// axis, and all others. The first ones level the table off where no quote holds it.
constexpr double usual_slope = 0.1;
constexpr double usual_bend = 0.02;

/// The same for the fourth difference. Ripples from knot to knot hardly move a quote, but they can
/// mimic the error of a coarse grid, and would cost every later solve a far finer one.
constexpr double usual_ripple = 0.01;

/// Quotes are taken to a fifth of a basis point, unless that needs a table with a mean square of
/// the differences above this, in units of the usual ones.
constexpr double least_noise = 2e-5;
constexpr double most_roughness = 20.0;

/// The fit has settled once a step would move no volatility by more than this.
constexpr double settled_move = 3e-5;

/// Of the frozen grids: at first, and once they must show the effect of each knot.
constexpr double rough_tolerance = 1e-3;
constexpr double search_tolerance = 1e-4;

constexpr double longest_step = 0.5;
constexpr std::size_t mixed_steps = 6;
constexpr std::size_t most_steps = 60;
constexpr int most_corrections = 4;

/// D^T D.
MatrixXd roughness_of(const LeverageLayout& layout) {
  const auto size = std::ssize(layout.start);
  MatrixXd roughness = MatrixXd::Zero(size, size);
  const auto add = [&](std::size_t axis, const VectorXd& taps) {
    const auto knots = std::ssize(layout.axes[axis]);
    const Eigen::Index stride = axis == 0 ? std::ssize(layout.axes[1]) : 1;
    for (Eigen::Index first = 0; first < size; ++first) {
      if (first / stride % knots + taps.size() > knots) continue;
      const auto touched = Eigen::seqN(first, taps.size(), stride);
      roughness(touched, touched) += taps * taps.transpose();
    }
  };
  for (const std::size_t axis : {0U, 1U}) add(axis, Eigen::Vector2d(-1.0, 1.0) / usual_slope);
  add(layout.time_axis, Eigen::Vector3d(1.0, -2.0, 1.0) / usual_slope);
  add(1 - layout.time_axis, Eigen::Vector3d(1.0, -2.0, 1.0) / usual_bend);
  add(1 - layout.time_axis, Eigen::Vector<double, 5>(1.0, -4.0, 6.0, -4.0, 1.0) / usual_ripple);
  return roughness;
}

class LeverageFitter {
 public:
  LeverageFitter(const FitSetting& setting, const Market& market,
                 std::span<const double> parameters, const std::string& name,
                 const std::string& place)
      : setting_(setting),
        market_(market),
        parameters_(parameters),
        name_(name),
        fitted_(fitted_quotes(market)),
        surrogate_(setting) {
    if (fitted_.empty()) throw InputError("market.quotes: no quote has an implied_vol or a price");
    const LeverageLayout layout = lay_leverage(market, parameters, fitted_, name, place);
    if (!(std::ranges::min(layout.start) > 0.0))
      throw InputError(fmt::format("{}: the table {} must be positive to start from", place, name));
    result_.axes = layout.axes;
    result_.time_axis = layout.time_axis;
    result_.noise = least_noise;
    logs_ = VectorXd::Map(layout.start.data(), std::ssize(layout.start)).array().log();
    roughness_ = roughness_of(layout);
    weights_ = VectorXd::NullaryExpr(
        std::ssize(fitted_), [&](Eigen::Index j) { return market.quotes()[fitted_[j]].weight; });
    weights_ = (weights_ / weights_.mean()).cwiseSqrt();
    slopes_ = weights_.asDiagonal() *
              MatrixXd::Map(layout.sensitivities.values().data(), logs_.size(), weights_.size())
                  .transpose();
    normal_ = slopes_.transpose() * slopes_;
  }

  Leverage run() {
    Fit& fit = result_.fit;
    try {
      iterate(rough_tolerance);
      is_stale_ = true;
      tolerance_ = search_tolerance;
      iterate(settled_move);
      for (int round = 0; round < most_corrections; ++round) {
        price();
        if (!fit.prices.failure.empty() || !iterate(2.0 * settled_move)) break;
      }
    } catch (const NumericalError& error) {
      fit.shortfall = error.what();
      if (best_.size() > 0) logs_ = best_;
    }
    if (priced_.size() == 0 || priced_ != logs_) price();
    fit.solves = surrogate_.solves();
    return result_;
  }

 private:
  [[nodiscard]] Market current() {
    result_.values.resize(logs_.size());
    VectorXd::Map(result_.values.data(), logs_.size()) = logs_.array().exp();
    return with_leverage(market_, parameters_, name_, result_);
  }

  void price() {
    const Market market = current();
    priced_ = logs_;
    result_.fit.prices = surrogate_.correct(market, market.at(parameters_));
  }

  VectorXd errors() {
    const Market market = current();
    if (is_stale_) {
      is_stale_ = false;
      anchor_ = logs_;
      surrogate_.freeze(market, market.at(parameters_), tolerance_);
      history_.clear();
    }
    const Matrix vols =
        surrogate_.vols(market, 1, [&](std::size_t) { return market.at(parameters_); });
    VectorXd errors = VectorXd::NullaryExpr(weights_.size(), [&](Eigen::Index j) {
      return weights_[j] * (vols(0, fitted_[j]) - market.quotes()[fitted_[j]].implied_vol);
    });
    if (!errors.allFinite()) throw NumericalError("the next table could not be solved");
    if (errors.norm() < least_error_) best_ = logs_;
    least_error_ = std::min(least_error_, errors.norm());
    return errors;
  }

  /// Quotes with noise or arbitrage would ask for a jagged table, and are taken less exactly.
  VectorXd plain_step(const VectorXd& errors) {
    while (true) {
      const double square = result_.noise * result_.noise;
      VectorXd step = -(normal_ / square + roughness_)
                           .llt()
                           .solve(slopes_.transpose() * errors / square + roughness_ * logs_);
      const VectorXd next = logs_ + step;
      if (!(next.dot(roughness_ * next) > most_roughness * static_cast<double>(next.size())))
        return step;
      result_.noise *= 2.0;
      history_.clear();
    }
  }

  /// The combination of the last steps whose own step would move the volatilities least.
  VectorXd mixed(const VectorXd& step) {
    const auto count = std::ssize(history_);
    MatrixXd moves(step.size(), count);
    MatrixXd changes(step.size(), count);
    for (Eigen::Index k = 0; k < count; ++k) {
      moves.col(k) = logs_ - history_[k].first;
      changes.col(k) = step - history_[k].second;
    }
    history_.emplace_back(logs_, step);
    if (history_.size() > mixed_steps) history_.pop_front();
    if (count == 0) return step;
    return step -
           (moves + changes) * (slopes_ * changes).colPivHouseholderQr().solve(slopes_ * step);
  }

  /// @return whether the table has changed
  bool iterate(double least_move) {
    history_.clear();
    Fit& fit = result_.fit;
    const std::size_t before = fit.iterations;
    for (;; ++fit.iterations) {
      const VectorXd now = errors();
      const VectorXd step = plain_step(now);
      const double move = (slopes_ * step).cwiseAbs().maxCoeff();
      setting_.progress(
          fmt::format("leverage, worst error {:.2g} bp", 1e4 * now.cwiseAbs().maxCoeff()), 0.0);
      if (move < std::max({least_move, 0.2 * result_.noise, 2.0 * setting_.options.tolerance}))
        return fit.iterations > before;
      if (fit.iterations >= std::min(most_steps, setting_.iterations))
        throw NumericalError(
            fmt::format("the leverage had not settled after {} steps", fit.iterations));
      const VectorXd change = mixed(step);
      logs_ += change * std::min(1.0, longest_step / change.cwiseAbs().maxCoeff());
      is_stale_ = (logs_ - anchor_).cwiseAbs().maxCoeff() > longest_step;
    }
  }

  const FitSetting& setting_;
  const Market& market_;
  std::span<const double> parameters_;
  const std::string& name_;
  std::vector<std::size_t> fitted_;
  Surrogate surrogate_;
  Leverage result_;

  VectorXd weights_;  ///< Their square roots, with mean square 1.
  MatrixXd slopes_;   ///< J, weighted.
  MatrixXd normal_;   ///< J^T J.
  MatrixXd roughness_;

  // Values of u: now, at the frozen grids, at the last fine solve, and with the least error.
  VectorXd logs_;
  VectorXd anchor_;
  VectorXd priced_;
  VectorXd best_;
  double tolerance_ = rough_tolerance;  ///< Of the frozen grids.
  bool is_stale_ = true;
  double least_error_ = INFINITY;
  std::deque<std::pair<VectorXd, VectorXd>> history_;  ///< Each u with its plain step.
};

}  // namespace

Market with_leverage(const Market& market, std::span<const double> parameters,
                     const std::string& name, const Leverage& leverage) {
  return {with_table(
              market.model(), name,
              interpolate("fitted " + name, leverage.axes, leverage.values, Interpolation::cubic)),
          market.spec(), parameters, market.start()};
}

Leverage fit_leverage(const FitSetting& setting, const Market& market,
                      std::span<const double> parameters, const std::string& name,
                      const std::string& place) {
  return LeverageFitter(setting, market, parameters, name, place).run();
}

}  // namespace fisherflow
