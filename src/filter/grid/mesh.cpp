#include "filter/grid/mesh.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filter/weights.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

/// The twin stops this many cells, about a standard deviation, short of each far end.
constexpr double twin_inset = 4.0;

/// Beyond this ratio of drift to diffusion within a cell, the shortest waves need damping.
constexpr double undamped_peclet = 4.0;

/// A sink has no weight in integrals, and its mass starts from zero.
constexpr double least_quadrature = 1e-3;

End end_of(const Range& range, const Extent& extent, int side) {
  if (range.is_periodic()) return End::periodic;
  if (is_far(range, extent, side)) return End::far;
  const bool absorbs = side_of(range, side).boundary == Boundary::absorbing;
  if (Coordinate(range).mirror_power(side) == 0.0) return absorbs ? End::absorbing_wall : End::wall;
  return absorbs ? End::absorbing_mirror : End::mirror;
}

/// A periodic axis has its first node on its lower end. Half a cell further on, the nodes are those
/// of the midpoint rule, which gives the moments of the state itself to second order.
double shift_of(const Range& range, const Extent& extent) {
  return range.is_periodic() ? 0.5 * extent.cell() : 0.0;
}

/// Applies `taps` along the middle index of an array of the shape outer x axis.size() x inner.
void apply_along(const Axis& axis, const Taps& taps, std::size_t inner, std::span<const double> in,
                 std::vector<double>& out) {
  const int n = axis.size();
  const std::size_t outer = in.size() / (inner * n);
  out.assign(outer * taps.size() * inner, 0.0);
  double* to = out.data();
  for (std::size_t block = 0; block < outer; ++block) {
    const double* const line = in.data() + block * n * inner;
    for (const NodeWeights& row : taps) {
      if (inner == 1 && row.first >= 0 && row.first + NodeWeights::most <= n) {
        *to++ =
            std::transform_reduce(row.weights.begin(), row.weights.end(), line + row.first, 0.0);
        continue;
      }
      for (int k = 0; k < row.count; ++k) {
        const double* const from = line + axis.node_at(row.first + k) * inner;
        const double weight = row.weights[k];
#pragma omp simd
        for (std::size_t j = 0; j < inner; ++j) to[j] += weight * from[j];
      }
      to += inner;
    }
  }
}

std::size_t closure_of(const Axis& axis, int side) {
  constexpr int most = 12;
  const int least = is_mirror(axis.end(side)) ? 8 : 0;
  for (int count = std::min(most, axis.size() / 2); count > least; --count) {
    const int node = side == 0 ? count - 1 : axis.size() - count;
    if (axis.norm(node) != 1.0 || axis.quadrature(node) != 1.0) return count;
  }
  return least;
}

Extents twin_extents(const Model& model, Extents extents) {
  for (std::size_t i = 0; i < extents.size(); ++i) {
    Extent& extent = extents[i];
    const auto inset = [&](int side) {
      return is_far(model.domain[i], extent, side) ? twin_inset : 0.0;
    };
    extent = extent.part(inset(0), extent.points - inset(1), 0.75);
  }
  return extents;
}

}  // namespace

Mesh::Mesh(const Model& model, const Extents& extents) : model_(model), extents_(extents) {
  const GridPlan axes = plan();
  solver_ = std::make_unique<GridSolver>(Communicator::self(), model, axes, TimeBudget{});
  may_use_matrices_ = axes.size() == 1 && axes[0].damped && !model.depends_on_time();
  const Layout& layout = solver_->layout();
  points_ = layout.points(layout.whole());
  layout.whole().for_each([&](const Index& node) {
    quadrature_.push_back(1.0);
    volumes_.push_back(1.0);
    for (std::size_t i = 0; i < extents.size(); ++i) {
      quadrature_.back() *= axis(i).quadrature(node[layout.slot(i)]);
      volumes_.back() *= axis(i).weight(node[layout.slot(i)]);
    }
  });
  constexpr double error_per_difference = 1.0 / 300.0;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    coordinates_.emplace_back(model.domain[i]);
    closures_.push_back({closure_of(axis(i), 0), closure_of(axis(i), 1)});
    Taps& taps = differences_.emplace_back();
    for (int k = 0; k < axis(i).size(); ++k) {
      taps.push_back(on_weights(i, axis(i).roughness_weights(k), error_per_difference));
    }
  }
}

