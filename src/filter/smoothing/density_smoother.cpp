// The smoothed density is q = p b, where p is the filter's and b(t, x) is the likelihood of the
// later data, given the state x at time t. Going backward, b is multiplied by each datum's
// likelihood, and between data b(t - h, x) = E[b(t, X_t) | X_(t-h) = x]. Its logarithm is kept on
// nodes that follow q. That logarithm is quadratic in a linear Gaussian model, where interpolation
// is then exact.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "filter/cloud.hpp"
#include "filter/pace.hpp"
#include "filter/smoothing/even_stepper.hpp"
#include "filter/smoothing/node_table.hpp"
#include "filter/smoothing/smoothers.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// By the number of states, the most that a step's length times the model's pace may be.
constexpr std::array<double, max_filter_dimension> paces{0.02, 0.05, 0.1, 0.15};

/// Once the standard deviation of log b is below this, the later data have been forgotten.
constexpr double forgotten = 1e-6;

/// Gauss's nodes for the increments of a step. Those that stand in for Levy's areas need only the
/// right variance.
Rule noise_rule(std::size_t motions, std::size_t channels) {
  const std::size_t order = channels == 1 ? 9 : channels == 2 ? 5 : motions <= 4 ? 3 : 2;
  std::vector<Rule> rules(motions, gauss_hermite(order));
  rules.resize(channels, gauss_hermite(2));
  return tensor_product(rules);
}

/// A filter's log-density, continued past the end of its tails: along each ray from the mean, as
/// the parabola through its values at 5 and 6 standard deviations. A later outlier can pull the
/// smoothed density out there.
std::vector<double> with_long_tails(const Filter& filter, std::span<const Range> domain,
                                    const Matrix& points) {
  constexpr double inner = 5.0;
  constexpr double outer = 6.0;
  constexpr double trusted_fall = 5.0;
  const Moments moments = filter.moments();
  Matrix z = points;
  Whitening{moments.mean, covariance_root(moments.covariance)}.apply(domain, z);
  std::vector<double> radii(points.columns());
  for (std::size_t k = 0; k < z.values().size(); ++k) {
    radii[k % radii.size()] = std::hypot(radii[k % radii.size()], z.values()[k]);
  }
  const auto logs_at = [&](double radius) {
    for (std::size_t i = 0; i < z.rows(); ++i) {
      for (std::size_t k = 0; k < radii.size(); ++k) {
        z(i, k) = std::lerp(moments.mean[i], points(i, k), std::min(radius / radii[k], 1.0));
      }
    }
    return filter.log_density(z);
  };
  std::vector<double> logs = filter.log_density(points);
  const std::vector<double> near = logs_at(inner);
  const std::vector<double> far = logs_at(outer);
  for (std::size_t k = 0; k < logs.size(); ++k) {
    const double bend = (near[k] - far[k]) / (outer * outer - inner * inner);
    if (!(bend > 0.0 && logs[k] < far[k] - trusted_fall)) continue;
    const double continued = far[k] - bend * (radii[k] * radii[k] - outer * outer);
    logs[k] = std::max(logs[k], continued);
  }
  return logs;
}

class DensitySmoother final : public Posterior {
 public:
  DensitySmoother(const FilterProblem& problem, const Filter& filter, int effort)
      : model_(problem.signal.model),
        d_(model_.dimension()),
        filter_(filter),
        stepper_(model_),
        timeline_(problem.signal),
        pace_(model_),
        likelihood_(problem.observation),
        drift_(model_.drift),
        diffusion_(entries_of({model_.diffusion})),
        noise_(noise_rule(model_.noise[0].size(), stepper_.channels())),
        widening_(stepper_.channels() <= 2 ? 0.25 : 0.15),
        cell_share_(std::pow(d_ <= 2 ? 0.7 : 0.8, effort)),
        step_share_(std::pow(0.5, effort)) {}

