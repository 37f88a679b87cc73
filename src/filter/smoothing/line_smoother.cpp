#include "filter/smoothing/line_smoother.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "filter/even_cells.hpp"
#include "filter/grid/mesh_density.hpp"
#include "filter/grid/mesh_likelihood.hpp"
#include "filter/grid/settling.hpp"
#include "filter/moment/prediction/dynamics.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

/// The first mesh reaches so many standard deviations from every mean, with so many cells in the
/// smallest of them.
constexpr double first_reach = 8.0;
constexpr double first_cells = 3.3;

constexpr std::size_t most_nodes = 800;
constexpr int most_meshes = 6;

/// Between the moments on a mesh and on its twin, in standard deviations. The mesh's own error is
/// a quarter of that or less. At a bound it falls more slowly with the cells.
constexpr double open_distance = 3e-4;
constexpr double bounded_distance = 1e-3;

/// A likelihood that jumps is averaged over so many points of each cell. The error is then about
/// the distance.
constexpr std::size_t jump_samples = 32;
constexpr double jump_distance = 2e-3;

/// Smaller terms of a product are left out: on the mesh, and on its twin.
constexpr std::array least_terms{1e-14, 1e-12};

/// Nodes that the smoothed law gives less weight are of no concern.
constexpr double negligible_weight = 1e-12;

/// The likelihoods of the later data are kept for as many data as fill this many numbers.
constexpr std::size_t most_numbers = 4'000'000;

/// Where the earlier and the later data overlap less, the smoothed law lies in tails that the
/// products leave out.
constexpr double least_overlap = 1e-9;

/// A box is far too short if the longest gap takes this much of the initial law out of it.
constexpr double gross_leak = 0.5;

/// The first mesh stops where the drift has lowered the logarithm of a density by this much.
constexpr double confined_depth = 40.0;

/// The forward pass may differ from the grid filter by this many times the distance of the twins.
constexpr double forward_slack = 3.0;

enum class Fault { none, leak, bump, box, cells, tails };

/// In standard deviations of `own`.
double moment_distance(const Moments& own, double mean, double variance) {
  return std::abs(own.mean[0] - mean) / std::sqrt(own.covariance(0, 0)) +
         0.5 * std::abs(variance / own.covariance(0, 0) - 1.0);
}

/// How far the drift lets mass go from one state towards another. Under a steep drift, each cell
/// beyond that costs far more than the last.
double confined(const Model& model, double from, double to) {
  constexpr int steps = 200;
  const Program slope({2.0 * model.drift[0] / model.diffusion[0][0]});
  const double step = (to - from) / steps;
  double depth = 0.0;
  for (int k = 0; k < steps; ++k) {
    const double x = from + k * step;
    if (depth > confined_depth) return x;
    depth = std::max(depth - step * slope.at(model.start, std::array{x})[0], 0.0);
  }
  return to;
}

Extent first_extent(const Model& model, std::span<const double> means,
                    std::span<const double> variances) {
  const Coordinate coordinate(model.domain[0]);
  double lower = coordinate.of_state(model.initial.moments.mean[0]);
  double upper = lower;
  double narrowest = std::numeric_limits<double>::infinity();
  for (std::size_t k = 0; k < means.size(); ++k) {
    if (!(variances[k] > 0.0)) continue;
    const double centre = coordinate.of_state(means[k]);
    const double step = std::sqrt(variances[k]);
    const double below = centre - coordinate.of_state(means[k] - step);
    const double above = coordinate.of_state(means[k] + step) - centre;
    const double deviation =
        std::isfinite(below + above) ? 0.5 * (below + above) : std::min(below, above);
    lower = std::min(lower, centre - first_reach * deviation);
    upper = std::max(upper, centre + first_reach * deviation);
    narrowest = std::min(narrowest, deviation);
  }
  if (!(narrowest > 0.0 && std::isfinite(narrowest + upper - lower))) return {};
  if (std::isinf(model.domain[0].lower.at) && std::isinf(model.domain[0].upper.at)) {
    const Moments& start = model.initial.moments;
    const double reach = first_reach * std::sqrt(start.covariance(0, 0));
    const auto [least, most] = std::ranges::minmax(means);
    lower = std::max(lower, std::min(start.mean[0] - reach, confined(model, least, lower)));
    upper = std::min(upper, std::max(start.mean[0] + reach, confined(model, most, upper)));
  }
  return lay_extent(model.domain[0], lower, upper, narrowest / first_cells);
}