GridPlan Mesh::plan() const {
  const std::size_t d = extents_.size();
  GridPlan plan;
  for (std::size_t i = 0; i < d; ++i) {
    const Range& range = model_.domain[i];
    const Extent& extent = extents_[i];
    std::vector<double> knots = extent.knots();
    for (double& knot : knots) knot += shift_of(range, extent);
    plan.push_back({std::move(knots),
                    {end_of(range, extent, 0), end_of(range, extent, 1)},
                    extent.points,
                    model_.depends_on_time()});
  }
  // The Peclet number at the corners, edges and centre of the box.
  const Program coefficients(entries_of({{model_.drift}, model_.diffusion}));
  for (std::size_t place = 0; place < static_cast<std::size_t>(std::pow(3, d)); ++place) {
    std::vector<double> x;
    std::vector<double> cells;
    for (std::size_t i = 0, rest = place; i < d; ++i, rest /= 3) {
      const Extent& extent = extents_[i];
      const double node = extent.points * (0.05 + 0.45 * static_cast<double>(rest % 3));
      const Jet jet = Coordinate(model_.domain[i]).state(extent.at(node));
      x.push_back(jet[0]);
      cells.push_back(jet[1] * (extent.at(node + 0.5) - extent.at(node - 0.5)));
    }
    const std::vector<double> values = coefficients.at(model_.start, x);
    for (std::size_t i = 0; i < d; ++i) {
      plan[i].damped |=
          2.0 * std::abs(values[i]) * cells[i] > undamped_peclet * values[d + i * d + i];
    }
  }
  return plan;
}

std::size_t Mesh::bytes() const {
  const std::size_t per_node = extents_.size() == 1 ? 1000 : 170;
  return per_node * size() + (propagator_ ? propagator_->bytes() : 0) +
         (transition_ ? transition_->bytes() : 0);
}

std::size_t Mesh::stride(std::size_t state) const {
  std::size_t stride = 1;
  for (std::size_t i = state + 1; i < extents_.size(); ++i) stride *= extents_[i].points;
  return stride;
}

double Mesh::spacing(std::size_t state) const {
  return (extents_[state].upper - extents_[state].lower) /
         (axis(state).end_position(1) - axis(state).end_position(0));
}

std::vector<double> Mesh::initial_weights(const InitialLaw& law, bool weakly) const {
  std::vector<double> weights(size());
  if (weakly) {
    Model started = model_;
    started.initial = law;
    const GridSolver start(Communicator::self(), started, plan(), TimeBudget{});
    start.layout().pack(start.masses(), weights);
    std::ranges::transform(weights, quadrature_, weights.begin(), std::multiplies());
    return weights;
  }
  Matrix density;
  Program({law.density}).evaluate(model_.start, points_, density);
  for (std::size_t k = 0; k < size(); ++k) {
    weights[k] = std::isfinite(density(0, k)) ? density(0, k) * volumes_[k] : 0.0;
  }
  return weights;
}

template <class Move>
double Mesh::move_masses(std::vector<double>& weights, const Move& move) {
  const bool absorbs = model_.absorbs();
  if (absorbs) {
    for (std::size_t k = 0; k < size(); ++k)
      weights[k] /= std::max(quadrature_[k], least_quadrature);
  }
  const double before = sum_of(weights);
  move();
  for (const auto& [node, t] : solver_->generator()->invalid_nodes()) {
    const std::size_t k = solver_->layout().whole().place(node);
    if (!(std::abs(weights[k]) > 1e-6)) continue;
    std::vector<double> point;
    for (std::size_t i = 0; i < points_.rows(); ++i) point.push_back(points_(i, k));
    model_.reject_coefficients_at(t, point);
  }
  const double lost = before - sum_of(weights);
  if (absorbs) {
    std::ranges::transform(weights, quadrature_, weights.begin(), std::multiplies());
  }
  return model_.killing.is_zero() ? lost : 0.0;
}