  /// Starts from the filter's present posterior, with no later data.
  void start(double t) {
    time_ = t;
    passed_.clear();
    Cloud cloud;
    filter_.fill_cloud(cloud);
    // The first nodes must already be close enough to fall on every narrow peak.
    information_.assign(d_, std::exp(2.0 * entropy_gap(cloud)));
    spread_ = 0.0;
    for (int round = 0; round < 3; ++round) {
      table_ = NodeTable(model_.domain, cloud.points, cloud.weights, Matrix(d_, d_), information_,
                         cell_share_);
      weigh();
    }
  }

  [[nodiscard]] double time() const { return time_; }

  /// Whether q is p again, and stays so back to the next datum.
  [[nodiscard]] bool has_forgotten() const {
    return passed_.empty() && spread_ < forgotten && !model_.absorbs();
  }

  /// Takes in a datum of the present time. The table gets it with the next step, from its formula.
  void pass(const Datum& datum) {
    passed_.push_back(datum);
    std::vector<double> logs(weights_.size());
    likelihood_.evaluate(datum, folded(table_.nodes()), logs);
    add_slopes(logs);
  }

  /// The time of the next step back through the gap between two data.
  [[nodiscard]] double next_time(double gap_begin, double gap_end) {
    const double stop = timeline_.previous(time_, gap_begin);
    const double left = time_ - stop;
    const double inside = time_ - 1e-6 * left;
    const auto& [centre, root] = table_.frame();
    const std::vector<double> variances = table_.frame().variances(diffusion_at(inside));
    double blurring = 0.0;
    for (std::size_t i = 0; i < d_; ++i) {
      blurring += variances[i] * (information_[i] + 0.25 * slopes_[i] * slopes_[i]);
    }
    Matrix typical(d_, 2 * d_);
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t j = 0; j < 2 * d_; ++j) {
        typical(i, j) = centre[i] + (j < d_ ? 1.0 : -1.0) * root(i, j % d_);
      }
    }
    // A step's error is in proportion to how much b varies.
    const double slack = passed_.empty() ? std::sqrt(std::min(spread_, 1.0)) : 1.0;
    const double pace = pace_.rate(inside, timeline_.next(stop, gap_end) - stop, typical);
    const double rate =
        std::max(blurring / widening_, pace * std::max(slack / paces.at(d_ - 1), 3.0));
    const double steps = std::ceil(
        std::max(left * rate, left / (timeline_.next(stop, gap_end) - stop)) / step_share_ - 1e-6);
    const double next = steps > 1.0 ? time_ - left / steps : stop;
    if (!(next < time_))
      throw NumericalError(fmt::format("the steps shrink to nothing at t = {:g}", time_));
    return next;
  }

  /// Steps back to time `t`, where the filter must stand.
  void retreat(double t) {
    const Step step{.middle = std::midpoint(t, time_), .length = time_ - t};
    Matrix origins = table_.nodes();
    Matrix drift;
    drift_.evaluate(step.middle, origins, drift);
    for (std::size_t k = 0; k < drift.values().size(); ++k) {
      if (std::isfinite(drift.values()[k])) origins.values()[k] -= step.length * drift.values()[k];
    }
    Matrix spread = diffusion_at(step.middle);
    for (double& entry : spread.values()) entry *= step.length;
    NodeTable earlier(model_.domain, origins, weights_, spread, information_, cell_share_);
    average(step, earlier);
    table_ = std::move(earlier);
    time_ = t;
    passed_.clear();
    weigh();
  }

  void fill_cloud(Cloud& cloud) const override {
    cloud = {folded(table_.nodes()), weights_, logs_};
  }

  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override {
    std::vector<double> logs = filter_logs(points);
    table_.add_interpolated(points, logs);
    return logs;
  }

  [[nodiscard]] std::span<const Range> domain() const override { return model_.domain; }

 private:
  [[nodiscard]] Matrix folded(Matrix points) const {
    fold_into(model_.domain, points);
    return points;
  }

  [[nodiscard]] Matrix diffusion_at(double t) const {
    Matrix a(d_, d_);
    std::ranges::copy(diffusion_.at(t, table_.frame().centre), a.values().begin());
    return a;
  }

  /// The origins whose noise is far stronger than that at the centre, which sets the step. They
  /// leap far beyond the nodes, where a rise of log b would feed on itself.
  [[nodiscard]] std::vector<std::size_t> wild_among(const Matrix& origins, double t) const {
    constexpr double most_ratio = 2.0;
    const Matrix usual = diffusion_at(t);
    Matrix own;
    diffusion_.evaluate(t, origins, own);
    std::vector<std::size_t> wild;
    for (std::size_t k = 0; k < origins.columns(); ++k) {
      bool is_wild = false;
      for (std::size_t i = 0; i < d_; ++i) is_wild |= own(i * d_ + i, k) > most_ratio * usual(i, i);
      if (is_wild) wild.push_back(k);
    }
    return wild;
  }

  /// Adds log b at the end of a step from each origin, for the noise's nodes from `first` on.
  void add_later_logs(const Step& step, const Matrix& origins, std::span<const std::size_t> wild,
                      std::size_t first, std::span<double> logs) {
    const std::size_t count = origins.columns();
    std::vector<double> part(logs.size());
    Matrix points(d_, logs.size());
    Matrix increments(stepper_.channels(), logs.size());
    std::vector<std::size_t> guarded;
    for (std::size_t copy = 0; copy * count < logs.size(); ++copy) {
      for (const std::size_t k : wild) guarded.push_back(copy * count + k);
      for (std::size_t i = 0; i < d_; ++i)
        std::ranges::copy(origins.row(i), &points(i, copy * count));
      for (std::size_t j = 0; j < increments.rows(); ++j) {
        std::fill_n(&increments(j, copy * count), count,
                    std::sqrt(step.length) * noise_.nodes(j, first + copy));
      }
    }
    stepper_.advance(step, increments, points, logs);
    for (const Datum& datum : passed_) {
      likelihood_.evaluate(datum, points, part);
      // A step may end just beyond a square-root edge, where a sensor need have no value.
      if (!std::isfinite(sum_of(part))) {
        std::vector<double> inside(part.size());
        likelihood_.evaluate(datum, folded(points), inside);
        for (std::size_t k = 0; k < part.size(); ++k)
          part[k] = std::isfinite(part[k]) ? part[k] : inside[k];
      }
      std::ranges::transform(logs, part, logs.begin(), std::plus());
    }
    table_.add_interpolated(std::move(points), logs, guarded);
  }

  /// Sets the values of `earlier` to log E[b], over a step with Gauss's nodes for its noise.
  void average(const Step& step, NodeTable& earlier) {
    // So many points move at a time, if the nodes are fewer.
    constexpr std::size_t batch = 2048;
    const std::size_t count = earlier.values.size();
    const std::size_t kicks = noise_.weights.size();
    const Matrix origins = folded(earlier.nodes());
    const std::vector<std::size_t> wild = wild_among(origins, step.middle);
    Matrix logs(kicks, count);
    for (std::size_t first = 0, taken = 0; first < kicks; first += taken) {
      taken = std::clamp<std::size_t>(batch / count, 1, kicks - first);
      add_later_logs(step, origins, wild, first,
                     logs.values().subspan(first * count, taken * count));
    }
    log_weighted_sums(logs, noise_.weights, earlier.values);
    double least = infinity;
    for (const double value : earlier.values)
      least = std::isfinite(value) ? std::min(least, value) : least;
    // Interpolation needs finite values, and a cliff would make it overshoot.
    for (double& value : earlier.values) value = std::isfinite(value) ? value : least - 5.0;
  }

  /// Finds q on the nodes, and scales b so that q has mass 1.
  void weigh() {
    logs_ = filter_logs(folded(table_.nodes()));
    std::ranges::transform(logs_, table_.values, logs_.begin(), std::plus());
    weights_ = table_.volumes();
    std::vector<double> scratch = logs_;
    const double log_mass = reweigh(scratch, weights_);
    if (!std::isfinite(log_mass)) reject_later_data(time_);
    for (double& value : table_.values) value -= log_mass;
    for (double& value : logs_) value -= log_mass;
    information_ = table_.information(weights_);
    slopes_.assign(d_, 0.0);
    spread_ = add_slopes(table_.values);
  }

  /// Adds the mean slopes of a function on the nodes, which are its covariances with z.
  /// @return its standard deviation
  double add_slopes(std::span<const double> values) {
    Matrix z = table_.nodes();
    table_.frame().apply(model_.domain, z);
    Matrix joint(d_ + 1, weights_.size());
    std::ranges::copy(z.values(), joint.values().begin());
    std::ranges::replace_copy(values, joint.row(d_).begin(), -infinity, 0.0);
    const Matrix covariance = cloud_moments(joint, weights_).covariance;
    for (std::size_t i = 0; i < d_; ++i) slopes_[i] += covariance(d_, i);
    return std::sqrt(covariance(d_, d_));
  }

  [[nodiscard]] std::vector<double> filter_logs(const Matrix& points) const {
    // Only a b that varies much can lift the filter's far tails.
    return spread_ > 2.0 ? with_long_tails(filter_, model_.domain, points)
                         : filter_.log_density(points);
  }

  const Model& model_;
  std::size_t d_;
  const Filter& filter_;
  EvenStepper stepper_;
  Timeline timeline_;
  Pace pace_;
  Likelihood likelihood_;
  Program drift_;
  Program diffusion_;
  Rule noise_;
  double widening_;    ///< The most variance that a step may add, over that of q's finest detail.
  double cell_share_;  ///< Of the usual size.
  double step_share_;

  double time_ = 0.0;
  double spread_ = 0.0;          ///< The standard deviation of log b under q.
  std::vector<double> slopes_;   ///< Its mean slope along each z.
  NodeTable table_;              ///< Of log b.
  std::vector<Datum> passed_;    ///< The data of this time that the table does not hold yet.
  std::vector<double> weights_;  ///< Of q.
  std::vector<double> logs_;
  std::vector<double> information_;
};

