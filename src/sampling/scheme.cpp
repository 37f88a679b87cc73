#include "sampling/scheme.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/model/ito.hpp"
#include "sampling/arrays.hpp"

namespace fisherflow {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// L_j g: the derivative along column j of the noise.
Expr along_noise(const Model& model, std::size_t j, const Expr& g) {
  Expr sum;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (g.depends_on(i)) sum = sum + model.noise[i][j] * derivative(g, Expr::variable(i));
  }
  return sum;
}

void subtract_product(std::span<double> y, std::span<const double> a, std::span<const double> x) {
#pragma omp simd
  for (std::size_t k = 0; k < y.size(); ++k) y[k] -= a[k] * x[k];
}

void multiply(std::span<double> y, std::span<const double> a) {
#pragma omp simd
  for (std::size_t k = 0; k < y.size(); ++k) y[k] *= a[k];
}

/// Turns each path's d x d Jacobian J into the LU factors of I - h J / 2, with inverted pivots.
/// Short steps make every pivot positive, so one that is not gives NaN in place of pivoting.
void factorise(double h, std::size_t d, Matrix& lu) {
  for (double& entry : lu.values()) entry *= -0.5 * h;
  for (std::size_t p = 0; p < d; ++p) {
    for (double& pivot : lu.row(p * d + p))
      pivot = pivot > -1.0 ? 1.0 / (1.0 + pivot) : not_a_number;
    for (std::size_t i = p + 1; i < d; ++i) {
      multiply(lu.row(i * d + p), lu.row(p * d + p));
      for (std::size_t j = p + 1; j < d; ++j) {
        subtract_product(lu.row(i * d + j), lu.row(i * d + p), lu.row(p * d + j));
      }
    }
  }
}

void solve(const Matrix& lu, Matrix& x) {
  const std::size_t d = x.rows();
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < i; ++j) subtract_product(x.row(i), lu.row(i * d + j), x.row(j));
  }
  for (std::size_t i = d; i-- > 0;) {
    for (std::size_t j = i + 1; j < d; ++j) subtract_product(x.row(i), lu.row(i * d + j), x.row(j));
    multiply(x.row(i), lu.row(i * d + i));
  }
}

/// Gives NaN to paths whose last correction is not small beside a typical move of the state.
void mark_unconverged(const Matrix& state, const Matrix& correction, Matrix& next) {
  const std::size_t count = state.columns();
  for (std::size_t i = 0; i < state.rows(); ++i) {
    double moves = 0.0;
    for (std::size_t k = 0; k < count; ++k) {
      if (std::isfinite(next(i, k))) moves += std::abs(next(i, k) - state(i, k));
    }
    const double tolerance = 1e-3 * moves / static_cast<double>(count);
    for (std::size_t k = 0; k < count; ++k) {
      if (std::abs(correction(i, k)) > tolerance + 1e-13 * std::abs(state(i, k))) {
        next(i, k) = not_a_number;
      }
    }
  }
}

}  // namespace

std::vector<Expr> drift_jacobian(const Model& model) {
  std::vector<Expr> entries;
  for (const Expr& drift : model.drift) {
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      entries.push_back(derivative(drift, Expr::variable(j)));
    }
  }
  return entries;
}

std::vector<Expr> coefficients_of(const Model& model) {
  std::vector<Expr> formulas = model.drift;
  for (const auto& row : model.noise) formulas.insert(formulas.end(), row.begin(), row.end());
  formulas.push_back(model.killing);
  return formulas;
}

Scheme::Scheme(const Model& model)
    : domain_(model.domain),
      bounded_(!bounds_of(model).empty() || std::ranges::any_of(domain_, &Range::is_periodic)),
      columns_(model.noise.front().size()),
      channels_(columns_),
      drift_(model.drift) {
  jacobian_ = Program(drift_jacobian(model));
  linear_ = std::ranges::all_of(model.drift,
                                [&](const Expr& f) { return is_affine(f, model.dimension()); });

  std::vector<Expr> outputs;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (std::size_t k = 0; k < columns_; ++k) {
      const Expr& b = model.noise[i][k];
      if (!b.is_zero()) single_terms_.push_back({i, k, b.constant(), outputs.size()});
      if (b.constant()) continue;
      outputs.push_back(b);
      outputs.push_back(ito_drift(model, b));
      for (std::size_t j = 0; j < columns_; ++j) {
        const Expr slope = along_noise(model, j, b);
        if (slope.is_zero()) continue;
        const bool commutes = slope == along_noise(model, k, model.noise[i][j]);
        if (!commutes) channels_ = 2 * columns_;
        double_terms_.push_back({i, j, k, outputs.size(), commutes});
        outputs.push_back(slope);
      }
    }
  }
  coefficients_ = Program(outputs);
}

void Scheme::advance(const Step& step, const Matrix& state, const Matrix& increments,
                     Matrix& next) {
  if (step.split) return advance_by_splitting(step, state, increments, next);
  const double h = step.length;
  drift_.evaluate(step.middle, state, drift_at_start_);
  if (coefficients_.outputs() > 0) coefficients_.evaluate(step.middle, state, values_);
  next.reshape(state.rows(), state.columns());
  const std::span<double> x = next.values();
  const double* start = state.values().data();
  const double* before = drift_at_start_.values().data();
#pragma omp simd
  for (std::size_t k = 0; k < x.size(); ++k) x[k] = start[k] + h * before[k];
  add_single_terms(step.rough ? 0.0 : h, increments, next);
  if (!step.rough) add_double_terms(h, increments, next);
  if (step.implicit) {
    solve_implicitly(step, state, next);
    return;
  }

  evaluate_drift_at_end(step, next);
  const double* after = drift_at_end_.values().data();
#pragma omp simd
  for (std::size_t k = 0; k < x.size(); ++k) x[k] += 0.5 * h * (after[k] - before[k]);
}