double Mesh::advance(std::vector<double>& weights, double from, double to, double error,
                     int steps) {
  return move_masses(weights, [&] {
    if (may_use_matrices_ && Propagator::suits(*solver_, to - from)) {
      if (!propagator_) propagator_.emplace(*solver_, 1.0, Propagator::least_entry);
      return propagator_->apply(weights, to - from, BandMatrix::Form::plain);
    }
    const Layout& layout = solver_->layout();
    layout.unpack(weights, solver_->masses());
    solver_->restart(from, {error, (to - from) / steps});
    for (int step = 1; step <= steps; ++step) {
      solver_->advance_to(std::lerp(from, to, static_cast<double>(step) / steps));
    }
    layout.pack(solver_->masses(), weights);
  });
}

void Mesh::keep_transition(double interval, double least) {
  if (!transition_) transition_.emplace(*solver_, interval, least);
}

double Mesh::carry(std::vector<double>& weights, double duration) {
  return move_masses(
      weights, [&] { transition_.value().apply(weights, duration, BandMatrix::Form::plain); });
}

void Mesh::carry_back(std::vector<double>& values, double duration) {
  const bool absorbs = model_.absorbs();
  if (absorbs) std::ranges::transform(values, quadrature_, values.begin(), std::multiplies());
  transition_.value().apply(values, duration, BandMatrix::Form::transposed);
  for (std::size_t k = 0; absorbs && k < size(); ++k)
    values[k] /= std::max(quadrature_[k], least_quadrature);
}

double Mesh::edge_weight(std::span<const double> weights) const {
  double sum = 0.0;
  for (std::size_t k = 0; k < edge_nodes; ++k) {
    if (axis(0).end(0) == End::far) sum += std::abs(weights[k]);
    if (axis(0).end(1) == End::far) sum += std::abs(weights[weights.size() - 1 - k]);
  }
  return sum;
}

BandMatrix Mesh::as_band(const Taps& taps, double least) const {
  Matrix dense(taps.size(), size());
  for (std::size_t i = 0; i < taps.size(); ++i) {
    for (int k = 0; k < taps[i].count; ++k) {
      dense(i, axis(0).node_at(taps[i].first + k)) += taps[i].weights[k];
    }
  }
  return BandMatrix(dense, least);
}

void Mesh::to_states(std::size_t state, std::span<double> places) const {
  const Extent& extent = extents_[state];
  const double cell = spacing(state);
  const double origin = extent.lower + shift_of(model_.domain[state], extent) -
                        (axis(state).end_position(0) + 0.5) * cell;
  const Coordinate& coordinate = coordinates_[state];
  const bool is_mapped = coordinate.is_logarithmic() || coordinate.mirror_power(0) != 0.0 ||
                         coordinate.mirror_power(1) != 0.0;
  for (double& place : places) {
    place = extent.is_graded() ? axis(state).coordinate_at(place - 0.5) : origin + place * cell;
    if (is_mapped) place = coordinate.state(place)[0];
  }
}

void Mesh::marginal(std::span<const double> values, std::size_t state, bool magnitudes,
                    std::vector<double>& sums) const {
  const std::size_t n = extents_[state].points;
  const std::size_t inner = stride(state);
  const double sign = magnitudes ? -1.0 : 1.0;
  sums.assign(n, 0.0);
  for (const double* block = values.data(); block != values.data() + size(); block += n * inner) {
    if (inner == 1) {
#pragma omp simd
      for (std::size_t k = 0; k < n; ++k) sums[k] += std::max(block[k], sign * block[k]);
      continue;
    }
    for (std::size_t k = 0; k < n; ++k) {
      double sum = 0.0;
#pragma omp simd reduction(+ : sum)
      for (std::size_t j = k * inner; j < (k + 1) * inner; ++j) {
        sum += std::max(block[j], sign * block[j]);
      }
      sums[k] += sum;
    }
  }
}