/// Takes the smoother back to time `t`, where the filter stands and is left.
void cross_gap(DensitySmoother& smoother, Filter& filter, double t) {
  const double gap_end = smoother.time();
  // The filter's predictions, each half way from the one before to where the smoother stood.
  std::vector<std::pair<double, std::string>> marks{{t, filter.save()}};
  while (smoother.time() > t) {
    const bool jumps = smoother.has_forgotten();
    const double next = jumps ? t : smoother.next_time(t, gap_end);
    while (marks.back().first > next) marks.pop_back();
    filter.load(marks.back().second);
    while (next - marks.back().first > 4.0 * (smoother.time() - next)) {
      const double middle = std::midpoint(marks.back().first, next);
      filter.predict(middle);
      marks.emplace_back(middle, filter.save());
    }
    filter.predict(next);
    if (jumps) smoother.start(t);
    if (!jumps) smoother.retreat(next);
  }
}

}  // namespace

void smooth_densities(const FilterProblem& problem, const Observations& data, Filter& filter,
                      int effort, const SmoothedVisitor& visit) {
  const Model& model = problem.signal.model;
  FilterHistory history(filter, data);
  DensitySmoother smoother(problem, filter, effort);
  for (std::size_t end = data.size(); end > 0;) {
    const double t = data.times[end - 1];
    const bool is_last = end == data.size();
    const bool is_point = t == model.start && model.initial.kind == InitialLaw::Kind::point;
    history.go_to(end - 1);
    if (is_last && !is_point) smoother.start(t);
    if (!is_last && !is_point) cross_gap(smoother, filter, t);
    for (; end > 0 && data.times[end - 1] == t; --end) {
      visit(end - 1, is_last || is_point ? static_cast<const Posterior&>(filter) : smoother);
      smoother.pass(data[end - 1]);
    }
  }
}

}  // namespace fisherflow
