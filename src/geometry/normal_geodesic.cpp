#include "geometry/normal_geodesic.hpp"

#include <Eigen/SVD>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;
using Eigen::Index;

// The law N(m, S) in d variables lifts to the positive matrices F F^T of size 2d + 1, with
//
//         | I                0   0 |  | S^(-1/2)            |
//     F = | m^T              1   0 |  |           1         |,     K any antisymmetric matrix.
//         | K - m m^T / 2   -m   I |  |             S^(1/2) |
//
// Geodesics of laws are the shadows of those geodesics of matrices that are orthogonal to the
// changes of K. N(0, I) lifts to the identity, from which the squared distance is the sum of the
// squared logarithms of F's singular values. So only K has to be found, which minimises that.
class Lift {
 public:
  /// S is diagonal, with these deviations.
  Lift(const VectorXd& mean, const VectorXd& deviations)
      : d_(mean.size()), deviations_(deviations), base_(MatrixXd::Zero(2 * d_ + 1, 2 * d_ + 1)) {
    const VectorXd scaled = mean.cwiseQuotient(deviations);
    base_.diagonal() << deviations.cwiseInverse(), 1.0, deviations;
    base_.row(d_).head(d_) = scaled.transpose();
    base_.col(d_).tail(d_) = -mean;
    base_.bottomLeftCorner(d_, d_) = -0.5 * outer(mean, scaled);
    // K = 0 would be far from the best where the deviations are far from 1.
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j < i; ++j) {
        const double a = deviations[i] * deviations[i];
        const double b = deviations[j] * deviations[j];
        base_(d_ + 1 + i, j) = -mean[i] * mean[j] / deviations[j] * (1.0 + b) / (2.0 + a + b);
        base_(d_ + 1 + j, i) = -mean[i] * mean[j] / deviations[i] * (1.0 + a) / (2.0 + a + b);
      }
    }
  }

  [[nodiscard]] std::size_t unknowns() const { return static_cast<std::size_t>(d_ * (d_ - 1) / 2); }

  struct Spectrum {
    MatrixXd left;
    MatrixXd right;
    ArrayXd logs;
  };

  /// `twist` is the lower triangle of what is added to K.
  [[nodiscard]] Spectrum spectrum(std::span<const double> twist) const {
    MatrixXd f = base_;
    for (Index i = 0, k = 0; i < d_; ++i) {
      for (Index j = 0; j < i; ++j, ++k) {
        f(d_ + 1 + i, j) += twist[k] / deviations_[j];
        f(d_ + 1 + j, i) -= twist[k] / deviations_[i];
      }
    }
    const Eigen::JacobiSVD<MatrixXd, Eigen::NoQRPreconditioner> svd(
        f, Eigen::ComputeFullU | Eigen::ComputeFullV);
    // The values come in reciprocal pairs, of which the large one is accurate.
    ArrayXd logs = svd.singularValues().array().log();
    logs.tail(d_ + 1) << 0.0, -logs.head(d_).reverse().eval();
    return {svd.matrixU(), svd.matrixV(), logs};
  }

  /// The squared distance. A change of K multiplies F by I + N on the right, where N^2 = 0.
  [[nodiscard]] Expansion expansion(std::span<const double> twist) const {
    const auto [left, right, logs] = spectrum(twist);
    const Index size = logs.size();
    const Eigen::ArrayXXd gaps = logs.replicate(1, size) - logs.transpose().replicate(size, 1);
    const Eigen::ArrayXXd stiffness = (gaps.abs() < 1e-8).select(1.0, gaps / gaps.tanh());
    Expansion result{logs.square().sum(), {}, Matrix(unknowns(), unknowns())};
    MatrixXd stretches(size * size, unknowns());
    MatrixXd forces(size * size, unknowns());
    for (Index i = 0, k = 0; i < d_; ++i) {
      for (Index j = 0; j < i; ++j, ++k) {
        const MatrixXd n = (product(right.row(d_ + 1 + i).transpose(), right.row(j)) -
                            product(right.row(d_ + 1 + j).transpose(), right.row(i))) /
                           (deviations_[i] * deviations_[j]);
        const Eigen::ArrayXXd stretch = n + n.transpose();
        const Eigen::ArrayXXd turn = n - n.transpose();
        result.gradient.push_back(logs.matrix().dot(stretch.matrix().diagonal()));
        stretches.col(k) = stretch.reshaped();
        forces.col(k) = (0.5 * (stiffness * stretch + gaps * turn)).reshaped();
      }
    }
    const MatrixXd hessian = product(stretches.transpose(), forces);
    std::ranges::copy((0.5 * (hessian + hessian.transpose())).eval().reshaped(),
                      result.hessian.values().begin());
    return result;
  }

 private:
  Index d_;
  VectorXd deviations_;
  MatrixXd base_;
};

