// The posterior is the predicted member times the likelihood, on nodes that resolve that product.
// It is projected only when the next prediction starts. So the correction loses nothing, and is
// exact in the family too if the statistics span the log-likelihood.
#include "filter/flow/filter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "family/formula_density.hpp"
#include "filter/flow/blunting.hpp"
#include "filter/flow/cubature.hpp"
#include "filter/flow/tempering.hpp"
#include "filter/pace.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();

class FlowFilter final : public Filter {
 public:
  FlowFilter(const FilterProblem& problem, FamilyOptions family)
      : signal_{problem.signal.model, problem.signal.times},
        observation_(problem.observation),
        family_(std::move(family)),
        is_exact_(family_.kind == FamilyKind::tamed && stays_gaussian(problem)),
        likelihood_(observation_),
        flow_(make_flow(signal_, family_)),
        fresh_(flow_->remedies()),
        initial_log_({expanded_log(model().initial.density)}) {
    FlowFilter::restart(0);
  }

  void restart(std::uint64_t /*path*/) override {
    is_sharp_ = false;
    stand_at({model().start}, model().start);
  }

  void predict(double t) override {
    if (t <= time_) return;
    const double survival = unreported_survival_;
    const FilterFlags flags = unreported_flags_;
    const bool is_initial = time_ == model().start && data_.empty();
    is_sharp_ = family_.kind == FamilyKind::tamed && !data_.empty() && !is_point() &&
                is_sharp(posterior_.law, log_density(posterior_.law.nodes));
    stand_at({time_, is_initial || is_point() ? Rule{} : posterior_.law}, t);
    unreported_survival_ += survival;
    unreported_flags_ |= flags;
  }

  Correction correct(const Datum& datum) override {
    Correction result{std::exchange(unreported_survival_, 0.0),
                      std::exchange(unreported_flags_, 0)};
    if (datum.present() == 0) return result;
    const double before = log_evidence_;
    data_.push_back({{datum.values.begin(), datum.values.end()}, datum.interval});
    weigh();
    if (prior_ && time_ > model().start && is_in_tail() && !take_tempered()) {
      result.flags |= bit(FilterFlag::tail);
    }
    if (posterior_.law.weights.empty()) {
      throw NumericalError(
          fmt::format("the datum at t = {:.6g} is impossible wherever the prior has mass", time_));
    }
    if (!posterior_.is_resolved) result.flags |= bit(FilterFlag::unresolved);
    result.log_evidence += log_evidence_ - before;
    return result;
  }

  // All else follows from these, by the same calls.
  [[nodiscard]] std::string save() const override {
    return pack_bytes(anchor_.time, anchor_.law.nodes, anchor_.law.weights, is_sharp_, time_, data_,
                      unreported_survival_, unreported_flags_);
  }

  void load(std::string_view bytes) override {
    Anchor anchor;
    double t = 0.0;
    std::vector<Reading> data;
    Correction unreported;
    unpack_bytes(bytes, anchor.time, anchor.law.nodes, anchor.law.weights, is_sharp_, t, data,
                 unreported.log_evidence, unreported.flags);
    stand_at(std::move(anchor), t);
    for (const auto& [values, interval] : data) correct({t, values, interval});
    unreported_survival_ = unreported.log_evidence;
    unreported_flags_ = unreported.flags;
  }

  void fill_cloud(Cloud& cloud) const override {
    cloud.points = posterior_.law.nodes;
    cloud.weights = posterior_.law.weights;
    cloud.log_density = log_density(cloud.points);
  }

  [[nodiscard]] Moments moments() const override {
    return prior_ && data_.empty() ? prior_->moments() : moments_of(posterior_.law);
  }

  [[nodiscard]] Numbers log_density(const Matrix& points) const override {
    if (is_point()) return {};
    Numbers logs = log_product(points);
    for (std::size_t n = 0; n < logs.size(); ++n) {
      logs[n] -= posterior_.log_integral;
      for (std::size_t i = 0; i < points.rows(); ++i) {
        const auto& [lower, upper] = model().domain[i];
        if (points(i, n) < lower.at || points(i, n) > upper.at) logs[n] = -infinity;
      }
    }
    return logs;
  }

