#include "family/tensor/fixed_statistics.hpp"

#include <algorithm>
#include <boost/math/special_functions/binomial.hpp>
#include <cmath>
#include <utility>

namespace fisherflow {
namespace {

Expr monomial(const std::array<std::size_t, 2>& powers, const std::vector<Expr>& variables) {
  Expr result = 1.0;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (powers[i] > 0) result = result * power(variables[i], static_cast<double>(powers[i]));
  }
  return result;
}

/// The chart's coordinates as formulas in the frame's.
std::vector<Expr> chart_coordinates(const MovingFrame& frame, std::size_t dimension) {
  std::vector<Expr> y;
  for (std::size_t i = 0; i < dimension; ++i) {
    Expr sum = frame.origin[i];
    for (std::size_t j = 0; j < dimension; ++j) sum = sum + frame.matrix[i][j] * Expr::variable(j);
    y.push_back(sum);
  }
  return y;
}

Expr log_axis_background(const BasisAxis& axis, const Expr& z) {
  Expr sum;
  if (axis.lower.power != 0.0) sum = axis.lower.power * call(Function::log, {z - axis.lower.at});
  if (axis.upper.power == 0.0) return sum;
  return sum + axis.upper.power * call(Function::log, {axis.upper.at - z});
}

std::vector<Expr> derivatives_of(std::vector<Expr> formulas, std::size_t variable) {
  for (Expr& formula : formulas) formula = derivative(formula, Expr::variable(variable));
  return formulas;
}

/// A background may be zero, or too small for its formula. Its logarithm is then very low, and
/// flat.
void soften_zeros(std::span<double> offsets, std::size_t order) {
  for (double& value : offsets) {
    if (order == 0 && !std::isfinite(value)) value = no_background;
    if (order > 0 && !std::isfinite(value)) value = 0.0;
  }
}

/// The offset is smooth where the background has a power, but its formula there is a difference of
/// two poles, which rounding spoils.
Matrix off_the_poles(Matrix z, const std::vector<BasisAxis>& axes) {
  constexpr double gap = 1e-5;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto& [span, lower, upper] = axes[i];
    for (double& value : z.row(i)) {
      if (lower.power != 0.0) value = std::max(value, lower.at + gap);
      if (upper.power != 0.0) value = std::min(value, upper.at - gap);
    }
  }
  return z;
}

BasisAxis window_axis(const FixedFamily& family, const Chart& chart, const MovingFrame& frame,
                      std::size_t i, double reach) {
  if (chart.domain[i].is_periodic()) return BasisAxis::spanning(Span::circle, reach, {}, {});
  // A wall that is not much further than the reach is taken in.
  constexpr double wall_reach = 3.0;
  const auto end = [&](const Side& side, std::size_t which) {
    const double outward = which == 0 ? -1.0 : 1.0;
    const auto in_frame = [&](double y) { return (y - frame.origin[i]) / frame.matrix[i][i]; };
    BasisEnd result{outward * reach, true};
    if (outward * in_frame(side.at) <= wall_reach * reach) {
      result = end_on(side);
      result.at = in_frame(side.at);
    }
    if (family.limits.empty()) return result;
    const double limit = in_frame(chart.maps[i].coordinate(family.limits[i][which]));
    return outward * (result.at - limit) > 1e-9 ? BasisEnd{limit, true} : result;
  };
  return {Span::window, end(chart.domain[i].lower, 0), end(chart.domain[i].upper, 1)};
}

}  // namespace

FixedFamily polynomial_family(std::size_t states, std::size_t degree) {
  std::vector<Expr> x;
  for (std::size_t i = 0; i < states; ++i) x.push_back(Expr::variable(i));
  FixedFamily family;
  for (std::size_t n = 1; n <= degree; ++n) {
    for (std::size_t b = 0; b <= (states == 2 ? n : 0); ++b) {
      family.powers.push_back({n - b, b});
      family.statistics.push_back({monomial(family.powers.back(), x)});
    }
  }
  return family;
}

FixedStatistics::FixedStatistics(FixedFamily family, const Chart& chart, const MovingFrame& frame,
                                 const std::vector<BasisAxis>& axes)
    : family_(std::move(family)), axes_(axes) {
  const std::size_t d = axes.size();
  const std::vector<Expr> y = chart_coordinates(frame, d);
  std::vector<Expr> x;
  std::vector<Expr> centred;
  Expr offset;
  for (std::size_t i = 0; i < d; ++i) {
    x.push_back(substitute(chart.state[i], y));
    const Expr slope = derivative(chart.state[i], Expr::variable(i));
    offset = offset + substitute(expanded_log(slope), y) -
             log_axis_background(axes[i], Expr::variable(i));
    if (family_.powers.empty()) continue;
    centring_.centre[i] = Program({chart.state[i]}).at(0.0, frame.origin)[0];
    centring_.scale[i] =
        chart.maps[i].slope(frame.origin[i]) * std::hypot(frame.matrix[i][0], frame.matrix[i][1]);
    centred.push_back((x[i] - centring_.centre[i]) / centring_.scale[i]);
  }
  std::vector<Expr> formulas;
  std::vector<Expr> kinks;
  const auto add = [&](const Expr& formula) {
    formulas.push_back(substitute(formula, x));
    for (const Expr& surface : switches(formula)) kinks.push_back(substitute(surface, x));
  };
  for (std::size_t k = 0; k < size(); ++k) {
    if (centred.empty()) {
      add(family_.statistics[k].expr);
    } else {
      formulas.push_back(monomial(family_.powers[k], centred));
    }
  }
  add(family_.log_background.expr);
  formulas.back() = formulas.back() + offset;
  if (family_.limits.empty()) switches_ = Program(kinks);

  programs_[0].emplace_back(formulas);
  for (std::size_t i = 0; i < d; ++i) {
    const std::vector<Expr> slopes = derivatives_of(formulas, i);
    programs_[1].emplace_back(slopes);
    for (std::size_t j = i; j < d; ++j) programs_[2].emplace_back(derivatives_of(slopes, j));
  }
}