double Mesh::roughness(std::span<const double> weights, std::size_t state) const {
  thread_local std::vector<double> differences;
  apply_along(axis(state), differences_[state], stride(state), weights, differences);
  return sum_of_sizes(differences);
}

NodeWeights Mesh::on_weights(std::size_t state, NodeWeights on_masses, double factor) const {
  for (int k = 0; k < on_masses.count; ++k) {
    const double quadrature = axis(state).quadrature(axis(state).node_at(on_masses.first + k));
    on_masses.weights[k] *= quadrature > 0.0 ? factor / quadrature : 0.0;
  }
  return on_masses;
}

NodeWeights Mesh::density_in_coordinate(std::size_t state, double y, double factor) const {
  const Extent& extent = extents_[state];
  const double slack = 1e-6 * extent.cell();
  if (!(y >= extent.lower - slack && y <= extent.upper + slack)) return {};
  if (extent.is_graded()) {
    const double position = axis(state).position_of(y);
    return on_weights(state, axis(state).density_weights(position),
                      factor / axis(state).cell_at(position));
  }
  const double origin = extent.lower + shift_of(model_.domain[state], extent);
  const double position = axis(state).end_position(0) + (y - origin) / spacing(state);
  return on_weights(state, axis(state).density_weights(position), factor / spacing(state));
}

NodeWeights Mesh::density_at(std::size_t state, double x) const {
  const Range& range = model_.domain[state];
  if (!(x >= range.lower.at && x <= range.upper.at)) return {};
  const Coordinate& coordinate = coordinates_[state];
  const double y = coordinate.of_state(x);
  const double slope = coordinate.state(y)[1];
  return slope > 0.0 ? density_in_coordinate(state, y, 1.0 / slope) : NodeWeights{};
}

std::vector<Taps> Mesh::interpolation_to(const Mesh& other) const {
  std::vector<Taps> maps(extents_.size());
  for (std::size_t i = 0; i < maps.size(); ++i) {
    if (other.extents_[i] == extents_[i]) continue;
    const Axis& target = other.axis(i);
    for (int k = 0; k < target.size(); ++k) {
      maps[i].push_back(density_in_coordinate(
          i, target.coordinate_at(k), target.cell_at(k) * target.norm(k) * target.quadrature(k)));
    }
  }
  return maps;
}

std::vector<double> Mesh::apply(const std::vector<Taps>& maps, std::vector<double> weights) const {
  std::vector<double> next;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    if (maps[i].empty()) continue;
    apply_along(axis(i), maps[i], stride(i), weights, next);
    std::swap(weights, next);
  }
  return weights;
}

MeshPair::MeshPair(const Model& model, const Extents& extents)
    : fine(model, extents),
      twin(model, twin_extents(model, extents)),
      to_twin(fine.interpolation_to(twin)) {}

MeshStore::MeshStore(Model model) : model_(std::move(model)) {
  model_.initial = point_law(model_.initial.moments.mean);
}

const std::shared_ptr<MeshPair>& MeshStore::find(const Extents& extents) {
  constexpr std::size_t most_bytes = 100'000'000;
  if (latest_ && latest_->fine.extents() == extents) return latest_;
  if (const auto found = pairs_.find(extents); found != pairs_.end())
    return latest_ = found->second;
  std::size_t bytes = 0;
  for (const auto& [key, pair] : pairs_) bytes += pair->fine.bytes() + pair->twin.bytes();
  if (bytes > most_bytes) pairs_.clear();
  return latest_ = pairs_[extents] = std::make_shared<MeshPair>(model_, extents);
}

}  // namespace fisherflow
