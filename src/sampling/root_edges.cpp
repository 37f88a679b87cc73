#include "sampling/root_edges.hpp"

#include <algorithm>
#include <cmath>

#include "sampling/arrays.hpp"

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

/// The inflow, the decay and the spread of q = s^r, by Ito's formula.
Program root_coefficients(const Model& model, const Bound& bound) {
  const std::size_t i = bound.state;
  const double r = 2.0 - bound.side.noise_power;
  const Expr s = call(Function::abs, {Expr::variable(i) - bound.side.at});
  const Expr spread = r * r * power(s, r - 2.0) * model.diffusion[i][i];
  const Expr inflow = inflow_on(model, bound);
  return Program({inflow + 0.5 * (r - 1.0) / r * spread,
                  inflow / power(s, r) - r * bound.inward * model.drift[i] / s, spread});
}

/// What becomes of one state of a close path: it keeps the ordinary step, moves again with the
/// implied increments, or is drawn. They are doubles so that SIMD loops can test them.
constexpr double kept = 0.0;
constexpr double coupled = 1.0;
constexpr double drawn = 2.0;

double raise(double x, double power) {
  if (power == 1.0) return x;
  if (power == 2.0) return x * x;
  return power == 0.5 ? std::sqrt(x) : std::pow(x, power);
}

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
  for (const Bound& bound : bounds) {
    const std::size_t i = bound.state;
    Edge edge{
        bound, domain_[i].upper.at - domain_[i].lower.at, {}, root_coefficients(model, bound)};
    const auto depends = [i](const Expr& formula) { return formula.depends_on(i); };
    for (std::size_t j = 0; j < dimension_; ++j) {
      if (j != i && (depends(model.drift[j]) || std::ranges::any_of(model.noise[j], depends) ||
                     !model.diffusion[i][j].is_zero())) {
        edge.coupled_states.push_back(j);
      }
    }
    for (const Edge& other : edges_)
      are_uncorrelated_ &=
          other.bound.state == i || model.diffusion[i][other.bound.state].is_zero();
    edges_.push_back(edge);
    variances.push_back(model.diffusion[i][i]);
  }
  variances_ = Program(variances);
  std::vector<Expr> entries;
  for (const auto& row : model.noise) entries.insert(entries.end(), row.begin(), row.end());
  noise_ = Program(entries);
}

void RootEdges::apply(const Step& step, const Paths& paths, const Matrix& drift,
                      const Matrix& increments, Matrix& next, Exits& exits) {
  if (edges_.empty()) return;
  select_close_paths(step, paths, drift);
  if (lanes_.empty()) return;
  gather(paths.state, lanes_, start_);
  gather(next, lanes_, end_);
  gather(drift, lanes_, drift_at_start_);
  gather(increments, lanes_, increments_);
  unused_ = increments_;
  moves_.reshape(dimension_, lanes_.size());
  std::ranges::fill(moves_.values(), kept);
  evaluate_at_middle(step);
  for (std::size_t edge = 0; edge < edges_.size(); ++edge) draw(step, paths, edge, exits);
  if (dimension_ > 1) move_coupled_states(step);
  scatter(end_, lanes_, next);
}

void RootEdges::select_close_paths(const Step& step, const Paths& paths, const Matrix& drift) {
  variances_.evaluate(step.middle, paths.state, margins_);
  least_margins_.assign(paths.size(), 1.0);
  double* least_margin = least_margins_.data();
  const double* weight = paths.weight.data();
  for (std::size_t e = 0; e < edges_.size(); ++e) {
    const Bound bound = edges_[e].bound;
    const double h = step.length;
    const double halfway = edges_[e].opposite / 2.0;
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
      const double room = least * std::abs(least) - reach * margin[k];
      const double own = now <= halfway ? room : 1.0;
      margin[k] = weight[k] == 0.0 ? 1.0 : own;
      least_margin[k] = margin[k] < least_margin[k] ? margin[k] : least_margin[k];
    }
  }
  find_nonpositive(least_margins_, lanes_);
}

void RootEdges::evaluate_at_middle(const Step& step) {
  middle_ = start_;
  add_scaled(middle_.values(), 0.5 * step.length, drift_at_start_.values());
  fold_into(domain_, middle_);
  keep_off_edges();
  noise_.evaluate(step.middle, middle_, noise_at_middle_);
}

void RootEdges::keep_off_edges() {
  for (const Edge& edge : edges_) {
    const Bound bound = edge.bound;
    const double least = least_distance(bound);
    for (double& x : middle_.row(bound.state))
      x = bound.distance(x) < least ? bound.position(least) : x;
  }
}

std::span<const double> RootEdges::noise(std::size_t state, std::size_t column) const {
  return noise_at_middle_.row(state * columns_ + column);
}