  [[nodiscard]] std::span<const Range> domain() const override { return model().domain; }
  [[nodiscard]] double residual() const override { return residual_; }

 private:
  /// The values of a datum, and its interval.
  using Reading = std::pair<Numbers, double>;

  [[nodiscard]] const Model& model() const { return signal_.model; }
  [[nodiscard]] bool is_point() const {
    return !prior_ && model().initial.kind == InitialLaw::Kind::point;
  }

  /// Predicts from the anchor to time `t`, where there are no data yet.
  void stand_at(Anchor anchor, double t) {
    anchor_ = std::move(anchor);
    time_ = t;
    data_.clear();
    prior_.reset();
    tempered_data_ = 0;
    log_evidence_ = tempered_evidence_ = survival_ = 0.0;
    unreported_flags_ = 0;
    residual_ = std::numeric_limits<double>::quiet_NaN();
    if (t > anchor_.time || !family_.theta.empty() || !family_.eta.empty()) {
      const FlowState state = prediction();
      prior_ = state.density;
      residual_ = state.residual;
      survival_ += std::log(prior_->mass());
    }
    unreported_survival_ = survival_;
    prior_nodes_ = nodes(1.0);
    posterior_ = {prior_nodes_};
  }

  /// The lengths of a first step by which to blunt the anchor, in the order in which to try them.
  [[nodiscard]] Numbers blunting_steps() {
    const double length = blunting_length(pace_, anchor_, timeline_.next(anchor_.time, time_));
    if (length == 0.0) return {0.0};
    // At a bound the step draws random numbers, so there it is only a last resort.
    return is_sharp_ && bounds_of(model()).empty() ? Numbers{length, 0.0} : Numbers{0.0, length};
  }

  /// Tries the anchor as it is and blunted, and then smaller families.
  FlowState prediction() {
    // A point start is spread over a small part of the time to the first output.
    if (anchor_.law.weights.empty() && time_ > anchor_.time)
      signal_.times = {model().start, time_, end_};
    std::string cause;
    for (const double length : blunting_steps()) {
      try {
        flow_->set_remedies(fresh_);
        if (length == 0.0) return follow_from(*flow_, anchor_, time_);
        const Rule moved = blunted(model(), anchor_, length);
        const Cubature kept = reweighted(moved, Numbers(moved.weights.size()));
        if (kept.law.weights.empty() || !as_matrix(kept.law.nodes).allFinite()) continue;
        FlowState state = follow_from(*flow_, {anchor_.time + length, kept.law}, time_);
        survival_ = kept.log_integral;
        return state;
      } catch (const NumericalError& error) {
        if (cause.empty()) cause = error.what();
      }
    }
    unreported_flags_ |= bit(FilterFlag::unfitted);
    for (FamilyOptions smaller = family_;
         smaller.kind == FamilyKind::tamed && smaller.degree > 2;) {
      smaller.degree -= 2;
      try {
        return follow_from(*make_flow(signal_, smaller), anchor_, time_);
      } catch (const NumericalError&) {
        continue;
      }
    }
    throw NumericalError(cause);
  }

  /// The prior's nodes. The initial law is taken as it is, not as the family would have it.
  [[nodiscard]] Rule nodes(double refinement) const {
    return prior_ ? prior_->quadrature({}, refinement) : initial_nodes(model(), refinement);
  }

  [[nodiscard]] Numbers log_prior(const Matrix& points) const {
    Matrix values;
    if (prior_)
      return to_vector(as_vector(prior_->log_density(points)).array() - std::log(prior_->mass()));
    initial_log_.evaluate(0.0, points, values);
    return to_vector(
        as_vector(values.row(0)).unaryExpr([](double l) { return std::isnan(l) ? -infinity : l; }));
  }

  /// Adds the log-likelihood of the data that the prior has yet to take in.
  [[nodiscard]] Numbers plus_likelihood(Numbers logs, const Matrix& points) const {
    Numbers values(logs.size());
    for (const auto& [channels, interval] : std::span(data_).subspan(tempered_data_)) {
      likelihood_.evaluate({time_, channels, interval}, points, values);
      std::ranges::transform(logs, values, logs.begin(), std::plus<>());
    }
    return logs;
  }

