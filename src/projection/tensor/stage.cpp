#include "projection/tensor/stage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace fisherflow {
namespace {

// The guards' thresholds.
// Mass on a rim that the equation is emptying is a ripple of the family. It may make up
// this much of the variance.
constexpr double most_ripple = 6e-4;

/// A fixed family is held to more, for as long as more nodes are cheap.
double most_quadrature_error(const TensorFamily& family) {
  constexpr double usual = 1e-4;
  if (!family.basis().fixed) return usual;
  if (family.basis().dimension() == 1) return family.nodes_per_axis() < 1000 ? 1e-8 : usual;
  return family.nodes_per_axis() < 90 ? 1e-6 : usual;
}

/// For each axis, the means of the push, of z times the push, of the spread, and of their size. At
/// a singular end the push may have a pole, which the background's part of the velocity cancels.
Eigen::Array<double, 4, 2> coefficient_means(const Basis& basis, const Matrix& z,
                                             const VectorXd& masses,
                                             const FrameCoefficients& locals) {
  Eigen::Array<double, 4, 2> means = Eigen::Array<double, 4, 2>::Zero();
  for (std::size_t i = 0; i < z.rows(); ++i) {
    const Eigen::ArrayXd along = as_vector(z.row(i));
    const auto spread = locals.spread(i, i);
    Eigen::ArrayXd push = locals.push.col(i);
    if (const BasisAxis& axis = basis.axes[i]; axis.is_singular()) {
      push -= spread * along.unaryExpr([&](double at) { return axis.log_background_slope(at); });
    }
    push = (masses.array() > 0.0).select(masses.array() * push, 0.0);
    const double mean_spread = (masses.array() * spread).sum();
    means.col(i) << push.sum(), (along * push).sum(), mean_spread, push.abs().sum() + mean_spread;
  }
  return means;
}

/// Whoever fixes the family, drops the penalty or asks for moments wants the exact projection. A
/// Gaussian is held tightly too, since it can be exact. In two dimensions, the further a density is
/// from one, the more the family's own error hides that of the steps.
double step_tolerance(const TensorFamily& family, FamilyCoordinates coordinates,
                      std::span<const double> y) {
  constexpr double tight = 1e-8;
  const Basis& basis = family.basis();
  if (basis.fixed || family.weight() == 0.0 || coordinates == FamilyCoordinates::moment)
    return 1e-3 * tight;
  const std::size_t low = Basis::count_statistics(basis.dimension(), 2);
  const double shape = as_vector(y.subspan(low, basis.size() - low)).norm();
  if (basis.dimension() == 2) return std::clamp(1e-4 * shape, tight, 1e-6);
  return std::clamp(1e-4 * shape, 0.1 * tight, 3.0 * tight);
}

}  // namespace

Stage::Stage(const ChartCoefficients& coefficients, const Fitter& fitter, Placement placement,
             FamilyCoordinates coordinates, double t, const MassBudget& budget,
             const std::vector<double>& stops, Haste haste)
    : coefficients_(coefficients),
      fitter_(fitter),
      placement_(std::move(placement)),
      family_(*placement_.family),
      coordinates_(coordinates),
      stops_(stops),
      haste_(haste),
      equation_(coefficients, family_, placement_.frame, placement_.leader, coordinates),
      first_time_(t),
      paced_time_(t),
      solver_(system(), t, equation_.pack(placement_.theta, budget),
              {.max_evaluations = std::numeric_limits<std::size_t>::max(),
               .stops = stops,
               .max_order = haste ? 2 : 0}) {}

bool Stage::is_outgrown(double t, std::span<const double> y) {
  const VectorXd now = equation_.theta(y);
  return now.allFinite() && fitter_.is_outgrown(t, equation_.frame(y), now);
}

void Stage::check_coefficients(double t, std::span<const double> y) {
  constexpr double most_mass = 1e-7;
  const auto undefined = [this] { return VectorXd(equation_.masses()(equation_.locals().faults)); };
  if (equation_.locals().faults.empty() || undefined().sum() < 0.01 * most_mass) return;
  std::vector<double> rates(y.size());
  if (!equation_.rate(t, y, rates) || undefined().sum() < most_mass) return;
  Eigen::Index heaviest = 0;
  undefined().maxCoeff(&heaviest);
  const Eigen::Index worst = equation_.locals().faults[heaviest];
  const Matrix points = equation_.frame(y).to_chart(equation_.z());
  std::vector<double> point;
  for (std::size_t i = 0; i < points.rows(); ++i) point.push_back(points(i, worst));
  coefficients_.reject(t, point);
}

// A stalled run does not fail by itself. It must gain on the horizon, on its own age or on a stop.
void Stage::check_pace(double t) {
  // A long step may land on a member from which there is no way on, and that must show soon.
  const std::size_t window = haste_ ? 40 : 1000;
  const double least_gain = haste_ ? 0.005 : 0.05;
  if (++calls_ % window != 0) return;
  const double least =
      std::min(5e-4 * (stops_.back() - first_time_), least_gain * (t - first_time_));
  if (t - paced_time_ <= least &&
      std::ranges::upper_bound(stops_, t) == std::ranges::upper_bound(stops_, paced_time_)) {
    throw NumericalError(fmt::format("the ODE stalled at t = {:.6g}", t));
  }
  paced_time_ = t;
}

