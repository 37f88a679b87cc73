// Alpha-geodesics of measures are straight lines in mass^k, with k = (1 - alpha) / 2. Those of laws
// are the same lines, normalised and retimed. Here they are followed from a velocity.
#include "fisherflow/geometry/geodesic.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "fisherflow/family/deformed.hpp"
#include "fisherflow/numerics/divergences.hpp"
#include "geometry/trace.hpp"

namespace fisherflow {
namespace {

class Line {
 public:
  Line(const Ends& ends, double alpha, Masses masses)
      : k_((1.0 - alpha) / 2.0), is_normalised_(masses == Masses::probabilities) {
    for (std::size_t n = 0; n < ends.from.size(); ++n) {
      start_.push_back(embed(ends.from[n]));
      const double velocity = ends.velocity[n];
      slope_.push_back(velocity == 0.0 ? 0.0 : velocity * std::pow(ends.from[n], k_ - 1.0));
    }
  }

  struct Point {
    std::vector<double> masses;
    double pace = 1.0;   ///< ds/dt
    double speed = 0.0;  ///< Length for each unit of s.
  };

  [[nodiscard]] Point at(double s) const {
    Point point;
    const std::vector<double> f = heights(s);
    double growth = 0.0;
    for (std::size_t n = 0; n < f.size(); ++n) {
      const double u = start_[n] + s * slope_[n];
      const double mass =
          is_near_log() ? exp_q(u, 1.0 - k_) : std::pow(std::max(f[n], 0.0), 1.0 / k_);
      point.masses.push_back(mass);
      growth += slope_[n] * (f[n] > 0.0 ? mass / f[n] : k_ == 1.0 ? 1.0 : 0.0);
    }
    const double total =
        is_normalised_ ? std::reduce(point.masses.begin(), point.masses.end()) : 1.0;
    growth = is_normalised_ ? growth / total : 0.0;
    for (double& mass : point.masses) mass /= total;
    point.pace = std::pow(total, 2.0 * k_);

    // f times the score.
    std::vector<double> rates(f.size());
    for (std::size_t n = 0; n < f.size(); ++n) rates[n] = std::abs(slope_[n] - f[n] * growth);
    if (k_ > 0.0 && k_ <= 1.0) {
      const double top = std::max(std::ranges::max(rates), 1e-300);
      for (const double rate : rates) point.speed += std::pow(rate / top, 1.0 / k_);
      point.speed = top * std::pow(point.speed / total, k_);
    } else {
      for (std::size_t n = 0; n < f.size(); ++n)
        point.speed += point.masses[n] * std::pow(rates[n] / f[n], 2);
      point.speed = std::sqrt(point.speed);
    }
    return point;
  }

  /// mass^k before normalisation.
  [[nodiscard]] std::vector<double> heights(double s) const {
    std::vector<double> f(start_.size());
    for (std::size_t n = 0; n < f.size(); ++n)
      f[n] = k_ * (start_[n] + s * slope_[n]) + (is_near_log() ? 1.0 : 0.0);
    return f;
  }

 private:
  /// There mass^k / k would lose digits, and elsewhere its q-logarithm would lose small masses.
  [[nodiscard]] bool is_near_log() const { return std::abs(k_) < 0.01; }
  [[nodiscard]] double embed(double mass) const {
    return is_near_log() ? log_q(mass, 1.0 - k_) : std::pow(mass, k_) / k_;
  }

  double k_;
  bool is_normalised_;
  std::vector<double> start_;
  std::vector<double> slope_;
};

Geodesic shoot(const Ends& ends, double alpha, Masses masses, std::span<const double> times) {
  const Line line(ends, alpha, masses);
  CurveEquation equation{.start = {0.0, 0.0}, .scales = {0.01, 0.01 * line.at(0.0).speed + 1e-100}};
  equation.system.rate = [&](double /*t*/, std::span<const double> y, std::span<double> rate) {
    const Line::Point point = line.at(y[0]);
    rate[0] = point.pace;
    rate[1] = point.pace * point.speed;
    return true;
  };
  equation.system.halts = [&](double /*t*/, std::span<const double> y) {
    return std::ranges::min(line.heights(y[0])) < 0.0;
  };
  equation.point = [&](std::span<const double> y) { return line.at(y[0]).masses; };
  equation.ending = [&](double t, std::span<const double> y) {
    if (alpha < 1.0) return leaves_simplex(t, line.heights(y[0]));
    return fmt::format(
        "the path leaves the simplex at t = {:.6g}, where one entry takes all the mass", t);
  };
  return trace(equation, times);
}

std::vector<double> logs_of(std::vector<double> masses) {
  for (double& mass : masses) mass = std::log(mass);
  return masses;
}

}  // namespace

Geodesic geodesic(const Ends& ends, Connection connection, Masses masses,
                  std::span<const double> times) {
  const bool is_lp = connection.is_finsler && masses == Masses::probabilities;
  if (ends.to.empty())
    return is_lp ? lp_geodesic(ends, connection.p(), times)
                 : shoot(ends, connection.alpha, masses, times);
  Geodesic result = is_lp ? lp_geodesic(ends, connection.p(), times)
                          : alpha_geodesic_of_logs(logs_of(ends.from), logs_of(ends.to),
                                                   connection.alpha, masses, times);
  std::ranges::copy(ends.from, result.path.row(0).begin());
  std::ranges::copy(ends.to, result.path.row(times.size() - 1).begin());
  return result;
}

double fisher_rao_distance(std::span<const double> p, std::span<const double> q) {
  double square = 0.0;
  for (std::size_t n = 0; n < p.size(); ++n) {
    if (p[n] != q[n]) square += std::pow((p[n] - q[n]) / (std::sqrt(p[n]) + std::sqrt(q[n])), 2);
  }
  return fisher_rao_distance(square, 1.0, 1.0);
}

double alpha_divergence(std::span<const double> p, std::span<const double> q, double alpha) {
  double sum = 0.0;
  for (std::size_t n = 0; n < p.size(); ++n) sum += alpha_divergence_term(p[n], q[n], alpha);
  return sum;
}

}  // namespace fisherflow
