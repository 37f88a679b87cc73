// The log-density is scanned on all scales, and around each zero of its parts. Every peak of the
// scan is followed until it is resolved. The scan then gives the first panels of an adaptive rule.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/adaptive_rule.hpp"
#include "fisherflow/numerics/roots.hpp"
#include "geometry/integrators.hpp"

namespace fisherflow {
namespace {

constexpr double series_tolerance = 1e-10;
constexpr double worst_series_error = 1e-6;

/// The logarithm of a share of the mass that no moment can notice.
constexpr double negligible_log = -110.0;

/// The logarithm of the share of the mass that may lie where doubles cannot reach.
constexpr double lost_log = -20.0;

/// Of a first panel that holds an interval on which the log-density changes by `change`. Even a
/// slight change may be the foot of a narrow bump, so the panel's nodes must come close.
double longest_panel(double interval, double change) {
  constexpr double most_change = 16.0;
  constexpr double slight_change = 1e-4;
  constexpr double most_intervals = 64.0;
  if (change < slight_change) return INFINITY;
  return interval * std::min(most_change / change, most_intervals);
}

/// To where squares overflow.
const std::vector<double>& all_scales() {
  static const std::vector<double> places = [] {
    std::vector<double> all{0.0};
    for (double u = 0.5; u < 346.0; u += u < 12.0 ? 0.5 : u < 40.0 ? 2.0 : 9.0)
      all.insert(all.end(), {-std::sinh(u), std::sinh(u)});
    sort_and_deduplicate(all);
    return all;
  }();
  return places;
}

/// Places on both sides of `centre`, ever closer, from the distance `reach` down to rounding.
std::vector<double> closing_in(double centre, double reach) {
  constexpr double ratio = 8.0;
  std::vector<double> places{centre};
  const double least = std::max(1e-14 * std::abs(centre), 1e-18 * reach);
  for (double gap = reach; gap > least; gap /= ratio)
    places.insert(places.end(), {centre - gap, centre + gap});
  return places;
}

std::vector<Expr> marks_of(const Expr& log_density) {
  std::vector<Expr> marks = switches(log_density);
  for (const Expr& part : parts_of(log_density)) {
    if (part.node().kind == ExprNode::Kind::sum) continue;
    // A bump whose exponent is multiplied out has no part that is zero at its centre.
    if (part.node().kind == ExprNode::Kind::call && part.node().function == Function::exp) {
      const Expr slope = derivative(part.node().operands[0], Expr::variable(0));
      if (slope.depends_on(0)) marks.push_back(slope);
    }
    for (const Expr& operand : part.node().operands) {
      if (operand.node().kind == ExprNode::Kind::sum && operand.depends_on(0) &&
          std::ranges::find(marks, operand) == marks.end()) {
        marks.push_back(operand);
      }
    }
  }
  return marks;
}

/// Formulas of the one variable, a row for each.
using Curves = std::function<Matrix(std::span<const double> places)>;

/// Where one of the curves changes sign among the places, at which they have `values`.
std::vector<double> zeros_of(const Curves& curves, std::size_t row, std::span<const double> places,
                             const Matrix& values) {
  const auto at = [&](double y) {
    const double value = curves({&y, 1})(row, 0);
    return std::isfinite(value) ? value : 0.0;
  };
  std::vector<double> zeros;
  for (std::size_t n = 1; n < places.size(); ++n) {
    const SignChange change{places[n - 1], places[n], values(row, n - 1), values(row, n)};
    if (!std::isfinite(change.at_low - change.at_high) || change.at_low == 0.0) continue;
    if (change.at_high == 0.0 && n + 1 < places.size() && values(row, n + 1) != 0.0)
      zeros.push_back(change.high);
    if (change.at_high != 0.0 && (change.at_low < 0.0) != (change.at_high < 0.0))
      zeros.push_back(root_between(at, change));
  }
  return zeros;
}

class Scan {
 public:
  Scan(const Curves& log_density, const Curves& marks, std::size_t kinks)
      : log_density_(log_density) {
    std::vector<double> places = all_scales();
    // The zero of x - 5 brackets those of 1 - (x - 5)^2, which a second pass finds.
    for (int pass = 0; pass < 2 && (pass == 0 || !zeros_.empty()); ++pass) {
      const std::vector<double> coarse = places;
      const Matrix values = marks(coarse);
      for (std::size_t row = 0; row < values.rows(); ++row) {
        for (const double zero : zeros_of(marks, row, coarse, values)) {
          const bool is_known = has_zero_between(zero, zero);
          if (is_known && row >= kinks) continue;
          const std::vector<double> near = closing_in(zero, std::max(std::abs(zero), 1.0));
          if (!is_known) zeros_.push_back(zero);
          places.insert(places.end(), near.begin(), near.end());
          // Powers of the density may be singular at a kink.
          if (row < kinks) fixed_.insert(fixed_.end(), near.begin(), near.end());
        }
      }
      sort_and_deduplicate(places);
    }
    fixed_.insert(fixed_.end(), zeros_.begin(), zeros_.end());
    sort_and_deduplicate(fixed_);
    samples_ = sample(places);
    for (std::size_t n = 1; n + 1 < places.size(); ++n) {
      if (samples_[n].log > samples_[n - 1].log && samples_[n].log >= samples_[n + 1].log)
        resolve_peak({samples_[n - 1], samples_[n], samples_[n + 1]});
    }
    std::ranges::sort(samples_, {}, &Sample::place);
  }

