#include "filter/kalman/gaussian_flow.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/numeric/odeint/stepper/runge_kutta_cash_karp54.hpp>
#include <cmath>

#include "filter/cloud.hpp"
#include "filter/even_cells.hpp"
#include "filter/kalman/moment_rates.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

/// The error of a step, in standard deviations: where the equations are exact, and where they are
/// themselves an approximation.
constexpr double exact_tolerance = 1e-9;
constexpr double usual_tolerance = 1e-6;

/// After this many explicit steps in one span, the equations count as stiff.
constexpr int most_explicit_steps = 300;

bool all_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace

Linearisation::Linearisation(const Model& model, bool unscented, const std::vector<Expr>& functions,
                             const std::vector<Expr>& others, std::vector<double> periods)
    : domain_(model.domain),
      unscented_(unscented),
      functions_(functions.size()),
      outputs_(functions.size() + others.size()),
      periods_(std::move(periods)),
      program_(entries_of({{functions, others}, jacobian_of(functions, model.dimension())})),
      result_{std::vector<double>(outputs_), Matrix(functions_, model.dimension())} {
  for (Range& range : domain_) {
    if (range.is_periodic()) range = {};
  }
  periods_.resize(outputs_);
  has_bounds_ = std::ranges::any_of(domain_, is_bounded);

  const std::size_t d = domain_.size();
  const SigmaRule rule(d);
  reach_ = rule.reach;
  weights_.assign(unscented ? 2 * d : 0, rule.outer_weight);
  weights_.push_back(unscented ? rule.centre_weight : 1.0);
  offsets_ = points_ = Matrix(d, weights_.size());
}

double Linearisation::slope(std::size_t function, std::size_t state) const {
  return values_(outputs_ + function * domain_.size() + state, values_.columns() - 1);
}

void Linearisation::place_points(const Moments& gaussian) {
  const std::size_t d = domain_.size();
  if (unscented_) root_ = covariance_root(gaussian.covariance, std::move(root_));
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t k = 0; k < d && unscented_; ++k) {
      offsets_(i, d + k) = -(offsets_(i, k) = reach_ * root_(i, k));
    }
    for (std::size_t k = 0; k < weights_.size(); ++k)
      points_(i, k) = gaussian.mean[i] + offsets_(i, k);
  }
  if (has_bounds_) fold_into(domain_, points_);
}

void Linearisation::centre_values() {
  for (std::size_t a = 0; a < outputs_; ++a) {
    const std::span<double> row = values_.row(a);
    const double centre = row.back();
    double shift = 0.0;
    for (std::size_t k = 0; k < row.size(); ++k) {
      row[k] = periods_[a] > 0.0 ? std::remainder(row[k] - centre, periods_[a]) : row[k] - centre;
      shift += weights_[k] * row[k];
    }
    for (double& value : row) value -= shift;
    result_.mean[a] = centre + shift;
  }
}

const Regression& Linearisation::follow_tangents(const Moments& gaussian) {
  const std::size_t d = domain_.size();
  const double* const values = values_.values().data();
  std::copy_n(values, outputs_, result_.mean.begin());
  for (std::size_t a = 0; a < functions_; ++a) {
    for (std::size_t i = 0; i < d; ++i) {
      double sum = 0.0;
      for (std::size_t j = 0; j < d; ++j) {
        // A slope may have no value at a point that is known exactly.
        const double entry = gaussian.covariance(j, i);
        if (entry != 0.0) sum += values[outputs_ + a * d + j] * entry;
      }
      result_.with_state(a, i) = sum;
    }
  }
  return result_;
}

const Regression& Linearisation::regress(double t, const Moments& gaussian) {
  const std::size_t d = domain_.size();
  place_points(gaussian);
  program_.evaluate(t, points_, values_);
  if (!unscented_) return follow_tangents(gaussian);
  centre_values();
  for (std::size_t a = 0; a < functions_; ++a) {
    for (std::size_t i = 0; i < d; ++i) {
      double& entry = result_.with_state(a, i) = 0.0;
      for (std::size_t k = 0; k + 1 < points_.columns(); ++k) {
        entry += weights_[k] * values_(a, k) * offsets_(i, k);
      }
      // The tangent takes what the points do not hold, as while a covariance grows out of a point.
      for (std::size_t j = 0; j < d; ++j) {
        double rest = gaussian.covariance(j, i);
        if (root_(i, i) > 0.0 && root_(j, j) > 0.0) continue;
        for (std::size_t k = 0; k < d; ++k) rest -= root_(i, k) * root_(j, k);
        if (rest != 0.0) entry += slope(a, j) * rest;
      }
    }
  }
  return result_;
}

