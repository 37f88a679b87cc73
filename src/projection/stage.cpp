#include "projection/stage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace fisherflow {
namespace {

/// So much probability, within this fraction of the way from a wall to the mean.
struct Nearness {
  double depth;
  double mass;
};

// A Gaussian meets these at 7, 8.5 and 14 deviations from a wall. The gaps prevent dithering.
constexpr Nearness touching{0.1, 1e-9};
constexpr Nearness nearby{0.25, 1e-10};
constexpr Nearness clear{0.5, 1e-12};

// The guards' thresholds.
constexpr double most_rim_mass = 1e-6;
// Mass on a rim that the equation is emptying is a ripple of the family. It may make up
// this much of the variance.
constexpr double most_ripple = 6e-4;
constexpr double most_quadrature_error = 1e-4;

/// The means of the statistics under the part of `law` that lies in the box.
VectorXd means_in_box(const Basis& basis, const MovingFrame& frame, const Rule& law, double t) {
  constexpr std::size_t batch = 1024;
  const Matrix z = frame.from_chart(law.nodes);
  VectorXd sums = VectorXd::Zero(static_cast<Eigen::Index>(basis.size()));
  double mass = 0.0;
  for (std::size_t n = 0; n < z.columns();) {
    Matrix points(z.rows(), batch);
    VectorXd weights = VectorXd::Zero(batch);
    for (std::size_t k = 0; k < batch && n < z.columns(); ++n) {
      if (law.weights[n] < negligible_mass || !basis.contains(z, n)) continue;
      for (std::size_t i = 0; i < z.rows(); ++i) points(i, k) = z(i, n);
      weights[k++] = law.weights[n];
    }
    const Matrix values = basis.values(points);
    for (std::size_t k = 0; k < values.rows(); ++k)
      sums[k] += as_vector(values.row(k)).dot(weights);
    mass += weights.sum();
  }
  if (mass < 1.0 - most_rim_mass) {
    throw TooNarrow(fmt::format("at t = {:.6g} the tails are too heavy for the family's box", t));
  }
  return sums / mass;
}

/// For each axis, the means of the push, of z times the push, of the spread, and of their size.
Eigen::Array<double, 4, 2> coefficient_means(const Rule& rule, const std::vector<Local>& locals) {
  Eigen::Array<double, 4, 2> means = Eigen::Array<double, 4, 2>::Zero();
  for (std::size_t i = 0; i < rule.nodes.rows(); ++i) {
    for (std::size_t n = 0; n < locals.size(); ++n) {
      const double push = locals[n].push[i];
      const double spread = locals[n].spread[i][i];
      means.col(i) += rule.weights[n] * Eigen::Array4d(push, rule.nodes(i, n) * push, spread,
                                                       std::abs(push) + spread);
    }
  }
  return means;
}

/// A Gaussian is held tightly, since it can be exact. In two dimensions, the further a density is
/// from one, the more the family's own error hides that of the steps.
double step_tolerance(const Basis& basis, std::span<const double> y) {
  constexpr double tight = 1e-8;
  const std::size_t low = Basis::count_statistics(basis.dimension(), 2);
  const double shape = as_vector(y.subspan(low, basis.size() - low)).norm();
  return std::clamp(1e-4 * shape, tight, basis.dimension() == 1 ? 3e-8 : 1e-6);
}

}  // namespace

BySide<bool> nearby_walls(const Chart& chart, const Rule& law) {
  BySide<bool> contacts{};
  std::ranges::transform(mass_near_walls(chart, law, nearby.depth), contacts.begin(),
                         [](double mass) { return mass > nearby.mass; });
  return contacts;
}

Stage::Stage(const ChartCoefficients& coefficients, const Resolution& resolution, Start start,
             const Budget& budget, const std::vector<double>& stops, const BySide<bool>& contacts)
    : coefficients_(coefficients),
      resolution_(resolution),
      stops_(stops),
      contacts_(contacts),
      first_time_(start.time),
      paced_time_(start.time) {
  const Chart& chart = *coefficients.chart();
  has_walls_ = std::ranges::any_of(chart.domain, [](const Range& range) {
    return std::isfinite(range.lower.at) || std::isfinite(range.upper.at);
  });
  // The fit can have longer tails than the law, and so touch more walls.
  std::vector<double> y = fit(start, budget);
  for (BySide<bool> wanted = wanted_contacts(y); wanted != contacts_; wanted = wanted_contacts(y)) {
    contacts_ = wanted;
    y = fit(start, budget);
  }
  std::ranges::transform(mass_near_walls(chart, law(y), clear.depth), release_mass_.begin(),
                         [](double mass) { return std::min(clear.mass, 1e-3 * mass); });
  solver_.emplace(
      system(), start.time, y,
      OdeOptions{.max_evaluations = std::numeric_limits<std::size_t>::max(), .stops = stops});
  static_cast<void>(snapshot());
}

