// A law in several variables is integrated over u, with y = centre + factor sinh(u). Even heavy
// tails then fall exponentially, and the trapezoid rule converges geometrically.
#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "geometry/integrators.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr double scan_step = 0.5;
constexpr double first_reach = 5.0;
constexpr std::size_t most_nodes = 4'000'000;
constexpr std::size_t panel_order = 8;
constexpr double negligible = 1e-22;

/// Nodes with less probability are left out of the law.
constexpr double unseen = 1e-30;

std::vector<double> steps(double first, double last, double step) {
  std::vector<double> values;
  for (double u = first; u <= last; u += step) values.push_back(u);
  return values;
}

Rule trapezoid(const std::vector<std::vector<double>>& axes) {
  std::vector<Rule> factors;
  for (const std::vector<double>& axis : axes) {
    factors.push_back({Matrix(1, axis.size()), std::vector(axis.size(), axis[1] - axis[0])});
    std::ranges::copy(axis, factors.back().nodes.values().begin());
  }
  return tensor_product(factors);
}

Law without_empty_nodes(const Law& law) {
  std::vector<std::size_t> kept;
  for (std::size_t n = 0; n < law.probabilities.size(); ++n) {
    if (law.probabilities[n] > unseen) kept.push_back(n);
  }
  Law result{Matrix(law.points.rows(), kept.size()), {}, {}, law.log_mass};
  for (const std::size_t n : kept) {
    for (std::size_t i = 0; i < law.points.rows(); ++i)
      result.points(i, result.volumes.size()) = law.points(i, n);
    result.probabilities.push_back(law.probabilities[n]);
    result.volumes.push_back(law.volumes[n]);
  }
  return result;
}

/// Finds where one law lies, and then resolves it.
class Search {
 public:
  Search(const Program& log_density, std::size_t variables, std::span<const double> parameters)
      : log_density_(log_density), parameters_(parameters), size_(static_cast<long>(variables)) {
    const double last_reach = variables < 3 ? 32.0 : 14.0;
    for (const double reach : {first_reach, last_reach}) {
      if (scan_to(reach) <= (reach == last_reach ? 1e-10 : negligible)) return;
      centre_.setZero();
      factor_.setIdentity();
    }
    cannot_normalise();
  }

  [[nodiscard]] Law resolve(const Surfaces& surfaces) const {
    Surfaces in_u;
    if (surfaces)
      in_u = [&](const Matrix& u, Matrix& values) { surfaces(law_on({u, {}}).points, values); };
    // Each refinement raises the error to at least this power.
    const double refinement = surfaces ? 2.0 : 1.5;
    double last_mass = NAN;
    for (double step = surfaces ? scan_step : scan_step / 2.0;; step /= refinement) {
      std::vector<std::vector<double>> axes;
      for (const auto& [first, last] : box_) axes.push_back(steps(first, last, step));
      const Law law = law_on(surfaces ? piecewise_rule(axes, panel_order, in_u) : trapezoid(axes));
      if (std::abs(law.log_mass - last_mass) < 1e-8 + 1e-14 * std::abs(last_mass))
        return without_empty_nodes(law);
      if (static_cast<double>(law.volumes.size()) * std::pow(refinement, size_) > most_nodes)
        throw NumericalError("the density is too rough to integrate");
      last_mass = law.log_mass;
    }
  }

