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

#include "filter/marginal.hpp"
#include "filter/pace.hpp"
#include "filter/smoothers.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "fisherflow/sampling/step_plan.hpp"
#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int most_taps = 6;

/// What can be afforded with a given number of states.
struct Effort {
  double depth;       ///< Nodes with less than exp(-depth) of the largest weight are left out.
  double cell;        ///< In widths of the finest detail of q.
  double most_nodes;  ///< On an axis.
  int taps;           ///< Of the interpolation.
  double pace;        ///< The most that a step's length times the model's pace may be.
};
constexpr std::array<Effort, max_filter_dimension> efforts{{{25.0, 0.25, 4000.0, 6, 0.02},
                                                            {20.0, 0.45, 160.0, 6, 0.05},
                                                            {14.0, 0.8, 36.0, 4, 0.1},
                                                            {11.0, 1.1, 16.0, 4, 0.15}}};

/// Nodes x = centre + root z, with z on a box of equal cells, and a function's values there.
struct NodeTable {
  std::vector<double> centre;
  Matrix root;
  std::vector<Rule> axes;
  Matrix nodes;  ///< Periodic states are not wrapped.
  std::vector<double> values;
};

/// Turns points into the table's z.
void whiten(const NodeTable& table, std::span<const Range> domain, Matrix& points) {
  for (std::size_t i = 0; i < points.rows(); ++i) {
    for (std::size_t k = 0; k < points.columns(); ++k) {
      double& z = points(i, k);
      z = shortest_difference(domain[i], z - table.centre[i]);
      for (std::size_t j = 0; j < i; ++j) z -= table.root(i, j) * points(j, k);
      z /= table.root(i, i);
    }
  }
}

struct Stencil {
  std::size_t stride = 1;
  int first = 0;
  int count = 0;
  std::array<double, most_taps> weights{};
};

/// Lagrange's weights. Beyond the nodes they are those of the line through the outermost two.
void place_stencil(const Rule& axis, int taps, double z, Stencil& stencil) {
  const auto n = static_cast<int>(axis.weights.size());
  const double position = (z - axis.nodes(0, 0)) / axis.weights[0];
  const bool is_inside = position >= 0.0 && position <= n - 1;
  stencil.count = is_inside ? taps : 2;
  stencil.first = is_inside ? std::clamp(static_cast<int>(position) - (taps - 1) / 2, 0, n - taps)
                            : (position > 0.0 ? n - 2 : 0);
  const double u = position - stencil.first;
  for (int k = 0; k < stencil.count; ++k) {
    double above = 1.0;
    double below = 1.0;
    for (int j = 0; j < stencil.count; ++j) {
      above *= j == k ? 1.0 : u - j;
      below *= j == k ? 1.0 : k - j;
    }
    stencil.weights[k] = above / below;
  }
}

double sum_over(std::span<const Stencil> stencils, const double* values) {
  const Stencil& own = stencils.front();
  values += own.first * own.stride;
  double sum = 0.0;
  for (int k = 0; k < own.count; ++k, values += own.stride) {
    sum +=
        own.weights[k] * (stencils.size() == 1 ? *values : sum_over(stencils.subspan(1), values));
  }
  return sum;
}

class DensitySmoother final : public Posterior {
 public:
  DensitySmoother(const FilterProblem& problem, const Filter& filter)
      : model_(problem.signal.model),
        d_(model_.dimension()),
        effort_(efforts.at(d_ - 1)),
        filter_(filter),
        stepper_(model_),
        timeline_(problem.signal),
        pace_(model_),
        likelihood_(problem.observation),
        drift_(model_.drift),
        diffusion_(entries_of({model_.diffusion})) {
    constexpr std::array<std::size_t, 5> orders{9, 5, 3, 3, 2};
    const std::size_t order = orders.at(std::min(stepper_.channels(), orders.size()) - 1);
    noise_ = tensor_product(std::vector(stepper_.channels(), gauss_hermite(order)));
    widening_ = order >= 5 ? 0.25 : 0.15;
  }

