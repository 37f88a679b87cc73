#include "projection/lattice/frame_velocity.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "projection/lattice/far_walls.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// A block's coordinates, gradients and velocities stay in the first-level cache.
constexpr Index block_size = 192;

/// Coefficients may be undefined at nodes that hold less than this in all.
constexpr double tolerated_mass = 1e-7;

/// The same if there are walls, beyond which formulas need not hold. `FarWalls` ends a run sooner.
constexpr double tolerated_beyond_walls = 1e-2;

template <class Values>
void zero_where_not_finite(Values&& values) {
  values = values.array().isFinite().select(values, 0.0);
}

/// The motion whose own transport changes the mean and the covariance at the given rates. With the
/// covariance R R^T, the turn is R T R^-1, where T is lower triangular and T + T^T is the rate
/// as R sees it.
FrameMotion matching_motion(const VectorXd& mean, const MatrixXd& covariance,
                            const VectorXd& mean_rate, const MatrixXd& covariance_rate) {
  Cholesky cholesky;
  if (!cholesky.factor(covariance)) return {mean * NAN, covariance * NAN};
  const MatrixXd whiten = cholesky.inverse_factor();
  MatrixXd half = outer(product(whiten, covariance_rate), whiten).triangularView<Eigen::Lower>();
  half.diagonal() /= 2.0;
  const MatrixXd turn = product(outer(covariance, whiten), product(half, whiten));
  return {mean_rate - turn * mean, turn.triangularView<Eigen::Lower>()};
}

}  // namespace

FrameVelocity::FrameVelocity(const Model& model, std::shared_ptr<const Chart> chart)
    : model_(model), chart_(std::move(chart)), has_walls_(!FarWalls(model, *chart_).empty()) {
  const std::size_t d = model.dimension();
  constant_spread_.setZero(static_cast<Index>(d), static_cast<Index>(d));
  std::vector<Expr> velocity;
  std::vector<Expr> varying;
  Expr score = -chart_->killing;
  for (std::size_t i = 0; i < d; ++i) {
    Expr divergence;
    Expr diffusive;
    for (std::size_t j = 0; j < d; ++j) {
      const Expr spread = 0.5 * chart_->diffusion[i][j];
      divergence = divergence + derivative(spread, Expr::variable(j));
      diffusive = diffusive + spread * Expr::variable(d + j);
      if (const std::optional<double> value = spread.constant()) {
        constant_spread_(i, j) = *value;
      } else if (j <= i) {
        varying.push_back(i == j ? spread : 2.0 * spread);
        varying_entries_.push_back({static_cast<Index>(i), static_cast<Index>(j)});
      }
    }
    const Expr push = chart_->drift[i] - divergence;
    velocity.push_back(push - diffusive);
    score = score - derivative(push, Expr::variable(i)) +
            (divergence - velocity[i]) * Expr::variable(d + i);
  }
  if (kills()) velocity.push_back(chart_->killing);
  velocity_ = Program(velocity);
  score_ = Program({score});
  varying_spread_ = Program(varying);
}

template <class Use>
void FrameVelocity::for_blocks(const Program& program, double t, const AffineFrame& frame,
                               const NodalDensity& density, const Use& use) const {
  const Index d = frame.origin.size();
  const MatrixXd back = frame.inverse();
  const MatrixXd forth = frame.matrix.transpose();
  MatrixXd variables(block_size, 2 * d);
  MatrixXd values(block_size, program.outputs());
  std::vector<const double*> in;
  std::vector<double*> out;
  for (Index i = 0; i < variables.cols(); ++i) in.push_back(variables.col(i).data());
  for (Index i = 0; i < values.cols(); ++i) out.push_back(values.col(i).data());
  for (Index first = 0; first < density.masses.size(); first += block_size) {
    const Index count = std::min(block_size, density.masses.size() - first);
    for (Index i = 0; i < d; ++i) {
      auto y = variables.col(i).head(count);
      y.setConstant(frame.origin[i]);
      y.noalias() += as_rows(density.z).block(first, 0, count, i + 1) * forth.col(i).head(i + 1);
      variables.col(d + i).head(count).noalias() =
          density.slopes.block(first, i, count, d - i) * back.col(i).tail(d - i);
    }
    program.evaluate(t, in, out, static_cast<std::size_t>(count));
    use(first, values.topRows(count));
  }
}

