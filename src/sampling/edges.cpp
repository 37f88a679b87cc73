#include "sampling/edges.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace fisherflow {
namespace {

/// A path is close within three standard deviations of a step of q. From further away, the ordinary
/// step needs a normal number below -5 to cross a square-root edge.
constexpr double close_variances = 9.0;

/// The least distance at which coefficients are taken, so that their ratios to it are defined.
double least_distance(const Bound& bound) {
  return std::max(1e-14 * std::abs(bound.side.at), 1e-100);
}

Expr on_edge(const Expr& formula, const Bound& bound) {
  std::vector<Expr> point;
  for (std::size_t i = 0; i < bound.state; ++i) point.push_back(Expr::variable(i));
  point.emplace_back(bound.position(least_distance(bound)));
  return substitute(formula, point);
}

/// The drift's part of the inflow of q = s^r.
Expr inflow_on(const Model& model, const Bound& bound) {
  const double r = 2.0 - bound.side.noise_power;
  const double s = bound.distance(bound.position(least_distance(bound)));
  return r * std::pow(s, r - 1.0) * bound.inward * on_edge(model.drift[bound.state], bound);
}

double gamma_number(double shape, RandomStream& random) {
  return shape > 0.0 ? std::gamma_distribution<double>(shape)(random) : 0.0;
}

/// The Poisson number with the same quantile as the normal number `z`.
double poisson_number(double mean, double z) {
  if (mean > 500.0) return std::round(mean + std::sqrt(mean) * z + (z * z - 1.0) / 6.0);
  double term = std::exp(-mean);
  double rest = 0.5 * std::erfc(-z / std::numbers::sqrt2) - term;
  int count = 0;
  while (rest > 0.0 && term > 0.0) {
    term *= mean / ++count;
    rest -= term;
  }
  return count;
}

/// The law of a square-root process after one step: scale * Gamma(shape + Poisson(memory)).
struct RootLaw {
  double scale;
  double shape;
  double memory;

  [[nodiscard]] double mean() const { return scale * (std::max(shape, 0.0) + memory); }
  [[nodiscard]] double deviation() const {
    return scale * std::sqrt(std::max(shape, 0.0) + 2.0 * memory);
  }
};

RootLaw root_law(double q, double inflow, double decay, double spread, double h) {
  const double z = std::clamp(decay * h, -30.0, 30.0);
  const double lost = -std::expm1(-z);
  const double scale = 0.5 * spread * h * (z == 0.0 ? 1.0 : lost / z);
  return {scale, 2.0 * inflow / spread, q * (1.0 - lost) / scale};
}

struct RootDraw {
  double value;
  double touch = 2.0;  ///< The fraction of the step at which it stopped on the edge, if below 1.
};

/// Each form rises with the step's own normal number `z`, so that paths with different steps stay
/// together. If the edge `stops` paths, they touch it when memory / Gamma(1 - shape) of the step
/// has passed, and those that do not are left with less memory.
RootDraw draw_from(const RootLaw& law, bool stops, double z, RandomStream& random) {
  if (stops && law.shape < 1.0) {
    const double used = gamma_number(1.0 - law.shape, random);
    if (used >= law.memory) return {0.0, law.memory > 0.0 ? law.memory / used : 0.0};
    return {law.scale * gamma_number(1.0 + poisson_number(law.memory - used, z), random)};
  }
  if (law.shape < 0.5) {
    return {law.scale * gamma_number(law.shape + poisson_number(law.memory, z), random)};
  }
  const double root = z + std::sqrt(2.0 * law.memory);
  return {law.scale * (0.5 * root * root + gamma_number(law.shape - 0.5, random))};
}

double raise(double x, double power) { return power == 1.0 ? x : std::pow(x, power); }

}  // namespace

bool is_root_edge(const Model& model, const Bound& bound) {
  const double power = bound.side.noise_power;
  if (power >= 2.0) return false;
  if (power > 0.0 && power <= 1.0) return true;
  const Expr variance = on_edge(model.diffusion[bound.state][bound.state], bound);
  const std::vector<double> values =
      Program({inflow_on(model, bound), variance, model.drift[bound.state]})
          .at(model.start, model.initial.moments.mean);
  // At a wall, a drift that goes as 1 / s makes a Bessel process.
  if (power == 0.0) return values[1] > 0.0 && std::abs(values[0]) > 1e-4 * values[1];
  // Noise that dies faster than a root is no match for a drift away from the edge.
  return values[0] <= 1e-4 * std::abs(values[2]);
}