  [[nodiscard]] double top() const { return std::ranges::max(samples_, {}, &Sample::log).log; }

  [[nodiscard]] bool has_zero_between(double low, double high) const {
    return std::ranges::any_of(zeros_, [&](double zero) {
      const double rounding = 1e-14 * std::abs(zero);
      return zero >= low - rounding && zero <= high + rounding;
    });
  }

  /// Of panels that hold all the mass, and hide no peak.
  [[nodiscard]] std::vector<double> edges() const {
    const double highest = top();
    if (std::isinf(highest)) throw NumericalError("the density is zero or undefined everywhere");
    std::vector<double> most(samples_.size(), -INFINITY);  // The log-mass before each sample.
    double least_total = -INFINITY;
    for (std::size_t n = 1; n < samples_.size(); ++n) {
      const auto [low, high] = std::minmax(samples_[n - 1].log, samples_[n].log);
      if (high < highest - 1000.0) continue;  // No length makes up for that.
      const double log_length = std::log(samples_[n].place - samples_[n - 1].place);
      most[n] = high + log_length;
      least_total = std::max(least_total, low + log_length);
    }
    if (std::max(most[1], most.back()) >= least_total + lost_log) cannot_normalise();
    std::vector<double> edges;
    double longest = 0.0;  // That the last panel may become.
    for (std::size_t n = 1; n < samples_.size(); ++n) {
      if (!(most[n] >= least_total + negligible_log)) {
        longest = 0.0;
        continue;
      }
      const double allowed = longest_panel(samples_[n].place - samples_[n - 1].place,
                                           std::abs(samples_[n].log - samples_[n - 1].log));
      longest = std::min(longest, allowed);
      if (longest > 0.0 && samples_[n].place - edges.end()[-2] < longest &&
          !std::ranges::binary_search(fixed_, edges.back())) {
        edges.back() = samples_[n].place;
      } else {
        longest = allowed;
        edges.insert(edges.end(), {samples_[n - 1].place, samples_[n].place});
      }
    }
    sort_and_deduplicate(edges);
    return edges;
  }

 private:
  struct Sample {
    double place;
    double log;
  };

  [[nodiscard]] std::vector<Sample> sample(std::span<const double> places) const {
    const Matrix logs = log_density_(places);
    std::vector<Sample> samples(places.size());
    for (std::size_t n = 0; n < places.size(); ++n)
      samples[n] = {places[n], std::isfinite(logs(0, n)) ? logs(0, n) : -INFINITY};
    return samples;
  }

