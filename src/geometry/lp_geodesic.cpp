// With f = mass^(1/p), laws are the positive part of the unit sphere of L^p, and a curve's speed is
// p |df/dt|_p.
#include <fmt/format.h>

#include <array>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/lagrange.hpp"
#include "geometry/trace.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXXd;
using Eigen::Index;

constexpr double path_tolerance = 5e-7;
constexpr Index most_segments = 2048;
constexpr double most_work = 3e8;  ///< Entries times segments squared, for one step.

/// Through exp and log, which Eigen vectorises.
ArrayXXd raised(const ArrayXXd& values, double exponent) {
  return (exponent * values.abs().max(1e-300).log()).max(-700.0).exp();
}

/// Each column is a point of the sphere.
class Polygon {
 public:
  Polygon(const Ends& ends, double p) : p_(p), f_(std::ssize(ends.from), 2) {
    f_ << as_vector(ends.from).array().pow(1.0 / p), as_vector(ends.to).array().pow(1.0 / p);
  }

  [[nodiscard]] Index segments() const { return f_.cols() - 1; }

  /// By the cubic through the nearest corners.
  [[nodiscard]] ArrayXd at(double t) const {
    const double place = t * static_cast<double>(segments());
    const Index count = std::min<Index>(4, f_.cols());
    const Index first = std::clamp<Index>(static_cast<Index>(place) - 1, 0, f_.cols() - count);
    ArrayXd sum = ArrayXd::Zero(f_.rows());
    constexpr std::array corners{0.0, 1.0, 2.0, 3.0};
    for (Index j = 0; j < count; ++j)
      sum +=
          lagrange_weight(std::span(corners).first(count), j, place - static_cast<double>(first)) *
          f_.col(first + j);
    return on_sphere(sum);
  }

  void halve_segments() {
    ArrayXXd finer(f_.rows(), 2 * segments() + 1);
    for (Index k = 0; k < finer.cols(); ++k)
      finer.col(k) = at(static_cast<double>(k) / static_cast<double>(finer.cols() - 1));
    f_ = finer;
  }

  /// Lowers the sum of |segment|^p, and returns the length.
  double relax() {
    constexpr int most_steps = 300;
    double length = length_of(f_);
    for (int count = 0; count < most_steps; ++count) {
      ArrayXXd step = descent();
      ArrayXXd trial;
      double shorter = INFINITY;
      for (; step.abs().maxCoeff() > 1e-13; step *= 0.5) {
        trial = on_sphere(f_ + step);
        shorter = length_of(trial);
        if (shorter <= length) break;
      }
      if (!(shorter <= length)) return length;
      const double moved = (raised(trial, p_) - raised(f_, p_)).abs().colwise().sum().maxCoeff();
      f_ = trial;
      length = shorter;
      if (moved < 0.02 * path_tolerance) return length;
    }
    throw NumericalError("the search for the shortest path did not converge");
  }

 private:
  [[nodiscard]] ArrayXXd on_sphere(const ArrayXXd& z) const {
    return z.abs().rowwise() / raised(z, p_).colwise().sum().pow(1.0 / p_);
  }

  [[nodiscard]] ArrayXXd velocities(const ArrayXXd& f) const {
    return static_cast<double>(segments()) * (f.rightCols(segments()) - f.leftCols(segments()));
  }

  [[nodiscard]] double length_of(const ArrayXXd& f) const {
    const ArrayXXd v = velocities(f);
    const double top = v.abs().maxCoeff();
    return p_ * top *
           std::pow(raised(v / top, p_).sum() / static_cast<double>(segments()), 1.0 / p_);
  }

  /// Newton's step along the sphere, less the sphere's curvature. Each entry is then a chain of
  /// springs between fixed ends, whose response to a force is known in closed form: a force at
  /// corner k moves corner j <= k by R_j (R_end - R_k) / R_end, with R the summed compliances.
  /// The entries are coupled only by one normal force at each corner.
  [[nodiscard]] ArrayXXd descent() const {
    const Index inner = segments() - 1;
    ArrayXXd v = velocities(f_);
    const double unit = v.abs().maxCoeff();
    v /= unit;
    const ArrayXXd tension = v.sign() * raised(v, p_ - 1.0);
    // A spring at rest would be slack for p > 2, and rigid for p < 2.
    const ArrayXXd slowest =
        (0.3 / static_cast<double>(segments())) * v.abs().rowwise().maxCoeff() +
        1e-6 * f_.rowwise().maxCoeff() + 1e-20;
    ArrayXXd compliance =
        raised(v.abs().max(slowest.replicate(1, segments())), 2.0 - p_).min(1e100) /
        std::max(p_ - 1.0, 1.0);
    ArrayXXd before = compliance.leftCols(inner);
    ArrayXXd after = compliance.rightCols(inner);
    for (Index k = 1; k < inner; ++k) {
      before.col(k) += before.col(k - 1);
      after.col(inner - 1 - k) += after.col(inner - k);
    }
    after.colwise() /= compliance.rowwise().sum().eval();
    const auto response = [&](const ArrayXXd& force) {
      ArrayXXd left = before * force;
      ArrayXXd right = ArrayXXd::Zero(f_.rows(), inner);
      for (Index k = 1; k < inner; ++k) {
        left.col(k) += left.col(k - 1);
        right.col(inner - 1 - k) =
            right.col(inner - k) + after.col(inner - k) * force.col(inner - k);
      }
      return (after * left + before * right).eval();
    };
    const ArrayXXd normal = raised(f_.middleCols(1, inner), p_ - 1.0);
    const ArrayXXd pull = tension.rightCols(inner) - tension.leftCols(inner);
    Cholesky coupling;  // It reads only the lower triangle.
    if (!coupling.factor(
            product((normal * after).matrix().transpose(), (normal * before).matrix()))) {
      throw NumericalError(fmt::format("the shortest path cannot be resolved at p = {}", p_));
    }
    const ArrayXd push =
        coupling.solve((normal * response(pull)).colwise().sum().transpose().matrix());
    ArrayXXd step = ArrayXXd::Zero(f_.rows(), f_.cols());
    step.middleCols(1, inner) = (unit / static_cast<double>(segments())) *
                                response(pull - normal.rowwise() * push.transpose());
    return step;
  }