MatrixXd whitening(const MatrixXd& covariance) {
  Cholesky cholesky;
  if (!cholesky.factor(covariance)) throw NumericalError("a covariance is not positive definite");
  return cholesky.inverse_factor();
}

}  // namespace

// On the hyperboloid, 1 / s and m / s are linear coordinates.
ExactGeodesic hyperbolic_geodesic(double location_weight, double scale_weight, const Ends& ends) {
  const double shift = ends.to[0] - ends.from[0];
  const double chord =
      std::hypot(std::sqrt(location_weight / scale_weight) * shift, ends.to[1] - ends.from[1]);
  const double angle =
      2.0 * std::asinh(0.5 * chord / std::sqrt(ends.from[1]) / std::sqrt(ends.to[1]));
  const auto at = [angle, shift, m0 = ends.from[0], s0 = ends.from[1], s1 = ends.to[1]](double t) {
    if (angle == 0.0) return std::vector{m0, s0};
    const double first = std::sinh((1.0 - t) * angle) / std::sinh(angle) / s0;
    const double second = std::sinh(t * angle) / std::sinh(angle) / s1;
    return std::vector{m0 + shift * second / (first + second), 1.0 / (first + second)};
  };
  return {std::sqrt(scale_weight) * angle, at};
}

MatrixXd unpack_covariance(std::span<const double> theta, long size) {
  MatrixXd matrix(size, size);
  for (long i = 0, k = size; i < size; ++i) {
    for (long j = 0; j <= i; ++j) matrix(i, j) = matrix(j, i) = theta[k++];
  }
  return matrix;
}

void pack_normal(const VectorXd& mean, const MatrixXd& covariance, std::span<double> theta) {
  for (long i = 0, k = mean.size(); i < mean.size(); ++i) {
    theta[i] = mean[i];
    for (long j = 0; j <= i; ++j) theta[k++] = covariance(i, j);
  }
}

ExactGeodesic normal_geodesic(long size, const Ends& ends) {
  // An affine map, x = origin + axes z, makes the start standard and the end's covariance diagonal.
  const MatrixXd identity = MatrixXd::Identity(size, size);
  const MatrixXd whiten = whitening(unpack_covariance(ends.from, size));
  const MatrixXd end_root = solve_general(whitening(unpack_covariance(ends.to, size)), identity);
  const Eigen::JacobiSVD<MatrixXd, Eigen::NoQRPreconditioner> svd(
      product(whiten, end_root), Eigen::ComputeFullU | Eigen::ComputeFullV);
  const MatrixXd axes = solve_general(whiten, svd.matrixU());
  const VectorXd origin = as_vector(ends.from).head(size);
  const Lift lift(
      product(svd.matrixU().transpose(), product(whiten, as_vector(ends.to).head(size) - origin)),
      svd.singularValues());
  std::optional twist(std::vector<double>(lift.unknowns()));
  if (size > 1) {
    const double unit = 1.0 + lift.expansion(*twist).value;
    twist =
        newton_minimum([&](auto trial) { return lift.expansion(trial).divided_by(unit); }, *twist);
  }
  if (!twist) throw NumericalError("the laws are too far apart for their geodesic to be resolved");
  const Lift::Spectrum spectrum = lift.spectrum(*twist);
  const auto at = [=](double t) {
    // The first d + 1 rows of F^t have the triangular factor (S^(-1/2), S^(-1/2) m; 0, 1).
    const MatrixXd r = triangular_factor((t * spectrum.logs).exp().matrix().asDiagonal() *
                                         spectrum.left.topRows(size + 1).transpose());
    const MatrixXd root = product(axes, solve_general(r.topLeftCorner(size, size), identity));
    std::vector<double> theta(ends.from.size());
    pack_normal(origin + product(root, r.col(size).head(size)), outer(root, root), theta);
    return theta;
  };
  return {spectrum.logs.matrix().norm(), at};
}

}  // namespace fisherflow
