#include "fisherflow/sampling/stepper.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sampling/root_edges.hpp"
#include "sampling/scheme.hpp"
#include "sampling/wall.hpp"

namespace fisherflow {
namespace {

/// Standard errors of covariances need sums of fourth powers.
constexpr double largest_state = 1e70;

std::vector<Bound> root_edges(const Model& model) {
  std::vector<Bound> bounds = bounds_of(model);
  std::erase_if(bounds, [&](const Bound& bound) { return !is_root_edge(model, bound); });
  return bounds;
}

}  // namespace

struct Stepper::Parts {
  explicit Parts(const Model& model)
      : domain(model.domain),
        scheme(model),
        edges(model, root_edges(model)),
        killing({model.killing}),
        kills(!model.killing.is_zero()),
        loses_mass(kills || std::ranges::any_of(bounds_of(model), &Bound::absorbs)),
        unbounded(root_edges(model).empty()) {
    for (const Bound& bound : bounds_of(model)) {
      const bool noiseless = model.diffusion[bound.state][bound.state].is_zero();
      const bool reachable = bound.side.is_wall() || bound.absorbs() || noiseless;
      if (reachable && !is_root_edge(model, bound)) walls.emplace_back(model, bound);
    }
    unbounded = unbounded && walls.empty();
  }

  /// Kills by the trapezoid rule, up to the exit if there is one, and then absorbs.
  void remove_mass(const Step& step, Paths& paths) {
    if (kills) {
      kill(step, paths);
    } else {
      const double h = step.length;
      const double* fraction = exits.fraction.data();
      const double* weight = paths.weight.data();
      double* inside = paths.time_inside.data();
#pragma omp simd
      for (std::size_t k = 0; k < paths.size(); ++k) {
        const double part = fraction[k];
        inside[k] += weight[k] * h * (part < 1.0 ? part : 1.0);
      }
    }
    for (const std::size_t k : exits.lanes)
      paths.absorbed(exits.side[k], k) = std::exchange(paths.weight[k], 0.0);
    const double* weight = paths.weight.data();
    for (std::size_t i = 0; i < next.rows(); ++i) {
      const double* before = paths.state.row(i).data();
      double* after = next.row(i).data();
#pragma omp simd
      for (std::size_t k = 0; k < paths.size(); ++k) {
        const double last = before[k];
        after[k] = weight[k] == 0.0 ? last : after[k];
      }
    }
  }

  void kill(const Step& step, Paths& paths) {
    killing.evaluate(step.middle, paths.state, rate_before);
    killing.evaluate(step.middle, next, rate_after);
    for (std::size_t k = 0; k < paths.size(); ++k) {
      double& weight = paths.weight[k];
      if (weight == 0.0) continue;
      const double time = step.length * std::min(exits.fraction[k], 1.0);
      const double decay = 0.5 * time * (rate_before(0, k) + rate_after(0, k));
      const double lost = -std::expm1(-decay);
      paths.time_inside[k] += weight * time * (decay == 0.0 ? 1.0 : lost / decay);
      weight *= 1.0 - lost;
    }
  }

  std::vector<Range> domain;
  Scheme scheme;
  RootEdges edges;
  std::vector<Wall> walls;
  Program killing;
  bool kills;
  bool loses_mass;
  bool unbounded;

  Matrix next;
  Exits exits;
  Matrix rate_before;
  Matrix rate_after;
};

Stepper::Stepper(const Model& model) : parts_(std::make_unique<Parts>(model)) {}
Stepper::Stepper(Stepper&&) noexcept = default;
Stepper& Stepper::operator=(Stepper&&) noexcept = default;
Stepper::~Stepper() = default;

std::size_t Stepper::channels() const { return parts_->scheme.channels(); }

bool Stepper::allows_implicit() const { return parts_->unbounded; }

void Stepper::advance(const Step& step, const Matrix& increments, Paths& paths) {
  Parts& parts = *parts_;
  if (parts.loses_mass) {
    if (std::ranges::all_of(paths.weight, [](double weight) { return weight == 0.0; })) return;
    parts.exits.lanes.clear();
    parts.exits.fraction.assign(paths.size(), Exits::never);
    parts.exits.side.resize(paths.size());
  }
  parts.scheme.advance(step, paths.state, increments, parts.next);
  parts.edges.apply(step, paths, parts.scheme.drift(), increments, parts.next, parts.exits);
  for (Wall& wall : parts.walls) wall.apply(step, paths, parts.next, parts.exits);
  fold_into(parts.domain, parts.next);
  if (parts.loses_mass) parts.remove_mass(step, paths);
  std::swap(paths.state, parts.next);
}

std::optional<std::size_t> first_lost(const Paths& paths) {
  for (std::size_t k = 0; k < paths.size(); ++k) {
    bool sound = paths.weight[k] < largest_state;
    for (std::size_t i = 0; i < paths.state.rows(); ++i) {
      sound = sound && std::abs(paths.state(i, k)) < largest_state;
    }
    if (!sound) return k;
  }
  return std::nullopt;
}

}  // namespace fisherflow
