#include "fisherflow/filter/ensemble_measures.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

namespace fisherflow {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

}  // namespace

/// Let the nodes on either side of x have the masses a and b, and let x lie a fraction s of the way
/// between them. In units of the spacing, the mass below the first is the trapezoid sum less
/// (b - a) / 12, by Euler and Maclaurin; a density that is linear from a to b adds the rest.
double probability_below(const Cloud& cloud, std::size_t state, double x) {
  const std::span<const double> nodes = cloud.points.row(state);
  const std::span<const double> weights = cloud.weights;
  double below = 0.0;
  double left = -infinity;
  double right = infinity;
#pragma omp simd reduction(+ : below) reduction(max : left) reduction(min : right)
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const double node = nodes[k];
    const double weight = weights[k];
    const double on_left = node <= x ? node : -infinity;
    const double on_right = node <= x ? infinity : node;
    below += node <= x ? weight : 0.0;
    left = on_left > left ? on_left : left;
    right = on_right < right ? on_right : right;
  }
  if (std::isinf(left) || std::isinf(right)) return below;

  double a = 0.0;
  double b = 0.0;
#pragma omp simd reduction(+ : a, b)
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const double weight = weights[k];
    a += nodes[k] == left ? weight : 0.0;
    b += nodes[k] == right ? weight : 0.0;
  }
  const double s = (x - left) / (right - left);
  return below - a / 2.0 - (b - a) / 12.0 + s * (a + s * (b - a) / 2.0);
}

double circular_mean(const Cloud& cloud, std::size_t state, const Range& range) {
  const double middle = 0.5 * (range.lower.at + range.upper.at);
  const double radius = (range.upper.at - range.lower.at) / (2.0 * std::numbers::pi);
  std::complex<double> sum;
  for (std::size_t k = 0; k < cloud.weights.size(); ++k) {
    sum += cloud.weights[k] * std::polar(1.0, (cloud.points(state, k) - middle) / radius);
  }
  return middle + radius * std::arg(sum);
}

double hellinger_distance(const Cloud& truth, std::span<const double> log_density) {
  double own_mass = 0.0;
  double overlap = 0.0;
  double other_mass = 0.0;
  for (std::size_t k = 0; k < log_density.size(); ++k) {
    if (!(truth.weights[k] > 0.0) || !std::isfinite(truth.log_density[k])) continue;
    const double root_ratio = std::exp(0.5 * (log_density[k] - truth.log_density[k]));
    own_mass += truth.weights[k];
    overlap += truth.weights[k] * root_ratio;
    other_mass += truth.weights[k] * root_ratio * root_ratio;
  }
  // Mass that q lacks here lies elsewhere, and counts. An excess is an error of quadrature, which
  // would hide a distance.
  const double affinity = overlap / std::sqrt(own_mass * std::max(other_mass, 1.0));
  return std::isnan(affinity) ? 1.0 : std::sqrt(std::max(0.0, 1.0 - affinity));
}

/// With S the mean of the covariances A and B, and m the difference of the means, the affinity is
/// (det A det B)^(1/4) / (det S)^(1/2) exp(-m^T S^-1 m / 8).
double normal_hellinger_distance(const Moments& truth, const Moments& other) {
  using Factor = Eigen::LLT<Eigen::MatrixXd>;
  const auto d = static_cast<Eigen::Index>(truth.mean.size());
  const Eigen::Map<const Eigen::MatrixXd> first(truth.covariance.values().data(), d, d);
  const Eigen::Map<const Eigen::MatrixXd> second(other.covariance.values().data(), d, d);
  const Factor a(Eigen::MatrixXd{first});
  const Factor b(Eigen::MatrixXd{second});
  if (a.info() != Eigen::Success) return std::numeric_limits<double>::quiet_NaN();
  if (b.info() != Eigen::Success) return 1.0;

  const Factor s(Eigen::MatrixXd{0.5 * (first + second)});
  const auto log_root = [](const Factor& f) {
    return f.matrixLLT().diagonal().array().log().sum();
  };
  const Eigen::VectorXd m = Eigen::Map<const Eigen::VectorXd>(truth.mean.data(), d) -
                            Eigen::Map<const Eigen::VectorXd>(other.mean.data(), d);
  const double log_affinity =
      0.5 * (log_root(a) + log_root(b)) - log_root(s) - m.dot(s.solve(m)) / 8.0;
  return std::sqrt(std::max(0.0, -std::expm1(log_affinity)));
}

double squared_covariance_error(const Matrix& truth, const Matrix& other) {
  double sum = 0.0;
  for (std::size_t i = 0; i < truth.rows(); ++i) {
    for (std::size_t j = 0; j < truth.columns(); ++j) {
      const double difference = other(i, j) - truth(i, j);
      if (difference != 0.0) sum += difference * difference / (truth(i, i) * truth(j, j));
    }
  }
  return sum / static_cast<double>(truth.values().size());
}

}  // namespace fisherflow