Matrix Linearisation::joint_factor(const Moments& gaussian, std::size_t spare) const {
  const std::size_t d = domain_.size();
  const std::size_t count = unscented_ ? points_.columns() : d;
  const Matrix root = unscented_ ? Matrix() : covariance_root(gaussian.covariance);
  Matrix factor(functions_ + d, count + spare);
  for (std::size_t k = 0; k < count; ++k) {
    const double scale = unscented_ ? std::sqrt(weights_[k]) : 1.0;
    for (std::size_t i = 0; i < d; ++i) {
      factor(functions_ + i, k) = unscented_ ? scale * offsets_(i, k) : root(i, k);
      for (std::size_t a = 0; a < functions_; ++a) {
        factor(a, k) = unscented_ ? scale * values_(a, k) : factor(a, k) + slope(a, i) * root(i, k);
      }
    }
  }
  return factor;
}

GaussianFlow::GaussianFlow(const Problem& problem, bool unscented)
    : states_(problem.model.dimension()),
      tolerance_(keeps_gaussians(problem.model) ? exact_tolerance : usual_tolerance),
      timeline_(problem),
      plain_(problem.model, unscented, problem.model.drift, entries_of({problem.model.diffusion})),
      with_jacobian_(
          problem.model, unscented, problem.model.drift,
          entries_of({problem.model.diffusion, jacobian_of(problem.model.drift, states_)})),
      trial_(problem.model.initial.moments) {
  const Model& model = problem.model;
  if (states_ <= max_filter_dimension && keeps_gaussians(model) && !model.depends_on_time()) {
    if (!dynamics_.emplace(problem).is_charted) linear_.emplace(*dynamics_, moment::Point{});
  }
  if (!linear_ && states_ <= max_filter_dimension && !plain_.has_bounds()) {
    for (const bool with_slope : {false, true})
      rates_.emplace_back(moment_rates(model, unscented, with_slope));
  }
}

void GaussianFlow::advance_exactly(Moments& gaussian, double from, double to, Matrix* slope) {
  const moment::Transition& transition = linear_->over(from, to, {});
  moment::with_dimension(states_, [&](auto d) {
    const auto small = [&](const Matrix& matrix) { return moment::matrix_of(d, matrix); };
    const auto store = [&](const moment::SmallMatrix& from_small, Matrix& matrix) {
      for (std::size_t i = 0; i < d; ++i)
        std::copy_n(from_small[i].begin(), +d, matrix.row(i).begin());
    };
    moment::MeanAndCovariance law{.covariance = small(gaussian.covariance)};
    std::copy_n(gaussian.mean.begin(), +d, law.mean.begin());
    law = transition.carry(d, law);
    std::copy_n(law.mean.begin(), +d, gaussian.mean.begin());
    store(law.covariance, gaussian.covariance);
    if (slope != nullptr) store(moment::times(d, transition.map, small(*slope)), *slope);
  });
  if (!all_finite(gaussian.mean) || !all_finite(gaussian.covariance.values())) {
    throw NumericalError(fmt::format("the mean or the covariance overflows after t = {:g}", from));
  }
}

void GaussianFlow::rate(double t, std::span<const double> y, std::span<double> change) {
  const std::size_t d = states_;
  const std::size_t plain = d + d * d;
  t = std::clamp(t, earliest_, latest_);
  if (!rates_.empty()) {
    rates_[y.size() > plain ? 1 : 0].evaluate(t, y, change);
    if (all_finite(change)) return;
  }
  std::copy_n(y.data(), d, trial_.mean.begin());
  std::copy_n(y.data() + d, d * d, trial_.covariance.values().begin());
  const Regression& drift = (y.size() > plain ? with_jacobian_ : plain_).regress(t, trial_);
  std::copy_n(drift.mean.begin(), plain, change.begin());
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      change[d + i * d + j] += drift.with_state(i, j) + drift.with_state(j, i);
      if (y.size() == plain) continue;
      double& entry = change[plain + i * d + j] = 0.0;
      for (std::size_t k = 0; k < d; ++k) {
        entry += drift.mean[plain + i * d + k] * y[plain + k * d + j];
      }
    }
  }
}

