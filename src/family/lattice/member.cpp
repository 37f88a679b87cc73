#include "family/lattice/member.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/numerics/normal_rules.hpp"

namespace fisherflow {
namespace {

constexpr double negligible_probability = 1e-18;

/// Sobol's points give an L1 distance to about 1% with the fewer bits, and the probability of an
/// event to about 1e-4 with the more.
constexpr unsigned rough_bits = 13;
constexpr unsigned fine_bits = 18;

/// Up to this many states a product rule or a lattice is small enough to hand to others.
constexpr std::size_t most_cheap_states = 4;

Eigen::Map<Eigen::ArrayXd> row_of(Matrix& points, Eigen::Index i) {
  return {points.row(i).data(), static_cast<Eigen::Index>(points.columns())};
}

/// Turned by a fixed reflection that mixes all the axes.
Rule reflected(Rule rule) {
  const auto d = static_cast<Eigen::Index>(rule.nodes.rows());
  const VectorXd normal = VectorXd::LinSpaced(d, 1.0, 2.0).normalized();
  const ArrayXd heights = as_rows(rule.nodes) * normal;
  for (Eigen::Index i = 0; i < d; ++i) row_of(rule.nodes, i) -= 2.0 * normal[i] * heights;
  return rule;
}

struct Mean {
  double value = 0.0;
  double size = 0.0;  ///< The mean distance of the formula from `value`.
};

Mean mean_under(const Rule& rule, const Program& program, double t) {
  Matrix table;
  program.evaluate(t, rule.nodes, table);
  const auto weights = as_vector(rule.weights).array();
  auto values = row_of(table, 0);
  if (!values.allFinite()) values = (values.isFinite() || weights > 1e-10).select(values, 0.0);
  const double value = (weights * values).sum();
  return {value, (weights * (values - value)).abs().sum()};
}

}  // namespace

Matrix chart_coordinates(const Chart& chart, Matrix points) {
  for (std::size_t i = 0; i < points.rows(); ++i) {
    if (chart.maps[i].kind == AxisMap::Kind::identity) continue;
    for (double& value : points.row(i)) value = chart.maps[i].coordinate(value);
  }
  return points;
}

bool is_identity(const Chart& chart) {
  return std::ranges::all_of(
      chart.maps, [](const AxisMap& map) { return map.kind == AxisMap::Kind::identity; });
}

const LatticeFamily& LatticeSetting::family() const {
  if (!family_) family_.emplace(tamed_, shape_);
  return *family_;
}

LatticeShape LatticeSetting::finer_shape() const {
  LatticeShape finer = shape_;
  finer.spacing /= std::exp2(1.0 / static_cast<double>(tamed_.states()));
  return finer;
}

const LatticeFamily& LatticeSetting::finer_family() const {
  if (!finer_family_) finer_family_.emplace(tamed_, finer_shape());
  return *finer_family_;
}

const Rule& LatticeSetting::sobol(unsigned bits) const {
  std::optional<Rule>& rule = sobol_.at(bits);
  if (!rule) rule = normal_rule_sobol(tamed_.states(), bits);
  return *rule;
}

LatticeMember::LatticeMember(std::shared_ptr<const LatticeSetting> setting, AffineFrame frame,
                             VectorXd theta, const Support& support, double mass,
                             std::optional<Moments> moments)
    : setting_(std::move(setting)),
      frame_(std::move(frame)),
      theta_(std::make_shared<VectorXd>(std::move(theta))),
      support_(support),
      mass_(mass),
      moments_(std::move(moments)),
      is_standard_(setting_->is_gaussian() &&
                   *theta_ == as_vector(setting_->tamed().standard_normal())) {}

bool LatticeMember::contains(const Matrix& z, std::size_t point) const {
  double square = 0.0;
  for (std::size_t i = 0; i < z.rows(); ++i) square += z(i, point) * z(i, point);
  return square < (1.0 + 1e-9) * support_.radius * support_.radius;
}

std::vector<double> LatticeMember::log_density(const Matrix& points) const {
  const Chart& chart = setting_->chart();
  const Matrix y = chart_coordinates(chart, points);
  const Matrix z = frame_.from_states(y);
  std::vector<double> logs = setting_->tamed().exponent(as_span(*theta_), z);
  for (std::size_t i = 0; i < y.rows(); ++i) {
    if (chart.maps[i].kind == AxisMap::Kind::identity) continue;
    for (std::size_t n = 0; n < logs.size(); ++n) logs[n] -= std::log(chart.maps[i].slope(y(i, n)));
  }
  const double shift =
      std::log(mass_) - frame_.matrix.diagonal().array().log().sum() - support_.log_normaliser;
  for (std::size_t n = 0; n < logs.size(); ++n) {
    logs[n] = contains(z, n) ? logs[n] + shift : -std::numeric_limits<double>::infinity();
  }
  return logs;
}

// With x = x(y), log p(x) = log p(y) - log x'(y).
Matrix LatticeMember::log_gradient(const Matrix& points) const {
  const Chart& chart = setting_->chart();
  const Matrix y = chart_coordinates(chart, points);
  const Matrix z = frame_.from_states(y);
  const Matrix slopes = setting_->tamed().slopes(as_span(*theta_), z);
  const MatrixXd back = frame_.inverse();
  Matrix gradient(z.rows(), z.columns());
  Matrix map;
  for (Eigen::Index i = 0; i < back.cols(); ++i) {
    const Expr slope = derivative(chart.state[i], Expr::variable(i));
    Program({slope, derivative(slope, Expr::variable(i)) / slope}).evaluate(0.0, y, map);
    row_of(gradient, i) =
        ((as_rows(slopes) * back.col(i)).array() - row_of(map, 1)) / row_of(map, 0);
  }
  for (std::size_t n = 0; n < z.columns(); ++n) {
    for (std::size_t i = 0; !contains(z, n) && i < z.rows(); ++i) gradient(i, n) = 0.0;
  }
  return gradient;
}

Rule LatticeMember::in_states(const Matrix& z, std::span<const double> weights) const {
  std::vector<std::size_t> kept;
  for (std::size_t n = 0; n < weights.size(); ++n) {
    if (std::abs(weights[n]) > negligible_probability) kept.push_back(n);
  }
  Rule rule{Matrix(z.rows(), kept.size()), {}};
  for (std::size_t i = 0; i < z.rows(); ++i) {
    std::ranges::transform(kept, rule.nodes.row(i).begin(), [&](std::size_t n) { return z(i, n); });
  }
  for (const std::size_t n : kept) rule.weights.push_back(weights[n]);
  const Matrix y = frame_.to_states(rule.nodes);
  Program(setting_->chart().state).evaluate(0.0, y, rule.nodes);
  return rule;
}

Rule LatticeMember::lattice_rule(const LatticeFamily& family) const {
  LatticeFamily::Weights weights;
  family.weigh(*theta_, weights, support_.radius);
  return in_states(family.z(), as_span(weights.masses));
}

// Importance sampling from a normal law that is wide enough to fill the ball.
Rule LatticeMember::sobol_rule(unsigned bits) const {
  const Rule& normal = setting_->sobol(bits);
  if (is_standard_) return in_states(normal.nodes, normal.weights);
  const double width =
      std::clamp(std::min(support_.radius, setting_->shape().reach) / 6.0, 1.1, 1.6);
  Matrix z = normal.nodes;
  for (double& value : z.values()) value *= width;
  const ArrayXd logs = as_vector(setting_->tamed().exponent(as_span(*theta_), z)) +
                       0.5 * as_rows(normal.nodes).rowwise().squaredNorm();
  ArrayXd weights = (logs - support_.log_normaliser).exp();
  for (std::size_t n = 0; n < z.columns(); ++n) weights[n] = contains(z, n) ? weights[n] : 0.0;
  weights /= weights.sum();
  return in_states(z, as_span(weights));
}

const Rule& LatticeMember::rule(Nodes nodes) const {
  if (std::exchange(setting_->measured_, theta_) != theta_) setting_->rules_ = {};
  std::optional<Rule>& kept = setting_->rules_.at(static_cast<std::size_t>(nodes));
  if (kept) return *kept;
  const std::size_t d = setting_->tamed().states();
  if (nodes == Nodes::scattered) {
    kept = sobol_rule(d <= 2 * max_lattice_states ? fine_bits : fine_bits - 2);
  } else if (is_standard_) {
    Rule normal = normal_rule_smooth(d, 20'000);
    if (nodes == Nodes::usual) normal = reflected(std::move(normal));
    kept = in_states(normal.nodes, normal.weights);
  } else {
    kept = lattice_rule(nodes == Nodes::usual ? setting_->family() : setting_->finer_family());
  }
  return *kept;
}

Rule LatticeMember::quadrature(const Surfaces& surfaces, double refinement) const {
  const std::size_t d = setting_->tamed().states();
  const double doublings = static_cast<double>(d) * std::log2(std::max(refinement, 1.0));
  if (surfaces) return rule(Nodes::scattered);
  if (d > most_cheap_states) {
    return sobol_rule(std::min(rough_bits + static_cast<unsigned>(doublings), fine_bits));
  }
  if (doublings == 0.0 && !setting_->is_gaussian()) return rule(Nodes::usual);
  constexpr double most_doublings = 6.0;
  LatticeShape shape = setting_->shape();
  shape.spacing /= std::exp2(std::min(doublings, most_doublings) / static_cast<double>(d));
  return lattice_rule(LatticeFamily(setting_->tamed(), shape));
}

Moments LatticeMember::moments() const {
  if (moments_) return *moments_;
  if (is_standard_ && is_identity(setting_->chart())) return frame_.moments();
  const bool has_product_rule = setting_->tamed().states() <= max_lattice_states;
  if (has_product_rule) {
    return moments_of(rule(setting_->is_gaussian() ? Nodes::finer : Nodes::usual));
  }

  // A Gaussian in many states: each entry is an integral over its own two.
  const Moments inner = frame_.moments();
  Moments result = inner;
  const Rule plane = normal_rule_smooth(2, 1600);
  for (std::size_t i = 0; i < inner.mean.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const double own = std::sqrt(inner.covariance(i, i));
      const double shared = inner.covariance(i, j) / own;
      const double rest = std::sqrt(std::max(inner.covariance(j, j) - shared * shared, 0.0));
      const Expr u = Expr::variable(0);
      const std::vector<AxisMap>& maps = setting_->chart().maps;
      Rule pair = plane;
      Program({maps[i].state(inner.mean[i] + own * u),
               maps[j].state(inner.mean[j] + shared * u + rest * Expr::variable(1))})
          .evaluate(0.0, plane.nodes, pair.nodes);
      const Moments found = moments_of(pair);
      result.mean[i] = found.mean[0];
      result.covariance(i, j) = result.covariance(j, i) = found.covariance(0, 1);
    }
  }
  return result;
}

// Two rules that agree have resolved the formula. Otherwise it is rough, and Sobol's points are
// better than either. The flow has kept the moments right on its own lattice, so that one is used.
double LatticeMember::mean_of(const Expr& formula, double t) const {
  // By the number of states from three on: a few times the error of Sobol's points.
  constexpr std::array lattice_tolerances{1e-3, 5e-3, 1e-2, 2e-2};
  constexpr double gaussian_tolerance = 1e-5;
  const Program program({formula});
  if (!surfaces_of(formula, t)) {
    const bool is_gaussian = setting_->is_gaussian();
    const double tolerance =
        is_gaussian ? gaussian_tolerance : lattice_tolerances.at(setting_->tamed().states() - 3);
    const Mean usual = mean_under(rule(Nodes::usual), program, t);
    const Mean finer = mean_under(rule(Nodes::finer), program, t);
    const double allowed = tolerance * finer.size + 1e-12 * std::abs(finer.value);
    // A narrow bump may fall between the nodes of both.
    if (finer.size > 0.0 && std::abs(usual.value - finer.value) <= allowed) {
      return is_gaussian ? finer.value : usual.value;
    }
  }
  return mean_under(rule(Nodes::scattered), program, t).value;
}

void LatticeMember::statistics(const Matrix& points, Matrix& values) const {
  const Matrix z = frame_.from_states(chart_coordinates(setting_->chart(), points));
  const Matrix all = setting_->tamed().values(z);
  values.reshape(all.rows() - 1, all.columns());  // The constant stands in for the first.
  std::ranges::copy(all.values().subspan(all.columns()), values.values().begin());
  for (std::size_t n = 0; n < z.columns(); ++n) {
    if (contains(z, n)) continue;
    for (std::size_t k = 0; k < values.rows(); ++k) values(k, n) = 0.0;
  }
}

std::unique_ptr<Density> LatticeMember::best_fit(double mass,
                                                 std::span<const double> integrals) const {
  if (setting_->tamed().states() > max_lattice_states) {
    throw NumericalError("there are too many states to fit on a lattice");
  }
  LatticeShape shape = setting_->finer_shape();
  shape.reach = std::min(shape.reach, support_.radius);
  const LatticeFamily family(setting_->tamed(), shape);
  VectorXd eta(theta_->size());
  eta << 0.0, as_vector(integrals) / mass;
  eta[0] = 1.0 - as_vector(family.tamed().quadratics().row(0)).dot(eta);
  VectorXd best = *theta_;
  for (const double weight : {1e-6, 1e-9, 1e-12}) {
    VectorXd trial = best;
    if (family.descend(trial, eta, best, weight)) {
      best = trial;
    } else if (weight > 1e-7) {
      throw NumericalError("the best density of the family could not be found");
    }
  }
  LatticeFamily::Weights weights;
  family.weigh(best, weights);
  return std::make_unique<LatticeMember>(setting_, frame_, best,
                                         Support{support_.radius, weights.log_normaliser}, mass);
}

}  // namespace fisherflow