/// The passes on one mesh and its twin.
class LinePasses {
 public:
  LinePasses(const FilterProblem& problem, const Observations& data, std::shared_ptr<MeshPair> pair,
             double tolerance, std::size_t samples)
      : model_(problem.signal.model),
        allowed_(std::min(tolerance, samples > 1                    ? jump_distance
                                     : is_bounded(model_.domain[0]) ? bounded_distance
                                                                    : open_distance)),
        data_(data),
        pair_(std::move(pair)),
        meshes_{&pair_->fine, &pair_->twin},
        likelihood_(problem.observation, *pair_, samples) {
    for (std::size_t m = 0; m < 2; ++m)
      meshes_[m]->keep_transition(problem.interval, least_terms[m]);
  }

  Fault run(std::span<const double> means, std::span<const double> variances, Filter& filter,
            bool is_grid, const LineVisitor& visit) {
    const std::size_t count = data_.size();
    const std::size_t length = std::min(count, most_numbers / nodes());
    double longest = 0.0;
    for (std::size_t k = 0; k < count; ++k) longest = std::max(longest, gap_before(k));
    if (!pair_->fine.can_carry(longest)) return Fault::tails;
    if (Numbers probe = start_on(pair_->fine); pair_->fine.carry(probe, longest) > gross_leak)
      return Fault::leak;
    // That of the later data at the end of each block, from the last block to the first.
    std::vector<Both> marks{{Numbers(pair_->fine.size(), 1.0), Numbers(pair_->twin.size(), 1.0)}};
    for (std::size_t end = count; end > length;) {
      Both later = marks.back();
      for (const std::size_t first = (end - 1) / length * length; end > first;)
        go_back(--end, later);
      marks.push_back(std::move(later));
    }
    Both weights{start_on(pair_->fine), start_on(pair_->twin)};
    Matrix kept(length, nodes());
    filter.restart(0);
    for (std::size_t first = 0; first < count; first += length, marks.pop_back()) {
      const std::size_t end = std::min(first + length, count);
      for (std::size_t k = end; k-- > first;) {
        Both& later = marks.back();
        std::ranges::copy(later[1], std::ranges::copy(later[0], kept.row(k - first).begin()).out);
        if (k > first) go_back(k, later);
      }
      for (std::size_t k = first; k < end; ++k) {
        go_on(k, weights);
        if (!is_grid) {
          filter.predict(data_.times[k]);
          filter.correct(data_[k]);
        }
        if (data_.times[k] == model_.start && model_.initial.kind == InitialLaw::Kind::point) {
          visit(k, filter, filter);
          continue;
        }
        if (const Fault fault = combine(weights, kept.row(k - first)); fault != Fault::none)
          return fault;
        // The twins would both lack a small bump beyond their box.
        if (is_grid && moment_distance(MeshDensity(pair_->fine, weights[0]).moments(), means[k],
                                       variances[k]) > forward_slack * allowed_) {
          return Fault::bump;
        }
        const MeshDensity exact(pair_->fine, smoothed_[0]);
        visit(k, is_grid ? exact : combine(filter, kept.row(k - first), data_.times[k]), exact);
      }
    }
    return Fault::none;
  }

 private:
  using Both = std::array<Numbers, 2>;  ///< On the mesh, and on its twin.

  [[nodiscard]] std::size_t nodes() const { return pair_->fine.size() + pair_->twin.size(); }
  [[nodiscard]] double gap_before(std::size_t k) const {
    return data_.times[k] - (k > 0 ? data_.times[k - 1] : model_.start);
  }
  [[nodiscard]] std::span<const double> part(std::span<const double> both, std::size_t m) const {
    return both.subspan(m * pair_->fine.size());
  }

  [[nodiscard]] Numbers start_on(const Mesh& mesh) const {
    const InitialLaw& law = model_.initial;
    if (law.kind == InitialLaw::Kind::point) return mesh.initial_weights(law, true);
    Numbers weights = weights_of(law, mesh);
    normalise(weights);
    return weights;
  }

  void take_in(std::size_t k, Both& values) {
    if (data_[k].present() == 0) return;
    const Numbers& factors = likelihood_(data_[k]).values;
    for (std::size_t m = 0; m < 2; ++m) multiply_weights(values[m], part(factors, m));
  }