RootEdges::RootEdges(const Model& model, const std::vector<Bound>& bounds)
    : domain_(model.domain),
      dimension_(model.dimension()),
      columns_(model.noise.front().size()),
      drift_(model.drift) {
  std::vector<Expr> variances;
  std::vector<Expr> coefficients = model.drift;
  for (const auto& row : model.noise)
    coefficients.insert(coefficients.end(), row.begin(), row.end());
  for (const Bound& bound : bounds) {
    const std::size_t i = bound.state;
    Edge edge{bound, domain_[i].upper.at - domain_[i].lower.at, {}};
    const auto depends = [i](const Expr& formula) { return formula.depends_on(i); };
    for (std::size_t j = 0; j < dimension_; ++j) {
      if (depends(model.drift[j]) || std::ranges::any_of(model.noise[j], depends) ||
          !model.diffusion[i][j].is_zero()) {
        edge.coupled_states.push_back(j);
      }
    }
    edges_.push_back(edge);
    variances.push_back(model.diffusion[i][i]);
    coefficients.push_back(inflow_on(model, bound));
  }
  variances_ = Program(variances);
  coefficients_ = Program(coefficients);
}

void RootEdges::apply(const Step& step, const Paths& paths, const Matrix& drift,
                      const Matrix& increments, Matrix& next, Exits& exits) {
  if (edges_.empty()) return;
  select_close_paths(step, paths, drift);
  if (lanes_.empty()) return;
  evaluate_at_middle(step, paths, drift);
  increments_.reshape(columns_, lanes_.size());
  end_.reshape(dimension_, lanes_.size());
  moves_.assign(dimension_ * lanes_.size(), Move::kept);
  for (std::size_t slot = 0; slot < lanes_.size(); ++slot) {
    const std::size_t k = lanes_[slot];
    for (std::size_t j = 0; j < columns_; ++j) increments_(j, slot) = increments(j, k);
    for (std::size_t i = 0; i < dimension_; ++i) end_(i, slot) = next(i, k);
    for (std::size_t edge = 0; edge < edges_.size(); ++edge) {
      if (is_close(paths, edge, k)) draw(step, paths, edge, slot, exits);
    }
  }
  move_coupled_states(step, paths, drift);
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t slot = 0; slot < lanes_.size(); ++slot) next(i, lanes_[slot]) = end_(i, slot);
  }
}

void RootEdges::select_close_paths(const Step& step, const Paths& paths, const Matrix& drift) {
  variances_.evaluate(step.middle, paths.state, margins_);
  for (std::size_t e = 0; e < edges_.size(); ++e) {
    const Bound bound = edges_[e].bound;
    const double h = step.length;
    const double reach =
        close_variances * h * std::pow(std::max(1.0, 2.0 - bound.side.noise_power), 2);
    const double* x = paths.state.row(bound.state).data();
    const double* f = drift.row(bound.state).data();
    double* margin = margins_.row(e).data();
#pragma omp simd
    for (std::size_t k = 0; k < paths.size(); ++k) {
      const double now = bound.distance(x[k]);
      const double soon = bound.distance(x[k] + h * f[k]);
      const double least = soon < now ? soon : now;
      margin[k] = least * std::abs(least) - reach * margin[k];
    }
  }
  lanes_.clear();
  for (std::size_t k = 0; k < paths.size(); ++k) {
    for (std::size_t e = 0; e < edges_.size(); ++e) {
      if (!is_close(paths, e, k)) continue;
      lanes_.push_back(k);
      break;
    }
  }
}

bool RootEdges::is_close(const Paths& paths, std::size_t edge, std::size_t lane) const {
  const Bound& bound = edges_[edge].bound;
  return margins_(edge, lane) <= 0.0 && paths.weight[lane] != 0.0 &&
         2.0 * bound.distance(paths.state(bound.state, lane)) <= edges_[edge].opposite;
}