void Scheme::advance_by_splitting(const Step& step, const Matrix& state, const Matrix& increments,
                                  Matrix& next) {
  const double half = 0.5 * step.length;
  if (coefficients_.outputs() > 0) coefficients_.evaluate(step.middle, state, values_);
  follow_drift(step.middle - half, half, state, halfway_);
  add_single_terms(step.length, increments, halfway_);
  follow_drift(step.middle, half, halfway_, next);
}

/// The classical Runge-Kutta step. Its times keep clear of the ends, where the drift may jump.
void Scheme::follow_drift(double t, double h, const Matrix& from, Matrix& to) {
  constexpr double inset = 1e-6;
  constexpr std::array<double, 4> times{0.0, 0.5, 0.5, 1.0};
  constexpr std::array<double, 4> weights{1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
  to = from;
  for (std::size_t k = 0; k < times.size(); ++k) {
    stage_ = from;
    if (k > 0) add_scaled(stage_.values(), h * times.at(k), drift_at_end_.values());
    if (bounded_) fold_into(domain_, stage_);
    drift_.evaluate(t + h * std::clamp(times.at(k), inset, 1.0 - inset), stage_, drift_at_end_);
    add_scaled(to.values(), h * weights.at(k), drift_at_end_.values());
  }
}

void Scheme::add_single_terms(double h, const Matrix& increments, Matrix& sum) const {
  for (const SingleTerm& term : single_terms_) {
    const std::span<double> x = sum.row(term.state);
    const std::span<const double> dw = increments.row(term.j);
    if (term.constant) {
      add_scaled(x, *term.constant, dw);
      continue;
    }
    const double* b = values_.row(term.output).data();
    const double* rate = values_.row(term.output + 1).data();
#pragma omp simd
    for (std::size_t k = 0; k < x.size(); ++k) {
      // Where the noise has a cusp, L b is unbounded. The limit acts too rarely to cost an order.
      const double change = 0.5 * h * rate[k];
      const double limit = std::abs(b[k]);
      const double limited = std::abs(change) <= limit ? change : std::copysign(limit, change);
      x[k] += (b[k] + limited) * dw[k];
    }
  }
}

/// 2 I_jk = dW_j dW_k - h [j = k] + A_jk. Weak order 2 asks only that the areas A_jk be odd in
/// fresh noise and have variance h^2, as (H_j dW_k - H_k dW_j) / sqrt(2) has for increments H.
void Scheme::add_double_terms(double h, const Matrix& increments, Matrix& sum) const {
  for (const DoubleTerm& term : double_terms_) {
    const std::span<double> x = sum.row(term.state);
    const std::size_t fresh = term.commutes ? 0 : columns_;
    const double* dw_j = increments.row(term.j).data();
    const double* dw_k = increments.row(term.k).data();
    const double* h_j = increments.row(fresh + term.j).data();
    const double* h_k = increments.row(fresh + term.k).data();
    const double* slope = values_.row(term.output).data();
    const double mean = term.j == term.k ? h : 0.0;
    const double area = term.commutes ? 0.0 : 1.0 / std::numbers::sqrt2;
#pragma omp simd
    for (std::size_t k = 0; k < x.size(); ++k) {
      const double twice = dw_j[k] * dw_k[k] - mean + area * (h_j[k] * dw_k[k] - h_k[k] * dw_j[k]);
      const double before = x[k];
      const double after = before + 0.5 * slope[k] * twice;
      // On a cusp of the noise, the slope is not finite and is left out.
      x[k] = std::abs(after) <= std::numeric_limits<double>::max() ? after : before;
    }
  }
}

void Scheme::evaluate_drift_at_end(const Step& step, const Matrix& next) {
  if (bounded_) {
    stage_ = next;
    fold_into(domain_, stage_);
  }
  drift_.evaluate(step.middle, bounded_ ? stage_ : next, drift_at_end_);
}

/// Newton's method with the Jacobian of the step's start, given the Euler step in `next`. It
/// converges only if the drift is nearly linear over the step. That is wanted: otherwise long steps
/// settle on a wrong stationary law, which does not change when they are halved.
void Scheme::solve_implicitly(const Step& step, const Matrix& state, Matrix& next) {
  jacobian_.evaluate(step.middle, state, factors_);
  factorise(step.length, state.rows(), factors_);
  euler_ = next;
  next = state;
  const int iterations = linear_ ? 1 : 4;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    correction_ = euler_;
    add_scaled(correction_.values(), -1.0, next.values());
    if (iteration > 0) {
      evaluate_drift_at_end(step, next);
      add_scaled(drift_at_end_.values(), -1.0, drift_at_start_.values());
      add_scaled(correction_.values(), 0.5 * step.length, drift_at_end_.values());
    }
    solve(factors_, correction_);
    add_scaled(next.values(), 1.0, correction_.values());
  }
  if (!linear_) mark_unconverged(state, correction_, next);
}

}  // namespace fisherflow