  /// From after datum k - 1 to after datum k.
  void go_on(std::size_t k, Both& weights) {
    for (std::size_t m = 0; m < 2; ++m) meshes_[m]->carry(weights[m], gap_before(k));
    if (data_[k].present() == 0) std::ranges::for_each(weights, normalise);
    take_in(k, weights);
  }

  /// The other way.
  void go_back(std::size_t k, Both& later) {
    if (data_[k].present() == 0) std::ranges::for_each(later, normalise);
    take_in(k, later);
    for (std::size_t m = 0; m < 2; ++m) meshes_[m]->carry_back(later[m], gap_before(k));
  }

  /// Sets `smoothed_`, and judges it.
  Fault combine(const Both& weights, std::span<const double> later) {
    smoothed_ = weights;
    multiply_weights(smoothed_[1], part(later, 1));
    if (!(multiply_weights(smoothed_[0], later) > least_overlap)) return Fault::tails;
    const Moments fine = MeshDensity(pair_->fine, smoothed_[0]).moments();
    const Moments twin = MeshDensity(pair_->twin, smoothed_[1]).moments();
    if (moment_distance(fine, twin.mean[0], twin.covariance(0, 0)) <= allowed_) return Fault::none;
    const Mesh& mesh = pair_->fine;
    const double edge = mesh.edge_weight(weights[0]) + mesh.edge_weight(smoothed_[0]);
    return edge > 1e-4 * allowed_ ? Fault::box : Fault::cells;
  }

  /// The filter's density times the likelihood of the later data.
  MeshDensity combine(const Filter& filter, std::span<const double> later, double t) {
    const Mesh& mesh = pair_->fine;
    const auto counts = [&](std::size_t n) { return smoothed_[0][n] > negligible_weight; };
    std::size_t first = 0;
    std::size_t end = mesh.size();
    while (!counts(first)) ++first;
    while (!counts(end - 1)) --end;
    points_.reshape(1, end - first);
    std::copy_n(&mesh.points().row(0)[first], end - first, points_.values().begin());
    Numbers logs = filter.log_density(points_);
    own_.assign(mesh.size(), 0.0);
    for (std::size_t n = first; n < end; ++n) own_[n] = mesh.volumes()[n] * std::max(later[n], 0.0);
    if (!std::isfinite(reweigh(logs, std::span(own_).subspan(first, end - first)))) {
      reject_later_data(t);
    }
    return {mesh, own_};
  }

  const Model& model_;
  double allowed_;
  const Observations& data_;
  std::shared_ptr<MeshPair> pair_;
  std::array<Mesh*, 2> meshes_;
  MeshLikelihood likelihood_;
  Both smoothed_;
  Matrix points_;
  Numbers own_;
};

}  // namespace

bool smooth_on_line(const FilterProblem& problem, const Observations& data,
                    std::span<const double> means, std::span<const double> variances,
                    double tolerance, Filter& filter, bool is_grid, const LineVisitor& visit) {
  const Model& model = problem.signal.model;
  if (!Settling::suits(model)) return false;
  MeshStore store(model);
  const auto succeeds = [&](std::size_t samples) {
    Extent extent = first_extent(model, means, variances);
    for (int tries = 0; tries < most_meshes && extent.points > 0 && extent.points <= most_nodes;
         ++tries) {
      const Fault fault = LinePasses(problem, data, store.find({extent}), tolerance, samples)
                              .run(means, variances, filter, is_grid, visit);
      if (fault == Fault::none || fault == Fault::tails) return fault == Fault::none;
      const double width = extent.upper - extent.lower;
      if (fault == Fault::leak || fault == Fault::bump) {
        const double more = fault == Fault::leak ? width : 0.4 * width;
        extent =
            lay_extent(model.domain[0], extent.lower - more, extent.upper + more, extent.cell());
        continue;
      }
      // Unresolved weights ring as far as the ends, so the cells shrink in either case.
      const double more = (fault == Fault::box ? 0.2 : 0.02) * width;
      extent = lay_extent(model.domain[0], extent.lower - more, extent.upper + more,
                          (fault == Fault::box ? 0.84 : 0.6) * extent.cell());
    }
    return false;
  };
  const ObservationModel& observation = problem.observation;
  const Expr formula = likelihood_formula(observation, observation.all_channels()).varying;
  try {
    return succeeds(1) || (moment::has_jump(formula) && succeeds(jump_samples));
  } catch (const InputError&) {
    return false;  // A mesh reaches to where the coefficients have no value.
  }
}

}  // namespace fisherflow