std::vector<double> Stage::fit(Start& start, const Budget& budget) {
  const FrameLayout layout = lay_out(*coefficients_.chart(), start.law, contacts_);
  const Basis basis{layout.axes, resolution_.degree, resolution_.reach, resolution_.linear_tails};
  family_.emplace(basis, resolution_.nodes);
  setting_ = std::make_shared<Setting>(coefficients_.chart(), basis, resolution_.fine_nodes());
  equation_.emplace(coefficients_, *family_, layout.frame, layout.leader);
  const bool is_exact = start.is_gaussian && contacts_ == BySide<bool>{};
  return equation_->pack(
      is_exact ? family_->reference()
               : family_->fit(means_in_box(basis, layout.frame, start.law, start.time)),
      budget);
}

Rule Stage::law(std::span<const double> y) const {
  const VectorXd masses = weigh(family_->nodes(), equation_->theta(y)).masses;
  return {equation_->frame(y).to_chart(family_->nodes().z), {masses.begin(), masses.end()}};
}

BySide<bool> Stage::wanted_contacts(std::span<const double> y) const {
  if (!has_walls_) return contacts_;
  const Rule now = law(y);
  const BySide<double> near = mass_near_walls(*coefficients_.chart(), now, touching.depth);
  const BySide<double> wide = mass_near_walls(*coefficients_.chart(), now, clear.depth);
  BySide<bool> wanted{};
  for (std::size_t side = 0; side < wanted.size(); ++side) {
    wanted[side] = contacts_[side] ? wide[side] >= release_mass_[side] : near[side] > touching.mass;
  }
  return wanted;
}

void Stage::check_coefficients(double t, std::span<const double> y) {
  constexpr double most_mass = 1e-7;
  if (std::ranges::all_of(equation_->locals(), &Local::finite)) return;
  std::vector<double> rates(y.size());
  if (!equation_->rate(t, y, rates)) return;
  const Rule& rule = equation_->rule();
  std::vector<double> masses = rule.weights;
  for (std::size_t n = 0; n < masses.size(); ++n) {
    if (equation_->locals()[n].finite) masses[n] = 0.0;
  }
  if (as_vector(masses).sum() < most_mass) return;
  const auto worst = static_cast<std::size_t>(std::ranges::max_element(masses) - masses.begin());
  const Matrix points = equation_->frame(y).to_chart(rule.nodes);
  std::vector<double> point;
  for (std::size_t i = 0; i < points.rows(); ++i) point.push_back(points(i, worst));
  coefficients_.reject(t, point);
}

// A stalled run does not fail by itself. It must gain on the horizon, on its own age or on a stop.
void Stage::check_pace(double t) {
  constexpr std::size_t window = 1000;
  if (++calls_ % window != 0) return;
  const double least = std::min(5e-4 * (stops_.back() - first_time_), 0.05 * (t - first_time_));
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
                return equation_->rate(t, y, rate);
              },
          .jacobian = [this](double t, In y, In /*rate*/,
                             Out result) { return equation_->jacobian(t, y, result); },
          .tolerances =
              [this](In y, Out allowed) {
                equation_->scales(y, allowed);
                const double tolerance = step_tolerance(family_->basis(), y);
                for (std::size_t k = 0; k < y.size(); ++k) {
                  allowed[k] = tolerance * allowed[k] + 1e-14 * std::abs(y[k]);
                }
              },
          .halts =
              [this](double t, In y) {
                check_coefficients(t, y);
                return wanted_contacts(y) != contacts_;
              }};
}

bool Stage::advance_to(double t) {
  try {
    solver_->advance_to(t);
  } catch (const NumericalError&) {
    static_cast<void>(snapshot());  // A guard may know the cause, and so the cure.
    throw;
  }
  return wanted_contacts(solver_->state()) == contacts_ && time() >= t;
}

