#include "sampling/wall.hpp"

#include <algorithm>
#include <cmath>

#include "sampling/arrays.hpp"

namespace fisherflow {
namespace {

/// A bridge from distance s to s' touches the wall with probability exp(-2 s s' / variance), which
/// is below 1e-10 once s s' is this many variances.
constexpr double out_of_reach = 12.0;

/// The fraction of the step at which a bridge that touches the wall first does so. The time before
/// over the time after is inverse Gaussian, with mean from / |to| and shape from^2 / variance; it
/// is drawn as one of the two roots that the square of the normal number `z` gives.
double touching_time(double from, double to, double variance, double z, double uniform) {
  if (from <= 0.0) return 0.0;

  const double rate = std::abs(to) / from;
  const double spread = 0.5 * z * z * variance / (from * from);
  const double root = rate + spread + std::sqrt(spread * (spread + 2.0 * rate));
  const bool early = uniform * (root + rate) <= root;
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
  if (!constant_) {
    probe_ = state;
    const std::span<double> probe = probe_.values();
    const std::span<const double> end = next.values();
    for (std::size_t k = 0; k < probe.size(); ++k) probe[k] = 0.5 * (probe[k] + end[k]);
    for (double& x : probe_.row(bound_.state)) x = 0.5 * (x + bound_.side.at);
    fold_into(domain_, probe_);
  }
  diffusion_.evaluate(step.middle, constant_ ? state : probe_, column_);
}

void Wall::apply(const Step& step, const Paths& paths, Matrix& next, Exits& exits) {
  evaluate_diffusion(step, paths.state, next);
  const std::size_t normal = bound_.state;
  const Bound bound = bound_;
  const double h = step.length;
  const double* start = paths.state.row(normal).data();
  const double* end = next.row(normal).data();
  const double* rate = column_.row(normal).data();
  const double* weight = paths.weight.data();
  margins_.resize(paths.size());
  double* margin = margins_.data();
#pragma omp simd
  for (std::size_t k = 0; k < paths.size(); ++k) {
    const double to = bound.distance(end[k]);
    const double gap = bound.distance(start[k]) * to - out_of_reach * h * rate[k];
    // A path that stays on a wall without noise does not cross it.
    const double room = gap == 0.0 ? 1.0 : gap;
    const double least = to < 0.0 ? to : room;
    margin[k] = weight[k] == 0.0 ? 1.0 : least;
  }
  find_nonpositive(margins_, lanes_);
  offsets_.resize(lanes_.size());
  std::ranges::transform(lanes_, offsets_.begin(), [&](std::size_t k) { return paths.offset(k); });
  random_.draw(paths.stream(0, Purpose::boundary, bound_.index), offsets_, step.number);
  for (std::size_t slot = 0; slot < lanes_.size(); ++slot) {
    const std::size_t k = lanes_[slot];
    const double from = bound.distance(start[k]);
    const double to = bound.distance(end[k]);
    const double variance = rate[k] * h;
    const double reach = 2.0 * variance * random_.exponential[slot];
    if (4.0 * from * to > reach) continue;
    if (bound_.absorbs()) {
      const double uniform = std::exp(-random_.second_exponential[slot]);
      exits.note(k, bound_, touching_time(from, to, variance, random_.normal[slot], uniform));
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
