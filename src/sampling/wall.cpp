#include "sampling/wall.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace fisherflow {
namespace {

/// A bridge from distance s to s' touches the wall with probability exp(-2 s s' / variance), which
/// is below 1e-10 once s s' is this many variances.
constexpr double out_of_reach = 12.0;

/// The fraction of the step at which a bridge that touches the wall first does so. The time before
/// over the time after is inverse Gaussian, with mean from / |to| and shape from^2 / variance; it
/// is drawn as one of the two roots that a chi-squared number gives.
double touching_time(double from, double to, double variance, RandomStream& random) {
  if (from <= 0.0) return 0.0;
  const double z = std::normal_distribution<double>()(random);
  const double rate = std::abs(to) / from;
  const double spread = 0.5 * z * z * variance / (from * from);
  const double root = rate + spread + std::sqrt(spread * (spread + 2.0 * rate));
  const bool early = random.uniform() * (root + rate) <= root;
  return 1.0 / (1.0 + (early ? root : rate * rate / root));
}

}  // namespace

Wall::Wall(const Model& model, const Bound& bound) : bound_(bound), domain_(model.domain) {
  const std::vector<Expr> column =
      bound.side.is_wall() ? model.diffusion[bound.state] : std::vector<Expr>(model.dimension());
  diffusion_ = Program(column);
  constant_ = std::ranges::none_of(column, &Expr::depends_on_variables);
}

/// Halfway between the wall and the middle of the step: that measures both ends' distances in units
/// of the noise, to first order in its slope.
void Wall::evaluate_diffusion(const Step& step, const Matrix& state, const Matrix& next) {
  probe_ = state;
  if (!constant_) {
    const std::span<double> probe = probe_.values();
    const std::span<const double> end = next.values();
    for (std::size_t k = 0; k < probe.size(); ++k) probe[k] = 0.5 * (probe[k] + end[k]);
    for (double& x : probe_.row(bound_.state)) x = 0.5 * (x + bound_.side.at);
    fold_into(domain_, probe_);
  }
  diffusion_.evaluate(step.middle, probe_, column_);
}

void Wall::apply(const Step& step, const Paths& paths, Matrix& next, Exits& exits) {
  evaluate_diffusion(step, paths.state, next);
  const std::size_t normal = bound_.state;
  for (std::size_t k = 0; k < paths.size(); ++k) {
    const double from = bound_.distance(paths.state(normal, k));
    const double to = bound_.distance(next(normal, k));
    const double variance = column_(normal, k) * step.length;
    const bool within_reach = from * to < out_of_reach * variance || to < 0.0;
    if (!within_reach || paths.weight[k] == 0.0) continue;

    RandomStream random(paths.stream(k, Purpose::boundary, bound_.index), step.number);
    const double reach = -2.0 * variance * std::log(random.uniform());
    if (4.0 * from * to > reach) continue;
    if (bound_.absorbs()) {
      exits.note(k, bound_, touching_time(from, to, variance, random));
      continue;
    }
    const double depth = 0.5 * (std::sqrt((from - to) * (from - to) + reach) - from - to);
    next(normal, k) += bound_.inward * depth;
    for (std::size_t i = 0; i < next.rows() && variance > 0.0; ++i) {
      if (i != normal) next(i, k) += bound_.inward * depth * column_(i, k) / column_(normal, k);
    }
  }
}

}  // namespace fisherflow