void Stage::check_guards(const Member& density) const {
  const Rule fine = density.rule(coefficients_.surfaces(time()));
  const auto expected =
      coefficient_means(fine, coefficients_.at(time(), density.frame(), fine.nodes));
  const auto found = coefficient_means(equation_->rule(), equation_->locals());
  const double error = std::max(
      std::abs(density.log_normaliser() - equation_->log_normaliser()),
      0.1 * (found - expected).topRows(3).abs().maxCoeff() / (expected.row(3).sum() + 1e-300));
  if (!(error <= most_quadrature_error)) {
    throw TooCoarse(
        fmt::format("at t = {:.6g} the density or a coefficient is too sharp for {} nodes an axis",
                    time(), resolution_.nodes));
  }
  double rim = 0.0;
  for (std::size_t n = 0; n < fine.weights.size(); ++n) {
    if (family_->basis().on_rim(fine.nodes, n)) rim += fine.weights[n];
  }
  const auto [loose, confined] = equation_->rim();
  const double share = confined > 0.0 ? confined / (loose + confined) : 0.0;
  if (rim * (1.0 - share) > most_rim_mass) {
    throw TooNarrow(fmt::format(
        "at t = {:.6g} a mass of {:.1e} lies over {:.3g} deviations out: the tails are too heavy",
        time(), rim, 0.9 * resolution_.reach));
  }
  if (rim * resolution_.reach * resolution_.reach > most_ripple) {
    throw TailsTurnUp(
        fmt::format("at t = {:.6g} the family cannot follow the tails, and puts a mass of {:.1e} "
                    "on the rim of its box; try another degree",
                    time(), rim));
  }
}

FlowState Stage::snapshot() {
  const std::span<const double> y = solver_->state();
  std::vector<double> rates(y.size());
  if (!equation_->rate(time(), y, rates)) {
    throw NumericalError(fmt::format("at t = {:.6g} the Fisher matrix is singular", time()));
  }
  check_coefficients(time(), y);
  const VectorXd theta = family_->to_basis(equation_->theta(y));
  const VectorXd eta = family_->basis_means(equation_->eta());
  const Budget budget = equation_->budget(y);
  const double mass = std::exp(budget.log_mass);
  const auto density = std::make_shared<const Member>(
      setting_, equation_->frame(y), std::vector(theta.begin(), theta.end()), mass);
  check_guards(*density);
  FlowState result{
      .time = time(),
      .density = density,
      .theta = density->theta(),
      .eta = {eta.begin(), eta.end()},
      .residual = equation_->residual(),
      .score = [density, change = equation_->member_rates()](
                   const Matrix& points) { return density->score(change, points); },
      .absorbed = {budget.absorbed.begin(), budget.absorbed.end()},
      .lifetime = budget.lifetime};
  for (const double rate : equation_->exit_rates()) result.flux.push_back(mass * rate);
  result.mixing_time = 1.0 / coefficient_means(equation_->rule(), equation_->locals()).row(2).sum();
  return result;
}

bool Stage::may_explode() const {
  const Basis& basis = family_->basis();
  const MovingFrame frame = equation_->frame(solver_->state());
  for (std::size_t i = 0; i < basis.dimension(); ++i) {
    if (basis.axes[i].is_bounded()) continue;
    for (const double end : {basis.lower(i), basis.upper(i)}) {
      Matrix z(basis.dimension(), 3);
      z(i, 1) = end;
      z(i, 2) = 100.0 * end;
      const std::vector<Local> along = coefficients_.at(time(), frame, z);
      const double near = end * (along[1].push[i] - along[0].push[i]);
      const double far = end * (along[2].push[i] - along[0].push[i]);
      if (near > 0.0 && (far > 150.0 * near || !along[2].finite)) return true;
    }
  }
  return false;
}

std::unique_ptr<Stage> Stage::successor() {
  const FlowState last = snapshot();
  const auto& density = dynamic_cast<const Member&>(*last.density);
  Start start{time(), density.rule()};
  start.law.nodes = density.frame().to_chart(start.law.nodes);
  const BySide<bool> wanted = wanted_contacts(solver_->state());
  BySide<bool> contacts = nearby_walls(*coefficients_.chart(), start.law);
  for (std::size_t side = 0; side < contacts.size(); ++side) contacts[side] |= wanted[side];
  return std::make_unique<Stage>(coefficients_, resolution_, std::move(start), equation_->budget(solver_->state()), stops_,
                                 contacts);
}

}  // namespace fisherflow