  /// Closes in on the middle one of three samples, until the density is about level around it.
  void resolve_peak(std::array<Sample, 3> around) {
    constexpr int most_rounds = 200;
    for (int round = 0; round < most_rounds; ++round) {
      const auto [left, peak, right] = around;
      const auto [low, high] = std::minmax(left.log, right.log);
      const bool is_at_jump = std::isinf(low) && has_zero_between(left.place, right.place);
      if (peak.log - (is_at_jump ? high : low) < 1.0 ||
          right.place - left.place < 1e-14 * std::abs(peak.place)) {
        return;
      }
      std::vector<double> places;
      for (const double share : {0.0, 0.25, 0.5, 0.75})
        places.push_back(std::lerp(left.place, peak.place, share));
      for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0})
        places.push_back(std::lerp(peak.place, right.place, share));
      const std::vector<Sample> finer = sample(places);
      const auto best =
          std::ranges::max_element(finer.begin() + 1, finer.end() - 1, {}, &Sample::log);
      around = {best[-1], best[0], best[1]};
      for (const std::size_t n : {1, 2, 3, 5, 6, 7}) samples_.push_back(finer[n]);
    }
  }

  const Curves& log_density_;
  std::vector<double> zeros_;
  std::vector<double> fixed_;  ///< Places that must be edges.
  std::vector<Sample> samples_;
};

/// A formula that stops being finite for no reason of its own has overflowed, or lost its digits.
void require_no_lost_mass(const Law& law, std::span<const double> logs, const Scan& scan,
                          bool has_kinks) {
  const auto y = law.points.row(0);
  for (std::size_t n = 1; n < logs.size(); ++n) {
    if (std::isfinite(logs[n - 1]) == std::isfinite(logs[n])) continue;
    const std::size_t inside = std::isfinite(logs[n]) ? n : n - 1;
    const bool is_cut = has_kinks && logs[2 * n - 1 - inside] == -INFINITY;
    if (logs[inside] + std::log(std::abs(y[inside])) > law.log_mass + lost_log && !is_cut &&
        !scan.has_zero_between(y[n - 1], y[n])) {
      throw NumericalError("the density overflows or is undefined in a tail that still holds mass");
    }
  }
}

}  // namespace

LineIntegrator::LineIntegrator(const Expr& log_density)
    : log_density_({log_density}),
      kinks_(switches(log_density).size()),
      marks_(marks_of(log_density)) {}

Law LineIntegrator::law(std::span<const double> parameters, const Surfaces& splits) const {
  const auto points_at = [&](std::span<const double> places) {
    Matrix points = points_with(1, places.size(), parameters);
    std::ranges::copy(places, points.row(0).begin());
    return points;
  };
  const auto curves_of = [&](const Program& program) -> Curves {
    return [&](std::span<const double> places) {
      Matrix values;
      program.evaluate(0.0, points_at(places), values);
      return values;
    };
  };
  const Curves log_density = curves_of(log_density_);
  const Scan scan(log_density, curves_of(marks_), kinks_);
  const auto density = [&, top = scan.top()](std::span<const double> y, std::span<double> values) {
    const Matrix found = log_density(y);
    const Eigen::Map<const Eigen::ArrayXd> logs(found.values().data(), std::ssize(y));
    Eigen::Map<Eigen::ArrayXd> heights(values.data(), logs.size());
    heights = (logs - top).max(-600.0).exp();
    heights = logs.isFinite().select(heights, 0.0);
  };
  const AdaptiveRule adapted(density, scan.edges(), series_tolerance);
  if (!(adapted.error() < worst_series_error))
    throw NumericalError("the density is too rough to integrate");

  std::vector<double> edges = adapted.edges();
  Rule rule = piecewise_rule({edges}, AdaptiveRule::order, {});
  if (splits) {
    const Curves curves = [&](std::span<const double> places) {
      Matrix values;
      splits(points_at(places), values);
      return values;
    };
    const std::vector<double> plain = edges;
    for (const double zero : zeros_of(curves, 0, rule.nodes.row(0), curves(rule.nodes.row(0)))) {
      const auto next = std::ranges::upper_bound(plain, zero);
      std::ranges::copy(closing_in(zero, next[0] - next[-1]), std::back_inserter(edges));
    }
    sort_and_deduplicate(edges);
    rule = piecewise_rule({edges}, AdaptiveRule::order, {});
  }
  Law law{points_at(rule.nodes.row(0)), {}, std::move(rule.weights), 0.0, std::move(edges)};
  const Matrix logs = log_density(rule.nodes.row(0));
  weigh_nodes(logs.values(), law);
  require_no_lost_mass(law, logs.values(), scan, kinks_ > 0);
  return law;
}

}  // namespace fisherflow