OdeSystem Stage::system() {
  using In = std::span<const double>;
  using Out = std::span<double>;
  return {.rate =
              [this](double t, In y, Out rate) {
                check_pace(t);
                return equation_.rate(t, y, rate);
              },
          .jacobian = [this](double t, In y, In /*rate*/,
                             Out result) { return equation_.jacobian(t, y, result); },
          .tolerances =
              [this](In y, Out allowed) {
                equation_.scales(y, allowed);
                const double tolerance =
                    haste_ ? *haste_ : step_tolerance(family_, coordinates_, y);
                for (std::size_t k = 0; k < y.size(); ++k) {
                  allowed[k] = tolerance * allowed[k] + 1e-14 * std::abs(y[k]);
                }
              },
          .halts =
              [this](double t, In y) {
                check_coefficients(t, y);
                return is_outgrown(t, y);
              }};
}

bool Stage::advance_to(double t) {
  try {
    solver_.advance_to(t);
  } catch (const NumericalError&) {
    // A guard may know the cause, and so the cure, unless a long step has spoilt the member.
    if (!haste_) static_cast<void>(snapshot());
    throw;
  }
  return !is_outgrown(time(), solver_.state()) && time() >= t;
}

void Stage::check_nodes(const TensorMember& density) const {
  const Rule fine = density.rule(coefficients_.surfaces(time()));
  const auto expected = coefficient_means(family_.basis(), fine.nodes, as_vector(fine.weights),
                                          coefficients_.at(time(), density.frame(), fine.nodes));
  const auto found =
      coefficient_means(family_.basis(), equation_.z(), equation_.masses(), equation_.locals());
  const double error = std::max(
      std::abs(density.log_normaliser() - equation_.log_normaliser()),
      0.1 * (found - expected).topRows(3).abs().maxCoeff() / (expected.row(3).sum() + 1e-300));
  if (!(error <= most_quadrature_error(family_))) {
    throw TooCoarse(
        fmt::format("at t = {:.6g} the density or a coefficient is too sharp for {} nodes an axis",
                    time(), family_.nodes_per_axis()));
  }
}

void Stage::check_rim(const TensorMember& density) const {
  const Rule fine = density.rule();
  const double reach = family_.basis().reach;
  double rim = 0.0;
  for (std::size_t n = 0; n < fine.weights.size(); ++n) {
    if (family_.basis().on_rim(fine.nodes, n)) rim += fine.weights[n];
  }
  rim *= density.mass();
  const auto [loose, confined] = equation_.rim();
  const double share = confined > 0.0 ? confined / (loose + confined) : 0.0;
  if (rim * (1.0 - share) > most_rim_mass) {
    throw TooNarrow(fmt::format(
        "at t = {:.6g} a mass of {:.1e} lies over {:.3g} deviations out: the tails are too heavy",
        time(), rim, 0.9 * reach));
  }
  if (rim * reach * reach > most_ripple) {
    throw TailsTurnUp(
        fmt::format("at t = {:.6g} the family cannot follow the tails, and puts a mass of {:.1e} "
                    "on the rim of its box; try another degree",
                    time(), rim));
  }
}

FlowState Stage::snapshot() {
  const std::span<const double> y = solver_.state();
  fitter_.check(time(), equation_.theta(y));
  std::vector<double> rates(y.size());
  if (!equation_.rate(time(), y, rates)) {
    throw NumericalError(fmt::format("at t = {:.6g} the Fisher matrix is singular", time()));
  }
  check_coefficients(time(), y);
  const VectorXd theta = family_.to_basis(equation_.theta(y));
  const VectorXd eta = family_.basis_means(equation_.eta());
  const MassBudget budget = equation_.budget(y);
  const double mass = std::exp(budget.log_mass);
  const auto density = std::make_shared<const TensorMember>(
      placement_.setting, equation_.frame(y), std::vector(theta.begin(), theta.end()), mass);
  check_nodes(*density);
  if (!family_.basis().fixed) check_rim(*density);
  FlowState result{.time = time(),
                   .density = density,
                   .theta = density->theta(),
                   .eta = {eta.begin(), eta.end()},
                   .residual = equation_.residual(),
                   .score = [density, change = equation_.member_rates()](
                                const Matrix& points) { return density->score(change, points); },
                   .absorbed = {budget.absorbed.begin(), budget.absorbed.end()},
                   .lifetime = budget.lifetime};
  for (const double rate : equation_.exit_rates()) result.flux.push_back(mass * rate);
  result.mixing_time = 1.0 / coefficient_means(family_.basis(), equation_.z(), equation_.masses(),
                                               equation_.locals())
                                 .row(2)
                                 .sum();
  return result;
}

bool Stage::may_explode() const {
  const Basis& basis = family_.basis();
  const MovingFrame frame = equation_.frame(solver_.state());
  for (std::size_t i = 0; i < basis.dimension(); ++i) {
    for (const BasisEnd& side : {basis.axes[i].lower, basis.axes[i].upper}) {
      if (!side.is_open) continue;
      const double end = side.at;
      Matrix z(basis.dimension(), 3);
      z(i, 1) = end;
      z(i, 2) = 100.0 * end;
      const FrameCoefficients along = coefficients_.at(time(), frame, z);
      const double near = end * (along.push(1, i) - along.push(0, i));
      const double far = end * (along.push(2, i) - along.push(0, i));
      if (near > 0.0 && (far > 150.0 * near || std::ranges::count(along.faults, 2) > 0))
        return true;
    }
  }
  return false;
}

}  // namespace fisherflow