  [[nodiscard]] Numbers log_product(const Matrix& points) const {
    return plus_likelihood(log_prior(points), points);
  }

  /// On the prior's own nodes if finer ones agree with them, and otherwise on nodes that adapt.
  void weigh() {
    const std::size_t d = model().dimension();
    const double tolerance = d == 1 ? 1e-7 : d == 2 ? 1e-4 : 1e-2;
    const auto on = [&](const Rule& law) {
      return reweighted(law, plus_likelihood(Numbers(law.weights.size()), law.nodes));
    };
    posterior_ = on(prior_nodes_);
    if (!is_point()) {
      const Cubature usual = std::exchange(posterior_, on(nodes(1.5)));
      if (!agree(usual, posterior_, tolerance)) {
        posterior_ = adaptive_cubature([&](const Matrix& points) { return log_product(points); },
                                       prior_nodes_, model().domain,
                                       1e-3 * tolerance * (d > 2 ? 10.0 : 1.0));
      }
    }
    log_evidence_ = tempered_evidence_ + posterior_.log_integral;
  }

  [[nodiscard]] bool is_in_tail() const {
    return lies_in_tail(
        posterior_, plus_likelihood(Numbers(posterior_.law.weights.size()), posterior_.law.nodes),
        prior_nodes_, [&](const Matrix& points) { return log_prior(points); });
  }

  /// Predicts again with the data tempered in. Returns whether the result is known to be right.
  bool take_tempered() {
    Expr sum;
    for (const auto& [values, interval] : data_) {
      std::vector<Expr> variables;
      for (std::size_t i = 0; i < model().dimension(); ++i) variables.push_back(Expr::variable(i));
      variables.insert(variables.end(), values.begin(), values.end());
      variables.emplace_back(interval);
      const auto [varying, constant] =
          likelihood_formula(observation_, Datum{time_, values}.present());
      sum = sum + at_time(substitute(varying + constant, variables), time_);
    }
    // A kink would put a point mass in the second derivative. That of a bearing is far from the
    // mass.
    const bool wraps =
        std::ranges::any_of(observation_.period, [](double period) { return period > 0.0; });
    if (!wraps && surfaces_of(sum)) return false;

    const std::optional<Tempered> result =
        temper(signal_, family_, anchor_, time_, sum,
               posterior_.law.weights.empty() ? prior_nodes_ : posterior_.law, is_exact_);
    if (!result) return false;
    prior_ = result->density;
    prior_nodes_ = nodes(1.0);
    posterior_ = {prior_nodes_};
    tempered_data_ = data_.size();
    log_evidence_ = tempered_evidence_ = result->log_evidence - survival_;
    return result->is_verified;
  }

  Problem signal_;
  double end_ = signal_.times.back();
  ObservationModel observation_;
  FamilyOptions family_;
  bool is_exact_;  ///< Whether the family holds every posterior.
  mutable Likelihood likelihood_;
  std::unique_ptr<Flow> flow_;
  std::string fresh_;  ///< The flow before any remedy. Each prediction starts from it.
  Program initial_log_;
  Pace pace_{model()};
  Timeline timeline_{signal_};

  Anchor anchor_;
  bool is_sharp_ = false;  ///< Whether the anchor has peaks far narrower than its spread.
  double time_ = 0.0;
  std::vector<Reading> data_;  ///< Those of the present time.
  double unreported_survival_ = 0.0;
  FilterFlags unreported_flags_ = 0;

  std::shared_ptr<const Density> prior_;  ///< Null at the initial law.
  Rule prior_nodes_;
  double residual_ = 0.0;
  double survival_ = 0.0;  ///< Its logarithm, since the anchor.

  // The first data may have been tempered into `prior_`.
  std::size_t tempered_data_ = 0;
  double tempered_evidence_ = 0.0;

  Cubature posterior_;
  double log_evidence_ = 0.0;  ///< Of all of `data_`.
};

}  // namespace

std::unique_ptr<Filter> make_flow_filter(const FilterProblem& problem,
                                         const FamilyOptions& family) {
  return std::make_unique<FlowFilter>(problem, family);
}

}  // namespace fisherflow