void FrameVelocity::transport(double t, const AffineFrame& frame, const NodalDensity& density,
                              NodeTransport& result) const {
  const Index d = frame.origin.size();
  const auto z = as_rows(density.z);
  const MatrixXd back = frame.inverse().transpose();
  result.velocity.resize(z.rows(), d);
  result.killing.resize(kills() ? z.rows() : 0);
  result.fault.reset();
  double undefined = 0.0;
  const double tolerated = has_walls_ ? tolerated_beyond_walls : tolerated_mass;
  // The means of z, and of J, times 1 in the last column and z in the others.
  MatrixXd squares = MatrixXd::Zero(d, d + 1);
  MatrixXd fluxes = MatrixXd::Zero(d, d + 1);
  VectorXd lever(block_size);
  for_blocks(velocity_, t, frame, density, [&](Index first, auto values) {
    const Index count = values.rows();
    for (Index n = std::isfinite(values.sum()) ? count : 0; n < count; ++n) {
      if (values.row(n).allFinite()) continue;
      values.row(n).setZero();
      if ((undefined += std::abs(density.masses[first + n])) > tolerated && !result.fault) {
        result.fault = frame.origin + frame.matrix * z.row(first + n).transpose();
      }
    }
    auto velocity = result.velocity.middleRows(first, count);
    for (Index i = 0; i < d; ++i) {
      velocity.col(i).noalias() = values.leftCols(i + 1) * back.col(i).head(i + 1);
    }
    if (kills()) result.killing.segment(first, count) = values.col(d);
    for (Index j = 0; j <= d; ++j) {
      auto weights = lever.head(count);
      weights = density.masses.segment(first, count);
      if (j < d) weights.array() *= z.col(j).segment(first, count).array();
      const Index rows = std::min(j + 1, d);
      squares.col(j).head(rows).noalias() += z.block(first, 0, count, rows).transpose() * weights;
      fluxes.col(j).noalias() += velocity.transpose() * weights;
    }
  });
  const VectorXd mean = squares.col(d);
  VectorXd mean_rate = fluxes.col(d);
  MatrixXd half_rate = fluxes.leftCols(d) - mean_rate * mean.transpose();
  if (kills()) {
    result.loss = (density.masses * result.killing).sum();
    result.killing -= result.loss;
    const MatrixXd centred = (z.rowwise() - mean.transpose()).transpose();
    const MatrixXd losses = centred * (density.masses * result.killing).matrix().asDiagonal();
    mean_rate -= losses.rowwise().sum();
    half_rate -= 0.5 * outer(losses, centred);
  }
  const MatrixXd second = squares.leftCols(d).selfadjointView<Eigen::Upper>();
  result.motion = matching_motion(mean, second - mean * mean.transpose(), mean_rate,
                                  half_rate + half_rate.transpose());
}

FrameVelocity::Spread FrameVelocity::spread(double t, const AffineFrame& frame,
                                            const Matrix& z) const {
  Spread result;
  result.owner_ = this;
  result.back_ = frame.inverse();
  result.varying_.reshape(0, z.columns());
  if (varying_entries_.empty()) return result;
  varying_spread_.evaluate(t, frame.to_states(z), result.varying_);
  for (double& value : result.varying_.values()) value = std::isfinite(value) ? value : 0.0;
  return result;
}

ArrayXd FrameVelocity::Spread::contract(const MatrixXd& with) const {
  ArrayXd sum = ArrayXd::Constant(static_cast<Index>(varying_.columns()),
                                  owner_->constant_spread_.cwiseProduct(with).sum());
  for (std::size_t k = 0; k < varying_.rows(); ++k) {
    const auto [i, j] = owner_->varying_entries_[k];
    sum += 0.5 * (with(i, j) + with(j, i)) * as_vector(varying_.row(k)).array();
  }
  return sum;
}

ArrayXd FrameVelocity::Spread::operator()(Index i, Index j) const {
  return contract(back_.row(i).transpose() * back_.row(j));
}

ArrayXd FrameVelocity::Spread::trace() const { return contract(product(back_.transpose(), back_)); }

ArrayXd FrameVelocity::first_order_score(double t, const AffineFrame& frame,
                                         const NodalDensity& density,
                                         const FrameMotion& motion) const {
  ArrayXd score(density.masses.size());
  for_blocks(score_, t, frame, density, [&](Index first, auto values) {
    zero_where_not_finite(values);
    score.segment(first, values.rows()) = values.col(0);
  });
  for (Index i = 0; i < motion.shift.size(); ++i) {
    const VectorXd turned = as_rows(density.z) * motion.turn.row(i).transpose();
    score += (motion.shift[i] + turned.array()) * density.slopes.col(i).array();
  }
  return score + motion.turn.trace();
}

}  // namespace fisherflow