void GaussianFlow::allowances(std::span<const double> y, std::span<double> allowed) const {
  const std::size_t d = states_;
  // Below this width the rounding of the mean would count as an error.
  for (std::size_t i = 0; i < d; ++i) {
    allowed[i] = std::sqrt(std::abs(y[d + i * d + i])) + 1e-5 * std::abs(y[i]) + 1e-100;
  }
  for (std::size_t k = d; k < y.size(); ++k) {
    const double row = allowed[(k - d) / d % d];
    const double column = allowed[k % d];
    allowed[k] = tolerance_ * (k < d + d * d ? row * column : row / column + std::abs(y[k]));
  }
  for (std::size_t i = 0; i < d; ++i) allowed[i] *= tolerance_;
}

void GaussianFlow::advance(Moments& gaussian, double from, double to, Matrix* slope) {
  if (linear_) return advance_exactly(gaussian, from, to, slope);
  const std::span<double> covariance = gaussian.covariance.values();
  y_ = gaussian.mean;
  y_.insert(y_.end(), covariance.begin(), covariance.end());
  if (slope != nullptr) y_.insert(y_.end(), slope->values().begin(), slope->values().end());
  for (Vector* work : {&next_, &error_, &allowed_}) work->resize(y_.size());
  while (from < to) {
    const double stop = timeline_.next(from, to);
    earliest_ = std::nextafter(from, stop);
    latest_ = std::max(earliest_, std::nextafter(stop, from));
    cross(from, stop);
    from = stop;
  }
  std::copy_n(y_.data(), states_, gaussian.mean.begin());
  std::copy_n(y_.data() + states_, covariance.size(), covariance.begin());
  if (slope == nullptr) return;
  std::copy_n(y_.data() + states_ + covariance.size(), covariance.size(), slope->values().begin());
}

void GaussianFlow::cross(double from, double to) {
  namespace odeint = boost::numeric::odeint;
  thread_local odeint::runge_kutta_cash_karp54<Vector, double, Vector, double,
                                               odeint::range_algebra, odeint::default_operations,
                                               odeint::always_resizer>
      stepper;
  const auto system = [this](const Vector& y, Vector& change, double t) { rate(t, y, change); };
  double left = to - from;
  double h = left;
  for (int steps = 0; left > 0.0 && steps < most_explicit_steps; ++steps) {
    h = std::min(h, left);
    stepper.do_step(system, y_, to - left, next_, h, error_);
    allowances(next_, allowed_);
    double error = 1e-10;
    for (std::size_t k = 0; k < y_.size(); ++k) {
      error = std::max(error, std::abs(error_[k]) / allowed_[k]);
    }
    if (!all_finite(next_)) error = 1e10;
    // From a point, a variance may grow as so high a power of t that no first step is accurate.
    if (error <= 1.0 || (h < 1e-9 * (to - from) && all_finite(next_))) {
      std::swap(y_, next_);
      left -= h;
    }
    if (left > 0.0) h *= std::clamp(0.9 * std::pow(error, -0.2), 0.1, 5.0);
  }
  if (left > 0.0) cross_stiffly(to - left, to);
}

void GaussianFlow::cross_stiffly(double from, double to) {
  const OdeSystem system{
      .rate =
          [&](double t, std::span<const double> y, std::span<double> change) {
            rate(from + t, y, change);
            return all_finite(change);
          },
      .tolerances = [this](std::span<const double> y,
                           std::span<double> allowed) { allowances(y, allowed); }};
  try {
    OdeSolver solver(system, 0.0, y_, {});
    solver.advance_to(to - from);
    std::ranges::copy(solver.state(), y_.begin());
  } catch (const NumericalError&) {
    throw NumericalError(
        fmt::format("the mean and covariance cannot be followed from t = {:g} to {:g}", from, to));
  }
}

}  // namespace fisherflow
