// The alpha-geodesic between two ends. With k = (1 - alpha) / 2, mass^k moves on a straight line,
// at the share s of the way. Laws are divided by their total M, and their time runs as M^(-2k) ds.
//
// A small mass at one end changes within a tiny s of it, and that may take most of the time. So the
// line is followed in x = log(s / (1 - s)), and in the logarithms of the masses.
#include <cmath>
#include <map>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/geodesic.hpp"
#include "fisherflow/numerics/adaptive_rule.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;

// The clock's series gives the times. Of the length's, only the far more accurate integral is used.
constexpr double clock_tolerance = 1e-11;
constexpr double length_tolerance = 1e-9;

/// Stands for the logarithm of no mass. Even its power k = 1e-17 is zero.
constexpr double log_of_zero = -1e200;

double log_share(double x) { return std::min(x, 0.0) - std::log1p(std::exp(-std::abs(x))); }

ArrayXd exponentials(const ArrayXd& logs) {
  constexpr double least = -708.0;
  ArrayXd values = logs.max(least).exp();
#pragma omp simd
  for (long n = 0; n < values.size(); ++n) values[n] = logs[n] > least ? values[n] : 0.0;
  return values;
}

double log_of_sum(const ArrayXd& logs) {
  const double top = logs.maxCoeff();
  return top + std::log((logs - top).max(-100.0).exp().sum());
}

class MassLine {
 public:
  MassLine(std::span<const double> from, std::span<const double> to, double alpha, Masses masses)
      : k_((1.0 - alpha) / 2.0),
        is_normalised_(masses == Masses::probabilities),
        from_(as_vector(from).array().max(log_of_zero)),
        to_(as_vector(to).array().max(log_of_zero)),
        rises_((k_ * (to_ - from_) > 0.0).cast<double>()),
        greater_((rises_ > 0.0).select(to_, from_)),
        ratio_(exponentials(-(k_ * (to_ - from_)).abs())),
        drop_((to_ - from_).abs()) {
    if (k_ != 0.0)
      drop_ =
          -(-std::abs(k_) * drop_).unaryExpr([](double z) { return std::expm1(z); }) / std::abs(k_);
    if (k_ == 0.0) rises_ = (to_ > from_).cast<double>();
    if (k_ == 0.0) greater_ = to_.max(from_);
  }

  /// Of the first panels. Each mass changes within a few units of x = -k log(to / from).
  [[nodiscard]] std::vector<double> edges() const {
    constexpr double tail = 36.0;  // exp(-36) is rounding.
    const double widest =
        (from_.min(to_) > log_of_zero).select((to_ - from_).abs(), 0.0).maxCoeff();
    double reach = std::abs(k_) * widest + std::log1p(std::min(widest, 1.0 / std::abs(k_)));
    // For k > 0, what changes beyond x adds about exp(-x), or exp(-x / 2k), to the length.
    reach = std::min(
        reach, k_ > 0.0
                   ? std::min(tail * std::max(1.0, 2.0 * k_) + std::log1p(1.0 / k_), most_change)
                   : most_change);
    const auto count = static_cast<int>(std::ceil(std::sqrt(reach)));
    std::vector edges{-reach - tail, -reach - tail / 4.0};
    for (int n = -count; n <= count; ++n) edges.push_back(reach * n / std::max(count, 1));
    edges.insert(edges.end(), {reach + tail / 4.0, reach + tail});
    return edges;
  }

  struct Point {
    ArrayXd logs;  ///< Of the masses.
    ArrayXd h;
    ArrayXd masses{};  ///< Of a law.
    double log_total = 0.0;
  };

  /// Each mass^k is its greater end's times h = near + far ratio, where near is that end's share.
  [[nodiscard]] Point at(double x) const {
    const double s = std::exp(log_share(x));
    const double rest = std::exp(log_share(-x));
    const auto far = rises_ * rest + (1.0 - rises_) * s;
    Point point{greater_, rises_ * s + (1.0 - rises_) * rest + far * ratio_};
    const ArrayXd& h = point.h;
    if (std::abs(k_) > 0.01) {
      point.logs += h.log() * (1.0 / k_);
    } else if (k_ == 0.0) {
      point.logs -= far * drop_;
    } else {
      const ArrayXd loss = std::abs(k_) * far * drop_;
      point.logs += (loss < 0.5).select((-loss).log1p(), h.log()) / k_;
    }
    if (!is_normalised_) return point;
    const double top = point.logs.maxCoeff();
    point.masses = exponentials(point.logs - top);
    const double total = point.masses.sum();
    point.masses *= 1.0 / total;
    point.log_total = top + std::log(total);
    point.logs -= point.log_total;
    return point;
  }