// With b the noise of the edge's state, its own normal number is z = b . dW / (|b| sqrt(h)), signed
// to point inward. If the draw implies z' in its place, dW moves along b to give that.
void RootEdges::draw(const Step& step, const Paths& paths, std::size_t edge, Exits& exits) {
  const Bound bound = edges_[edge].bound;
  const std::size_t i = bound.state;
  const std::size_t count = lanes_.size();
  const double h = step.length;
  work_.reshape(4, count);
  std::ranges::fill(work_.values(), 0.0);
  const std::span<double> variance = work_.row(0);
  const std::span<double> z = work_.row(1);
  const std::span<double> margin = work_.row(2);
  const std::span<double> change = work_.row(3);
  for (std::size_t j = 0; j < columns_; ++j) {
    add_product(variance, noise(i, j), noise(i, j));
    add_product(z, noise(i, j), increments_.row(j));
  }
  gather(margins_.row(edge), lanes_, margin);
#pragma omp simd
  for (std::size_t slot = 0; slot < count; ++slot) {
    z[slot] *= bound.inward / std::sqrt(variance[slot] * h);
    margin[slot] = variance[slot] > 0.0 ? margin[slot] : 1.0;
  }
  find_nonpositive(margin, slots_);
  if (slots_.empty()) return;

  const double r = 2.0 - bound.side.noise_power;
  edges_[edge].coefficients.evaluate(step.middle, middle_, values_);
  processes_.resize(slots_.size());
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    const std::size_t slot = slots_[k];
    processes_.offsets[k] = paths.offset(lanes_[slot]);
    processes_.inflow[k] = values_(0, slot);
    processes_.decay[k] = values_(1, slot);
    processes_.spread[k] = values_(2, slot);
    processes_.value[k] = raise(bound.distance(start_(i, slot)), r);
    processes_.normal[k] = z[slot];
  }
  processes_.advance(h, bound.absorbs(), paths.stream(0, Purpose::boundary, bound.index),
                     step.number);
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    const std::size_t slot = slots_[k];
    if (bound.absorbs()) exits.note(lanes_[slot], bound, processes_.touch[k]);
    end_(i, slot) = bound.position(raise(processes_.value[k], 1.0 / r));
    moves_(i, slot) = drawn;
    change[slot] = processes_.normal[k] - z[slot];
  }
  if (edges_[edge].coupled_states.empty()) return;

#pragma omp simd
  for (std::size_t slot = 0; slot < count; ++slot) {
    const double unit = bound.inward * std::sqrt(h / variance[slot]);
    const double along = change[slot] * unit;
    const double used = z[slot] * unit;
    change[slot] = margin[slot] <= 0.0 ? along : 0.0;
    z[slot] = margin[slot] <= 0.0 ? -used : 0.0;
  }
  for (std::size_t j = 0; j < columns_; ++j) {
    add_product(increments_.row(j), change, noise(i, j));
    add_product(unused_.row(j), z, noise(i, j));
  }
  for (const std::size_t j : edges_[edge].coupled_states) {
    for (const std::size_t slot : slots_) moves_(j, slot) = std::max(moves_(j, slot), coupled);
  }
}

/// Heun's step for the drift, with the noise of the step's middle. The increments that no draw
/// depends on take their noise halfway to where the draws have ended, as a price's does from its
/// variance.
void RootEdges::move_coupled_states(const Step& step) {
  const auto take_for_coupled = [this](const Matrix& moved) {
    const double* from = moved.values().data();
    const double* move = moves_.values().data();
    const std::span<double> to = end_.values();
#pragma omp simd
    for (std::size_t k = 0; k < to.size(); ++k) {
      const double other = from[k];
      to[k] = move[k] == coupled ? other : to[k];
    }
  };
  if (are_uncorrelated_) {
    const double* start = start_.values().data();
    const double* end = end_.values().data();
    const double* move = moves_.values().data();
    const std::span<double> middle = middle_.values();
#pragma omp simd
    for (std::size_t k = 0; k < middle.size(); ++k) {
      const double halfway = 0.5 * (start[k] + end[k]);
      middle[k] = move[k] == drawn ? halfway : middle[k];
    }
    keep_off_edges();
  }
  noise_.evaluate(step.middle, middle_, noise_on_the_way_);
  add_scaled(increments_.values(), -1.0, unused_.values());
  add_scaled(start_.values(), step.length, drift_at_start_.values());
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t j = 0; j < columns_; ++j) {
      add_product(start_.row(i), noise(i, j), increments_.row(j));
      add_product(start_.row(i), noise_on_the_way_.row(i * columns_ + j), unused_.row(j));
    }
  }
  take_for_coupled(start_);
  middle_ = end_;
  fold_into(domain_, middle_);
  drift_.evaluate(step.middle, middle_, drift_at_end_);
  add_scaled(drift_at_end_.values(), -1.0, drift_at_start_.values());
  add_scaled(start_.values(), 0.5 * step.length, drift_at_end_.values());
  take_for_coupled(start_);
}

}  // namespace fisherflow