 private:
  /// Settles the frame, and the box that holds the mass. Returns the most mass at a node of the
  /// rim.
  double scan_to(double reach) {
    constexpr int most_moves = 60;  // Between far modes the frame never comes to rest.
    const Rule scan = trapezoid(std::vector(size_, steps(-reach, reach, scan_step)));
    Law law;
    try {
      law = law_on(scan);
    } catch (const NumericalError&) {  // A wider scan may find the mass.
      if (reach == first_reach) return INFINITY;
      throw;
    }
    for (int moves = 0; moves < most_moves && recentre(scan, law); ++moves, law = law_on(scan)) {
      if (!(factor_.norm() < 1e100 && law.log_mass < 1e15)) cannot_normalise();
    }
    box_.assign(size_, {0.0, 0.0});
    double rim = 0.0;
    for (std::size_t n = 0; n < scan.weights.size(); ++n) {
      for (long i = 0; i < size_ && law.probabilities[n] > negligible; ++i) {
        const double u = scan.nodes(i, n);
        if (std::abs(u) == reach) rim = std::max(rim, law.probabilities[n]);
        box_[i] = {std::min(box_[i].first, u - scan_step), std::max(box_[i].second, u + scan_step)};
      }
    }
    return rim;
  }

  /// A rule without weights gets only its points.
  [[nodiscard]] Law law_on(const Rule& rule) const {
    using Row = Eigen::Map<Eigen::ArrayXd>;
    const auto count = static_cast<long>(rule.nodes.columns());
    Law law{points_with(size_, count, parameters_), {}, rule.weights};
    for (long i = 0; i < size_; ++i) std::ranges::fill(law.points.row(i), centre_[i]);
    for (long j = 0; j < size_; ++j) {
      const Eigen::ArrayXd half = 0.5 * as_vector(rule.nodes.row(j)).array().exp();
      const Eigen::ArrayXd sinh = half - 0.25 / half;
      for (long i = j; i < size_; ++i) Row(law.points.row(i).data(), count) += factor_(i, j) * sinh;
      if (!law.volumes.empty())
        Row(law.volumes.data(), count) *= factor_(j, j) * (2.0 * half - sinh);
    }
    if (law.volumes.empty()) return law;
    Matrix logs;
    log_density_.evaluate(0.0, law.points, logs);
    weigh_nodes(logs.values(), law);
    return law;
  }

  /// Moves the frame so that u has mean 0 and a spread near 1. Returns false if it has already.
  bool recentre(const Rule& scan, const Law& law) {
    constexpr double spread = 0.8;
    const auto count = std::ssize(law.probabilities);
    const MatrixXd u =
        Eigen::Map<const MatrixXd>(scan.nodes.values().data(), count, size_).transpose();
    VectorXd mean = u * as_vector(law.probabilities);
    // A law that one node holds is narrower than the step.
    MatrixXd covariance =
        gram(u, mean, as_vector(law.probabilities), negligible) / (spread * spread);
    covariance.diagonal().array() += std::pow(scan_step / 3.0, 2);
    Cholesky cholesky;
    if (!cholesky.factor(covariance)) cannot_normalise();
    MatrixXd root = covariance * cholesky.inverse_factor().transpose();
    // Heavy tails can give a wide spread to a law whose peak is not resolved.
    if (long peak = 0; as_vector(law.probabilities).maxCoeff(&peak) > std::pow(0.35, size_)) {
      mean = u.col(peak);
      root *= std::min(1.0, 0.5 / root.diagonal().minCoeff());
    } else if (mean.norm() < 1.0 && root.diagonal().minCoeff() > 0.6 &&
               root.diagonal().maxCoeff() < 4.0) {
      return false;
    }
    centre_ += factor_ * mean.array().sinh().matrix();
    factor_ = product(factor_ * mean.array().cosh().matrix().asDiagonal(), root);
    return true;
  }

  const Program& log_density_;
  std::span<const double> parameters_;
  long size_;
  VectorXd centre_ = VectorXd::Zero(size_);
  MatrixXd factor_ = MatrixXd::Identity(size_, size_);  ///< Lower triangular.
  std::vector<std::pair<double, double>> box_;
};

}  // namespace

Law law_in_space(const Program& log_density, std::size_t variables,
                 std::span<const double> parameters, const Surfaces& surfaces) {
  return Search(log_density, variables, parameters).resolve(surfaces);
}

}  // namespace fisherflow