Surfaces FixedStatistics::kinks() const {
  if (switches_.outputs() == 0) return {};
  return [this](const Matrix& z, Matrix& values) { switches_.evaluate(0.0, z, values); };
}

std::vector<Matrix> FixedStatistics::derivatives(std::size_t order, const Matrix& z) const {
  const Matrix inset = off_the_poles(z, axes_);
  const bool is_moved = !std::ranges::equal(inset.values(), z.values());
  std::vector<Matrix> tables;
  for (const Program& program : programs_.at(order)) {
    program.evaluate(0.0, z, tables.emplace_back());
    if (is_moved) {
      Matrix beside;
      program.evaluate(0.0, inset, beside);
      std::ranges::copy(beside.row(size()), tables.back().row(size()).begin());
    }
    soften_zeros(tables.back().row(size()), order);
  }
  return tables;
}

Matrix FixedStatistics::contract(std::span<const double> theta, std::size_t order, const Matrix& z,
                                 bool with_offset) const {
  const std::vector<Matrix> tables = derivatives(order, z);
  Matrix sums(tables.size(), z.columns());
  for (std::size_t i = 0; i < tables.size(); ++i) {
    std::ranges::copy(contract(theta, tables[i], with_offset), sums.row(i).begin());
  }
  return sums;
}

VectorXd FixedStatistics::contract(std::span<const double> theta, const Matrix& table,
                                   bool with_offset) const {
  VectorXd sum = VectorXd::Zero(static_cast<Eigen::Index>(table.columns()));
  for (std::size_t k = 0; k < size(); ++k) sum += theta[k] * as_vector(table.row(k));
  if (with_offset) sum += as_vector(table.row(size()));
  return sum;
}

VectorXd FixedStatistics::recentred(std::span<const double> theta, const Centring& other) const {
  return change_of_centring(family_, centring_, other).bottomRows(std::ssize(theta)).transpose() *
         as_vector(theta);
}

// Each wanted variable is shift + stretch times the given one. The binomial theorem does the rest.
MatrixXd change_of_centring(const FixedFamily& family, const Centring& wanted,
                            const Centring& given) {
  const Eigen::Index count = std::ssize(family.statistics) + 1;
  MatrixXd change = MatrixXd::Identity(count, count);
  const auto term = [&](std::size_t i, std::size_t whole, std::size_t part) {
    if (part > whole) return 0.0;
    const double shift = (given.centre[i] - wanted.centre[i]) / wanted.scale[i];
    return boost::math::binomial_coefficient<double>(whole, part) * std::pow(shift, whole - part) *
           std::pow(given.scale[i] / wanted.scale[i], part);
  };
  for (std::size_t k = 0; k < family.powers.size(); ++k) {
    for (std::size_t l = 0; l <= k + 1; ++l) {
      const auto [a, b] = l == 0 ? std::array<std::size_t, 2>{} : family.powers[l - 1];
      change(k + 1, l) = term(0, family.powers[k][0], a) * term(1, family.powers[k][1], b);
    }
  }
  return change;
}

Basis fixed_basis(const FixedFamily& family, const Chart& chart, const MovingFrame& frame,
                  double reach) {
  Basis basis{.axes = {}, .reach = reach};
  for (std::size_t i = 0; i < chart.maps.size(); ++i) {
    basis.axes.push_back(window_axis(family, chart, frame, i, reach));
  }
  basis.fixed = std::make_shared<FixedStatistics>(family, chart, frame, basis.axes);
  return basis;
}

// The density vanishes as the distance from an absorbing wall. At a singular edge it is finite if
// that absorbs, and otherwise has the one power that lets no probability through. So it has at a
// wall where the drift has a pole.
BasisEnd end_on(const Side& side) {
  const bool absorbs = side.boundary == Boundary::absorbing;
  if (side.noise_power == 0.0 && side.shape == 1.0)
    return {.absorbs = absorbs, .power = absorbs ? 1.0 : 0.0};
  return {.is_singular = true, .absorbs = absorbs, .power = absorbs ? 0.0 : side.shape - 1.0};
}

}  // namespace fisherflow