  /// Starts from the filter's present posterior, with no later data.
  void start(double t) {
    time_ = t;
    Cloud cloud;
    filter_.fill_cloud(cloud);
    information_.assign(d_, 1.0);
    table_ = lay_table(cloud.points, cloud.weights, Matrix(d_, d_));
    for (int round = 0; round < 4; ++round) {
      if (round > 0) table_ = lay_table(table_.nodes, weights_, Matrix(d_, d_));
      weigh();
    }
  }

  void pass(const Datum& datum) { passed_.push_back(datum); }

  /// The time of the next step toward `limit`.
  [[nodiscard]] double next_time(double limit) {
    const double stop = timeline_.previous(time_, limit);
    const double left = time_ - stop;
    const double inside = time_ - 1e-6 * left;
    const std::vector<double> variances = in_frame(table_, diffusion_at(inside));
    double blurring = 0.0;
    for (std::size_t i = 0; i < d_; ++i) blurring += variances[i] * information_[i];
    Matrix typical(d_, 2 * d_);
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t j = 0; j < 2 * d_; ++j) {
        typical(i, j) = table_.centre[i] + (j < d_ ? 1.0 : -1.0) * table_.root(i, j % d_);
      }
    }
    const double rate =
        std::max(blurring / widening_, pace_.rate(inside, left, typical) / effort_.pace);
    const double steps = std::ceil(left * rate);
    const double next = steps > 1.0 ? time_ - left / steps : stop;
    if (!(next < time_))
      throw NumericalError(fmt::format("the steps shrink to nothing at t = {:g}", time_));
    return next;
  }

  /// Steps back to time `t`, where the filter must stand.
  void retreat(double t) {
    const Step step{.middle = std::midpoint(t, time_), .length = time_ - t};
    Matrix origins = table_.nodes;
    Matrix drift;
    drift_.evaluate(step.middle, origins, drift);
    for (std::size_t k = 0; k < drift.values().size(); ++k) {
      if (std::isfinite(drift.values()[k])) origins.values()[k] -= step.length * drift.values()[k];
    }
    Matrix spread = diffusion_at(step.middle);
    for (double& entry : spread.values()) entry *= step.length;
    NodeTable earlier = lay_table(origins, weights_, spread);
    average(step, earlier);
    table_ = std::move(earlier);
    time_ = t;
    passed_.clear();
    weigh();
  }

  void fill_cloud(Cloud& cloud) const override { cloud = {folded(table_.nodes), weights_, logs_}; }

  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override {
    std::vector<double> logs = filter_.log_density(points);
    add_interpolated(points, logs);
    return logs;
  }

 private:
  [[nodiscard]] Matrix folded(Matrix points) const {
    fold_into(model_.domain, points);
    return points;
  }

  [[nodiscard]] Matrix diffusion_at(double t) const {
    Matrix a(d_, d_);
    std::ranges::copy(diffusion_.at(t, table_.centre), a.values().begin());
    return a;
  }

  /// The variance of each z under a covariance of x.
  [[nodiscard]] std::vector<double> in_frame(const NodeTable& table,
                                             const Matrix& covariance) const {
    Matrix columns = covariance_root(covariance);
    whiten({.centre = std::vector<double>(d_),
            .root = table.root,
            .axes = {},
            .nodes = {},
            .values = {}},
           std::vector<Range>(d_), columns);
    std::vector<double> variances(d_);
    for (std::size_t i = 0; i < d_; ++i) {
      for (const double entry : columns.row(i)) variances[i] += entry * entry;
    }
    return variances;
  }

  /// Nodes for a cloud that is blurred by a Gaussian of covariance `spread`.
  [[nodiscard]] NodeTable lay_table(Matrix points, std::span<const double> weights,
                                    const Matrix& spread) const {
    const std::size_t heaviest = std::ranges::max_element(weights) - weights.begin();
    for (std::size_t i = 0; i < d_; ++i) {
      const double origin = points(i, heaviest);
      for (double& x : points.row(i))
        x = origin + shortest_difference(model_.domain[i], x - origin);
    }
    Moments moments = cloud_moments(points, weights);
    // An axis of its own lets a bounded state's nodes end on the bounds.
    const auto is_bounded = [&](std::size_t i) {
      return std::isfinite(model_.domain[i].lower.at) || std::isfinite(model_.domain[i].upper.at);
    };
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t j = 0; j < d_; ++j) {
        double& entry = moments.covariance(i, j);
        entry = i != j && (is_bounded(i) || is_bounded(j)) ? 0.0 : entry + spread(i, j);
      }
    }
    NodeTable table{moments.mean, covariance_root(moments.covariance), {}, {}, {}};
    whiten(table, model_.domain, points);
    const std::vector<double> variances = in_frame(table, spread);
    const double least = weights[heaviest] * std::exp(-effort_.depth);
    for (std::size_t i = 0; i < d_; ++i) {
      table.axes.push_back(lay_axis(table, i, points.row(i), weights, least, variances[i]));
    }
    const Matrix z = tensor_product(table.axes).nodes;
    table.nodes = Matrix(d_, z.columns());
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t k = 0; k < z.columns(); ++k) {
        table.nodes(i, k) = table.centre[i];
        for (std::size_t j = 0; j <= i; ++j) table.nodes(i, k) += table.root(i, j) * z(j, k);
      }
    }
    table.values.assign(z.columns(), 0.0);
    return table;
  }

  [[nodiscard]] Rule lay_axis(const NodeTable& table, std::size_t i, std::span<const double> z,
                              std::span<const double> weights, double least,
                              double variance) const {
    double lower = 0.0;
    double upper = 0.0;
    for (std::size_t k = 0; k < z.size(); ++k) {
      if (weights[k] < least) continue;
      lower = std::min(lower, z[k]);
      upper = std::max(upper, z[k]);
    }
    const double cell = effort_.cell / std::sqrt(std::max(information_[i], 1.0));
    const auto widened = [&](double end) {
      return std::sqrt(end * end + 2.0 * effort_.depth * variance) + 1.5 * cell;
    };
    const Range& range = model_.domain[i];
    const double half = 0.5 * (range.upper.at - range.lower.at);
    const double scale = table.root(i, i);
    lower = std::max(-widened(lower),
                     (range.is_periodic() ? -half : range.lower.at - table.centre[i]) / scale);
    upper = std::min(widened(upper),
                     (range.is_periodic() ? half : range.upper.at - table.centre[i]) / scale);
    if (!(scale > 0.0 && upper > lower)) {
      throw NumericalError(fmt::format("the density has no width at t = {:g}", time_));
    }
    const double count = std::clamp(std::ceil((upper - lower) / cell), 8.0, effort_.most_nodes);
    const double inset = 0.5 * (upper - lower) / count;
    return equal_steps(lower + inset, upper - inset, static_cast<std::size_t>(count));
  }

  void add_interpolated(Matrix points, std::span<double> sums) const {
    whiten(table_, model_.domain, points);
    std::vector<Stencil> stencils(d_);
    for (std::size_t i = d_ - 1; i > 0; --i) {
      stencils[i - 1].stride = stencils[i].stride * table_.axes[i].weights.size();
    }
    for (std::size_t k = 0; k < sums.size(); ++k) {
      for (std::size_t i = 0; i < d_; ++i) {
        place_stencil(table_.axes[i], effort_.taps, points(i, k), stencils[i]);
      }
      sums[k] += sum_over(stencils, table_.values.data());
    }
  }

  /// Sets the values of `earlier` to log E[b], over a step with Gauss's nodes for its noise.
  void average(const Step& step, NodeTable& earlier) {
    const std::size_t count = earlier.values.size();
    Matrix logs(count, noise_.weights.size());
    Matrix increments(stepper_.channels(), count);
    std::vector<double> sums(count);
    std::vector<double> part(count);
    const Paths origins{.state = folded(earlier.nodes),
                        .weight = std::vector(count, 1.0),
                        .absorbed = Matrix(absorbing_side_names(model_).size(), count),
                        .time_inside = part};
    for (std::size_t g = 0; g < noise_.weights.size(); ++g) {
      for (std::size_t j = 0; j < increments.rows(); ++j) {
        std::ranges::fill(increments.row(j), std::sqrt(step.length) * noise_.nodes(j, g));
      }
      Paths paths = origins;
      paths.seed = ++draws_;
      stepper_.advance(step, increments, paths);
      for (std::size_t k = 0; k < count; ++k)
        sums[k] = paths.weight[k] == 1.0 ? 0.0 : std::log(paths.weight[k]);
      add_interpolated(paths.state, sums);
      for (const Datum& datum : passed_) {
        likelihood_.evaluate(datum, paths.state, part);
        std::ranges::transform(sums, part, sums.begin(), std::plus());
      }
      for (std::size_t k = 0; k < count; ++k)
        logs(k, g) = std::isnan(sums[k]) ? -infinity : sums[k];
    }
    double least = infinity;
    for (std::size_t k = 0; k < count; ++k) {
      part = noise_.weights;
      earlier.values[k] = reweigh(logs.row(k), part);
      if (std::isfinite(earlier.values[k])) least = std::min(least, earlier.values[k]);
    }
    // Interpolation needs finite values, and a cliff would make it overshoot.
    for (double& value : earlier.values) value = std::isfinite(value) ? value : least - 5.0;
  }

  /// Finds q on the nodes, and scales b so that q has mass 1.
  void weigh() {
    logs_ = filter_.log_density(folded(table_.nodes));
    std::ranges::transform(logs_, table_.values, logs_.begin(), std::plus());
    double volume = 1.0;
    for (std::size_t i = 0; i < d_; ++i) volume *= table_.root(i, i) * table_.axes[i].weights[0];
    weights_.assign(logs_.size(), volume);
    std::vector<double> scratch = logs_;
    const double log_mass = reweigh(scratch, weights_);
    if (!std::isfinite(log_mass)) {
      throw NumericalError(fmt::format("the later data contradict the filter at t = {:g}", time_));
    }
    for (double& value : table_.values) value -= log_mass;
    for (double& value : logs_) value -= log_mass;

    // Fisher's information along each axis is 4 times the integral of (d sqrt(q) / dz)^2.
    std::ranges::transform(weights_, scratch.begin(),
                           [](double weight) { return std::sqrt(weight); });
    for (std::size_t i = d_, stride = 1; i-- > 0; stride *= table_.axes[i].weights.size()) {
      const std::vector<double>& cells = table_.axes[i].weights;
      double sum = 0.0;
      for (std::size_t k = 0; k < scratch.size(); ++k) {
        if (k / stride % cells.size() > 0) sum += std::pow(scratch[k] - scratch[k - stride], 2);
      }
      information_[i] = 4.0 * sum / (cells[0] * cells[0]);
    }
  }

  const Model& model_;
  std::size_t d_;
  Effort effort_;
  const Filter& filter_;
  Stepper stepper_;
  Timeline timeline_;
  Pace pace_;
  Likelihood likelihood_;
  Program drift_;
  Program diffusion_;
  Rule noise_;
  double widening_;  ///< The most variance that a step may add, over that of q's finest detail.

  double time_ = 0.0;
  std::uint64_t draws_ = 0;
  NodeTable table_;              ///< Of log b.
  std::vector<Datum> passed_;    ///< The data of this time that the table does not hold yet.
  std::vector<double> weights_;  ///< Of q.
  std::vector<double> logs_;
  std::vector<double> information_;
};

}  // namespace

void smooth_densities(const FilterProblem& problem, const Observations& data, Filter& filter,
                      const SmoothedVisitor& visit) {
  const Model& model = problem.signal.model;
  FilterHistory history(filter, data);
  DensitySmoother smoother(problem, filter);
  for (std::size_t end = data.size(); end > 0;) {
    const double t = data.times[end - 1];
    const bool is_last = end == data.size();
    const bool is_point = t == model.start && model.initial.kind == InitialLaw::Kind::point;
    for (double reached = infinity; reached > t;) {
      history.go_to(end - 1);
      if (is_last || is_point) break;
      reached = smoother.next_time(t);
      filter.predict(reached);
      smoother.retreat(reached);
    }
    if (is_last && !is_point) smoother.start(t);
    for (; end > 0 && data.times[end - 1] == t; --end) {
      visit(end - 1, is_last || is_point ? static_cast<const Posterior&>(filter) : smoother);
      smoother.pass(data[end - 1]);
    }
  }
}

}  // namespace fisherflow