  /// The logarithm of dt/dx, up to a constant.
  [[nodiscard]] double log_slowness(double x) const {
    const double of_shares = log_share(x) + log_share(-x);
    if (!is_normalised_) return of_shares;
    const auto known = log_totals_.find(x);
    return of_shares - 2.0 * k_ * (known != log_totals_.end() ? known->second : at(x).log_total);
  }

  /// In the L^(1/k) metric if there is one, and else in Fisher's.
  [[nodiscard]] double speed(double x) {
    const Point point = at(x);
    log_totals_.emplace(x, point.log_total);
    // The derivatives of the logarithms by x, up to their sign.
    ArrayXd scores =
        std::exp(log_share(x) + log_share(-x)) * (2.0 * rises_ - 1.0) * drop_ / point.h;
    if (is_normalised_) scores -= (point.masses * scores).sum();
    const double p = k_ > 0.0 && k_ <= 1.0 ? 1.0 / k_ : 2.0;
    if ((scores == 0.0).all()) return 0.0;
    return std::exp(log_of_sum(point.logs + p * scores.abs().max(1e-300).log()) / p);
  }

  /// Whether a mass that matters changes beyond the edges. For k > 0 it would be too small to.
  [[nodiscard]] bool is_out_of_reach() const {
    constexpr double negligible_log = -80.0;
    const ArrayXd most = from_.max(to_);
    return (-k_ * (to_ - from_).abs() > most_change && most > most.maxCoeff() + negligible_log)
        .any();
  }

 private:
  static constexpr double most_change = 650.0;  ///< In x, for s to stay clear of underflow.

  double k_;
  bool is_normalised_;
  ArrayXd from_;
  ArrayXd to_;
  ArrayXd rises_;                        ///< 1 where mass^k is greater at the end, and else 0.
  ArrayXd greater_;                      ///< The logarithm of the mass at that end.
  ArrayXd ratio_;                        ///< Of the lesser mass^k to the greater.
  ArrayXd drop_;                         ///< (1 - ratio) / |k|
  std::map<double, double> log_totals_;  ///< Where `speed` has been, as the clock mostly goes too.
};

}  // namespace

Geodesic alpha_geodesic_of_logs(std::span<const double> from, std::span<const double> to,
                                double alpha, Masses masses, std::span<const double> times) {
  MassLine line(from, to, alpha, masses);
  if (line.is_out_of_reach())
    throw NumericalError("at this alpha, the powers of the masses differ too much for doubles");
  const std::vector<double> edges = line.edges();
  double top = -INFINITY;
  for (const double x : edges) top = std::max(top, line.log_slowness(x));
  const auto slowness = [&](double x) { return std::exp(line.log_slowness(x) - top); };
  const AdaptiveRule length(AdaptiveRule::pointwise([&](double x) { return line.speed(x); }), edges,
                            length_tolerance);
  const AdaptiveRule clock(AdaptiveRule::pointwise(slowness), edges, clock_tolerance);
  if (!(clock.error() < 1e-6 && length.error() * std::min(length.integral(), 1.0) < 1e-6))
    throw NumericalError("the geodesic turns too sharply to be resolved");
  Geodesic result{Matrix(times.size(), from.size()), length.integral()};
  for (std::size_t n = 0; n < times.size(); ++n) {
    const double t = times[n];
    const ArrayXd logs = t == 0.0 || t == 1.0 ? as_vector(t == 0.0 ? from : to).array().eval()
                                              : line.at(clock.quantile(t)).logs;
    std::ranges::copy(exponentials(logs), result.path.row(n).begin());
  }
  return result;
}

}  // namespace fisherflow