void RootEdges::evaluate_at_middle(const Step& step, const Paths& paths, const Matrix& drift) {
  middle_.reshape(dimension_, lanes_.size());
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t slot = 0; slot < lanes_.size(); ++slot) {
      middle_(i, slot) = paths.state(i, lanes_[slot]) + 0.5 * step.length * drift(i, lanes_[slot]);
    }
  }
  fold_into(domain_, middle_);
  for (const Edge& edge : edges_) {
    const double least = least_distance(edge.bound);
    for (double& x : middle_.row(edge.bound.state)) {
      if (edge.bound.distance(x) < least) x = edge.bound.position(least);
    }
  }
  coefficients_.evaluate(step.middle, middle_, values_);
}

double RootEdges::noise(std::size_t state, std::size_t column, std::size_t slot) const {
  return values_(dimension_ + state * columns_ + column, slot);
}

void RootEdges::draw(const Step& step, const Paths& paths, std::size_t edge, std::size_t slot,
                     Exits& exits) {
  const Bound& bound = edges_[edge].bound;
  const std::size_t i = bound.state;
  const std::size_t k = lanes_[slot];
  double variance = 0.0;
  double kick = 0.0;
  for (std::size_t j = 0; j < columns_; ++j) {
    variance += noise(i, j, slot) * noise(i, j, slot);
    kick += noise(i, j, slot) * increments_(j, slot);
  }
  if (!(variance > 0.0)) return;
  const double deviation = bound.inward * std::sqrt(variance * step.length);
  const double z = kick / deviation;

  // Ito's formula for q = s^r, at the middle of the step.
  const double r = 2.0 - bound.side.noise_power;
  const double s = bound.distance(middle_(i, slot));
  const double q = raise(s, r);
  const double spread = r * r * (q / s) * (variance / s);
  const double bending = 0.5 * spread * (r - 1.0) / r;
  const double inflow = bending + values_(dimension_ * (1 + columns_) + edge, slot);
  const double decay = (inflow - bending) / q - r * bound.inward * values_(i, slot) / s;
  const RootLaw law =
      root_law(raise(bound.distance(paths.state(i, k)), r), inflow, decay, spread, step.length);

  RandomStream random(paths.stream(k, Purpose::boundary, bound.index), step.number);
  const RootDraw drawn = draw_from(law, bound.absorbs() || law.shape < 0.0, z, random);
  if (bound.absorbs()) exits.note(k, bound, drawn.touch);
  end_(i, slot) = bound.position(raise(drawn.value, 1.0 / r));

  // With less noise than this the draw is normal, and rounding would swamp the implied number.
  if (law.deviation() > 1e-8 * law.mean()) {
    const double implied = (drawn.value - law.mean()) / law.deviation();
    for (std::size_t j = 0; j < columns_; ++j) {
      increments_(j, slot) += (implied - z) * deviation * noise(i, j, slot) / variance;
    }
  }
  Move* moves = &moves_[slot * dimension_];
  for (const std::size_t j : edges_[edge].coupled_states)
    moves[j] = std::max(moves[j], Move::coupled);
  moves[i] = Move::drawn;
}

/// Heun's step for the drift, with the noise of the step's middle.
void RootEdges::move_coupled_states(const Step& step, const Paths& paths, const Matrix& drift) {
  const auto for_each_coupled = [this](const auto& action) {
    for (std::size_t slot = 0; slot < lanes_.size(); ++slot) {
      for (std::size_t i = 0; i < dimension_; ++i) {
        if (moves_[slot * dimension_ + i] == Move::coupled) action(i, slot, lanes_[slot]);
      }
    }
  };
  for_each_coupled([&](std::size_t i, std::size_t slot, std::size_t k) {
    end_(i, slot) = paths.state(i, k) + step.length * drift(i, k);
    for (std::size_t j = 0; j < columns_; ++j)
      end_(i, slot) += noise(i, j, slot) * increments_(j, slot);
  });
  middle_ = end_;
  fold_into(domain_, middle_);
  drift_.evaluate(step.middle, middle_, drift_at_end_);
  for_each_coupled([&](std::size_t i, std::size_t slot, std::size_t k) {
    end_(i, slot) += 0.5 * step.length * (drift_at_end_(i, slot) - drift(i, k));
  });
}

}  // namespace fisherflow
