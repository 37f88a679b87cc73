#include "filter/bounded/filter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "filter/bounded/member.hpp"
#include "filter/grid/mesh_density.hpp"
#include "filter/grid/settling.hpp"
#include "filter/moment/limits.hpp"
#include "filter/moment/member/monomials.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/filter/moment_filter.hpp"

namespace fisherflow {
namespace {

/// The L1 error that a mesh aims at: well below that of the family.
double mesh_tolerance(std::size_t degree) { return degree <= 8 ? 1e-4 : 1e-5; }

/// A mesh that is left rougher than this does not resolve the posterior.
constexpr double most_roughness = 1e-2;

/// The masses of a mesh's nodes move by the Fokker-Planck equation, and are then replaced by those
/// of the member that has their means. As in the other predictors, a datum is not projected.
class BoundedFilter final : public FilterOnMeshes {
 public:
  BoundedFilter(const FilterProblem& problem, std::size_t degree)
      : FilterOnMeshes(problem, Twins::none),
        targets_(mesh_tolerance(degree), 0),
        settling_(problem, steps_, mesh_tolerance(degree)),
        family_(problem.signal.model, degree),
        first_(steps_.start(targets_)) {
    BoundedFilter::restart(0);
  }

  void restart(std::uint64_t /*path*/) override {
    state_ = first_;
    settling_.tally = {};
    prior_extents_.clear();
    prior_.clear();
    reported_ = 0.0;
    flags_ = 0;
  }

  void predict(double t) override {
    if (t <= state_.time) return;
    if (!settling_.predict(state_, t)) steps_.predict(state_, t, targets_);
    if (!family_.project(steps_.meshes(state_)->fine, state_.fine, targets_.negligible)) {
      flags_ |= bit(FilterFlag::unfitted);
    }
    state_.found.clear();
    state_.leaked = 0.0;
    prior_extents_ = state_.extents;
    prior_ = state_.fine;
  }

  Correction correct(const Datum& datum) override {
    if (!settling_.correct(state_, datum) && datum.present() != 0) {
      steps_.correct(state_, datum, targets_);
      if (!is_point() && state_.found[0].roughness > most_roughness)
        flags_ |= bit(FilterFlag::unresolved);
      settling_.settle(state_);
    }
    if (!prior_.empty() && datum.present() != 0 && surprise() > moment::allowed_surprise(1)) {
      flags_ |= bit(FilterFlag::tail);
    }
    return {state_.log_likelihood - std::exchange(reported_, state_.log_likelihood),
            std::exchange(flags_, 0)};
  }

  [[nodiscard]] double residual() const override {
    if (prior_.empty()) return Filter::residual();
    // The coefficients are those of the prediction that has just ended.
    const double t = std::max(steps_.model().start, state_.time - 1e-13 * std::abs(state_.time));
    return family_.residual(steps_.meshes(prior_extents_)->fine, prior_, t);
  }

  [[nodiscard]] std::string save() const override {
    return pack_bytes(state_, settling_.tally, prior_extents_, prior_, reported_, flags_);
  }
  void load(std::string_view bytes) override {
    unpack_bytes(bytes, state_, settling_.tally, prior_extents_, prior_, reported_, flags_);
  }

 private:
  /// How far the prior's logarithm lies below its own mean, on the posterior's average.
  [[nodiscard]] double surprise() const {
    const std::shared_ptr<MeshPair> before = steps_.meshes(prior_extents_);
    const Mesh& mesh = before->fine;
    const double least = std::log(targets_.negligible / *std::ranges::max_element(mesh.volumes()));
    std::vector<double> logs(prior_.size());
    for (std::size_t k = 0; k < logs.size(); ++k) {
      logs[k] = prior_[k] > 0.0 ? std::log(prior_[k] / mesh.volumes()[k]) : least;
    }
    const double typical = inner_product(logs, prior_);
    if (state_.extents != prior_extents_) {
      logs = MeshDensity(mesh, prior_).log_density(steps_.meshes(state_)->fine.points());
      for (double& log : logs) log = std::max(log, least);
    }
    return typical - inner_product(logs, state_.fine);
  }

  MeshTargets targets_;
  Settling settling_;
  mutable BoundedFamily family_;
  GridState first_;

  // The member that the last prediction ended on; empty before the first.
  Extents prior_extents_;
  std::vector<double> prior_;

  double reported_ = 0.0;  ///< The log-likelihood that the corrections so far add up to.
  FilterFlags flags_ = 0;  ///< Raised since the last datum.
};

}  // namespace

bool matches_on_mesh(const FilterProblem& problem, const FilterMethod& method) {
  const Model& model = problem.signal.model;
  const FamilyOptions& family = method.family;
  if (method.kind != FilterKind::projection || method.predictor == PredictorKind::cvode ||
      model.dimension() != 1 || family.kind != FamilyKind::tamed || !family.theta.empty() ||
      !family.eta.empty() || family.degree < 2 || family.degree % 2 != 0 ||
      family.degree > moment::highest_degree[0] || !model.killing.is_zero()) {
    return false;
  }
  // At any other edge the logarithm of the density is not smooth in the state.
  const auto is_plain = [](const Side& side) {
    return side.boundary == Boundary::open || side.noise_power == 0.0 || side.noise_power == 1.0;
  };
  const auto& [lower, upper] = model.domain[0];
  return is_plain(lower) && is_plain(upper) &&
         (lower.boundary != Boundary::open || upper.boundary != Boundary::open) &&
         moment_filter_obstacle(problem, method).has_value();
}

std::unique_ptr<Filter> make_bounded_filter(const FilterProblem& problem, std::size_t degree) {
  return std::make_unique<BoundedFilter>(problem, degree);
}

}  // namespace fisherflow