  double p_;
  ArrayXXd f_;
};

Geodesic join(const Ends& ends, double p, std::span<const double> times) {
  Polygon polygon(ends, p);
  Geodesic result{Matrix(times.size(), ends.from.size())};
  Eigen::Map<ArrayXXd> path(result.path.values().data(), std::ssize(ends.from), std::ssize(times));
  if (ends.from == ends.to) {
    path.colwise() = as_vector(ends.from).array();
    return result;
  }
  double coarse = 0.0;
  for (bool is_last = false; !is_last;) {
    polygon.halve_segments();
    const double length = polygon.relax();
    const double distance = length + (length - coarse) / 3.0;  // The error falls as 1 / segments^2.
    result.error_estimate = std::abs(distance - result.distance);
    for (Index k = 0; k < path.cols(); ++k) {
      const ArrayXd masses = raised(polygon.at(times[static_cast<std::size_t>(k)]), p);
      result.error_estimate = std::max(result.error_estimate, (masses - path.col(k)).abs().sum());
      path.col(k) = masses;
    }
    coarse = length;
    result.distance = distance;
    const double next_work =
        4.0 * static_cast<double>(path.rows() * polygon.segments() * polygon.segments());
    is_last =
        polygon.segments() >= 16 && (result.error_estimate < path_tolerance ||
                                     polygon.segments() == most_segments || next_work > most_work);
  }
  return result;
}

/// f'' = -lambda f^(p-1) |f'|^(2-p), with the lambda that keeps f on the sphere.
Geodesic shoot(const Ends& ends, double p, std::span<const double> times) {
  const Index size = std::ssize(ends.from);
  const ArrayXd f0 = as_vector(ends.from).array().pow(1.0 / p);
  const ArrayXd v0 =
      as_vector(ends.velocity).array() * f0 / (p * as_vector(ends.from).array().max(1e-300));
  const double unit = std::max(v0.abs().maxCoeff(), 1e-100);
  const double speed = p * unit * std::pow(raised(v0 / unit, p).sum(), 1.0 / p);
  CurveEquation equation{.start = std::vector(f0.begin(), f0.end()), .tolerance = 1e-11};
  equation.start.insert(equation.start.end(), v0.begin(), v0.end());
  equation.start.push_back(0.0);
  equation.scales.assign(ends.from.size(), 1.0);
  equation.scales.resize(equation.start.size(), unit);
  equation.system.rate = [&](double /*t*/, std::span<const double> y, std::span<double> rate) {
    const ArrayXd f = as_vector(y).head(size);
    const ArrayXd v = as_vector(y).segment(size, size);
    const ArrayXd normal = raised(f, p - 1.0);
    const ArrayXd give = normal * raised((v / unit).square() + 1e-16, 1.0 - p / 2.0).min(1e200);
    const double bend = (p - 1.0) * (raised(f, p - 2.0) * v.square()).sum();
    Eigen::Map<ArrayXd>(rate.data(), 2 * size + 1) << v, -bend / (normal * give).sum() * give,
        speed;
    return true;
  };
  equation.system.halts = [&](double /*t*/, std::span<const double> y) {
    return as_vector(y).head(size).minCoeff() < -1e-12;
  };
  equation.point = [&](std::span<const double> y) {
    const ArrayXd masses = as_vector(y).head(size).array().abs().pow(p);
    return std::vector(masses.begin(), masses.end());
  };
  equation.ending = [&](double t, std::span<const double> y) {
    if (as_vector(y).head(size).minCoeff() < 0.0)
      return leaves_simplex(t, y.first(ends.from.size()));
    return fmt::format("the path cannot be followed past t = {:.6g}", t);
  };
  return trace(equation, times);
}

}  // namespace

Geodesic lp_geodesic(const Ends& ends, double p, std::span<const double> times) {
  return ends.to.empty() ? shoot(ends, p, times) : join(ends, p, times);
}

}  // namespace fisherflow
