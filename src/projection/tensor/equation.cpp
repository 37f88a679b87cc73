#include "projection/tensor/equation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "family/affine_frame.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t budget_size = 6;

}  // namespace

TensorEquation::TensorEquation(const ChartCoefficients& coefficients, const TensorFamily& family,
                               const MovingFrame& first_frame, std::size_t leader,
                               FamilyCoordinates coordinates)
    : coefficients_(coefficients),
      family_(family),
      first_frame_(first_frame),
      dimension_(family.basis().dimension()),
      size_(family.reference().size()),
      absorbs_(coefficients.model().absorbs()),
      in_moments_(coordinates == FamilyCoordinates::moment) {
  note_nodes();
  const Basis& basis = family.basis();
  if (basis.fixed) return;  // The frame of a fixed family stands still.
  const auto add = [&](std::size_t axis, std::optional<std::size_t> with) {
    const std::size_t statistic = with ? basis.quadratic(axis, *with) : Basis::linear(axis);
    motions_.push_back({axis, with, static_cast<Eigen::Index>(statistic)});
  };
  for (std::size_t i = 0; i < dimension_; ++i) {
    if (!basis.axes[i].is_bounded()) add(i, i);
    if (basis.axes[i].span == Span::line) add(i, std::nullopt);
  }
  if (dimension_ == 2 && basis.axes[1 - leader].span == Span::line &&
      basis.axes[leader].span != Span::circle) {
    add(1 - leader, leader);
  }
}

// The frame's unknowns are, in units of the first frame: the squares of its widths, which grow
// evenly under diffusion; the shift of its origin; and the change in the slope of its shear.
std::vector<double> TensorEquation::pack(const VectorXd& theta, const MassBudget& budget) {
  std::vector<double> y = to_vector(whitened(theta));
  if (in_moments_) {
    matched_theta_ = theta;
    matched_eta_ = family_.nodes().values() * family_.nodes().weigh(theta).masses +
                   family_.weight() * (family_.penalty() * theta);
    std::ranges::copy(matched_eta_, y.begin());
  }
  for (const Motion& motion : motions_) y.push_back(motion.with == motion.axis ? 1.0 : 0.0);
  if (absorbs_) {
    y.push_back(budget.log_mass);
    y.insert(y.end(), budget.absorbed.begin(), budget.absorbed.end());
    y.push_back(budget.lifetime);
  }
  return y;
}

VectorXd TensorEquation::theta(std::span<const double> y) {
  const auto head = as_vector(y).head(size_);
  if (family_.whitening().size() > 0) return family_.whitening().transpose() * head;
  if (!in_moments_) return head;
  if (head == matched_eta_) return matched_theta_;
  VectorXd found = matched_theta_;
  if (!family_.match(found, head)) {
    return VectorXd::Constant(size_, std::numeric_limits<double>::quiet_NaN());
  }
  matched_eta_ = head;
  return matched_theta_ = found;
}

MovingFrame TensorEquation::frame(std::span<const double> y) const {
  const Square& first = first_frame_.matrix;
  MovingFrame frame = first_frame_;
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    const std::size_t i = motions_[k].axis;
    const double value = y[size_ + k];
    if (!motions_[k].with) {
      frame.origin[i] += first[i][i] * value;
    } else if (const std::size_t j = *motions_[k].with; j == i) {
      frame.matrix[i][i] *= std::sqrt(value);
    } else {  // The shear is the last motion, so the widths are known.
      frame.matrix[i][j] = (first[i][j] + first[i][i] * value) * frame.matrix[j][j] / first[j][j];
    }
  }
  return frame;
}

MassBudget TensorEquation::budget(std::span<const double> y) const {
  if (!absorbs_) return {};
  const std::span<const double> b = y.last(budget_size);
  return {b[0], {b[1], b[2], b[3], b[4]}, b[5]};
}

MatrixXd TensorEquation::frame_rates(std::span<const double> y) const {
  const Square now = frame(y).matrix;
  const Square& first = first_frame_.matrix;
  MatrixXd rates = MatrixXd::Zero(std::ssize(motions_), std::ssize(motions_));
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    const std::size_t i = motions_[k].axis;
    if (!motions_[k].with) {
      for (std::size_t l = 0; l < motions_.size(); ++l) {
        if (!motions_[l].with) rates(k, l) = now[i][motions_[l].axis] / first[i][i];
      }
    } else if (const std::size_t j = *motions_[k].with; j == i) {
      rates(k, k) = 2.0 * y[size_ + k];
    } else {
      rates(k, k) = now[i][i] / first[i][i] * first[j][j] / now[j][j];
    }
  }
  return rates;
}

void TensorEquation::scales(std::span<const double> y, std::span<double> result) const {
  // Nothing damps an error in the budget, so it is held more tightly than theta.
  for (Eigen::Index k = 0; k < std::ssize(y); ++k)
    result[k] = (k < size_ ? 3.0 : 0.05) * (1.0 + std::abs(y[k]));
  const MatrixXd rates = frame_rates(y);
  for (std::size_t k = 0; k < motions_.size(); ++k) result[size_ + k] = rates(k, k);
}

MatrixXd TensorEquation::whitened(MatrixXd theta) const {
  if (family_.whitening().size() == 0) return theta;
  const auto upper = family_.whitening().transpose().triangularView<Eigen::Upper>();
  if (theta.cols() == 1) return upper.solve(theta.col(0));
  return upper.solve(theta);
}

void TensorEquation::note_nodes() {
  const Nodes& all = nodes();
  const Eigen::Index count = all.weights.size();
  levers_.setOnes(count, 3);
  background_slopes_.setZero(count, 2);
  for (std::size_t i = 0; i < dimension_; ++i) {
    levers_.col(i) = as_vector(all.z.row(i));
    if (family_.basis().fixed) background_slopes_.col(i) = all.offset_slopes[i];
    for (Eigen::Index n = 0; n + std::ssize(all.exits) < count; ++n) {
      background_slopes_(n, i) += family_.basis().axes[i].log_background_slope(levers_(n, i));
    }
  }
  linears_ = levers_;
  linear_slopes_.setOnes(count, 2);
  for (std::size_t i = 0; i < dimension_; ++i) {
    if (family_.basis().axes[i].span != Span::root_half_line) continue;
    linears_.col(i) = (levers_.col(i) + root_softening * root_softening).sqrt() - root_softening;
    linear_slopes_.col(i) = 0.5 / (linears_.col(i) + root_softening);
  }
}

bool TensorEquation::set_density(double t, std::span<const double> y) {
  time_ = t;
  frame_ = frame(y);
  if (!std::isnormal(frame_.volume()) || !as_vector(y).allFinite()) return false;
  const VectorXd now = theta(y);
  if (!now.allFinite()) return false;
  if (const Surfaces kinks = coefficients_.surfaces(t)) {
    split_ = family_.tabulate(in_frame(kinks, frame_));
    note_nodes();
  } else if (theta_.size() == size_ && theta_ == now) {
    return true;
  }
  const Nodes& all = nodes();
  theta_ = now;
  weighing_ = all.weigh(theta_);

  eta_ = all.sums(TablePart::value, masses());
  log_slopes_ = background_slopes_;
  for (std::size_t i = 0; i < dimension_; ++i)
    log_slopes_.col(i) += all.combine(slope_along(i), theta_, masses()).array();
  if (metric_.factor(all.covariance(masses(), eta_) + family_.weight() * family_.penalty())) {
    return true;
  }
  theta_.resize(0);
  return false;
}

void TensorEquation::set_velocities() {
  locals_ = coefficients_.at(time_, frame_, z());
  velocities_ = locals_.push;
  for (std::size_t i = 0; i < dimension_; ++i) {
    velocities_.col(i) -=
        locals_.spread(i, 0) * log_slopes_.col(0) + locals_.spread(i, 1) * log_slopes_.col(1);
  }
  // Far out, where there is no mass, the products may overflow.
  if (!std::isfinite(velocities_.sum()))
    velocities_ = (masses().array().replicate<1, 2>() > 0.0).select(velocities_, 0.0);
  losses_ = weighted(locals_.killing);
  exit_rates_ = {};
  Eigen::Index n = losses_.size() - std::ssize(nodes().exits);
  for (const auto& [axis, upper, is_singular, weight] : nodes().exits) {
    // Noise takes probability through a wall, and the push alone through a singular edge.
    const double outward = upper ? locals_.push(n, axis) : -locals_.push(n, axis);
    losses_[n] = weight * weighing_.heights[n] *
                 (is_singular ? std::max(outward, 0.0) : locals_.spread(axis, axis)[n]);
    exit_rates_[2 * axis + (upper == (frame_.matrix[axis][axis] > 0.0) ? 1 : 0)] += losses_[n++];
  }
  loss_ = losses_.sum();
}

VectorXd TensorEquation::weak_form() const {
  VectorXd sum = loss_ * eta_;
  if (loss_ != 0.0) sum -= nodes().sums(TablePart::value, losses_);
  for (std::size_t i = 0; i < dimension_; ++i)
    sum += nodes().sums(slope_along(i), weighted(velocities_.col(i)));
  return sum;
}

MatrixXd TensorEquation::motion_response() const {
  MatrixXd response(size_, motions_.size());
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    response.col(k) =
        nodes().sums(slope_along(motions_[k].axis), weighted(lever(motions_[k].with)));
  }
  return response;
}

MatrixXd TensorEquation::matched_rows(const MatrixXd& matrix) const {
  MatrixXd rows(motions_.size(), matrix.cols());
  for (std::size_t k = 0; k < motions_.size(); ++k) rows.row(k) = matrix.row(motions_[k].statistic);
  return rows;
}

// The weak form and its response for the matched statistics alone. Each is a product of linear
// ones.
void TensorEquation::move_frame() {
  if (motions_.empty()) return;
  VectorXd rates(motions_.size());
  MatrixXd response(motions_.size(), motions_.size());
  rates.setZero();
  response.setZero();
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    const auto& [axis, with, statistic] = motions_[k];
    // One term of the product rule, along the axis of the factor that is differentiated.
    const auto add = [&](std::size_t along, std::optional<std::size_t> other, double times) {
      const double* const mass = masses().data();
      const double* const slope = linear_slopes_.col(along).data();
      const double* const factor = linear(other).data();
      const double* const velocity = velocities_.col(along).data();
      const double* const first = lever(0).data();
      const double* const second = lever(1).data();
      double rate = 0.0;
      double by_first = 0.0;
      double by_second = 0.0;
      double by_none = 0.0;
#pragma omp simd reduction(+ : rate, by_first, by_second, by_none) simdlen(8)
      for (Eigen::Index n = 0; n < levers_.rows(); ++n) {
        const double term = mass[n] * slope[n] * factor[n];
        rate += term * velocity[n];
        by_first += term * first[n];
        by_second += term * second[n];
        by_none += term;
      }
      rates[k] += times * rate;
      for (std::size_t l = 0; l < motions_.size(); ++l) {
        if (motions_[l].axis == along)
          response(k, l) +=
              times * std::array{by_first, by_second, by_none}[motions_[l].with.value_or(2)];
      }
    };
    add(axis, with, with == axis ? 2.0 : 1.0);
    if (with && with != axis) add(*with, axis, 1.0);
    if (loss_ != 0.0)
      rates[k] += (losses_.array() * (eta_[statistic] - linear(axis) * linear(with))).sum();
  }
  speeds_ = solve_general(response, rates);
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    velocities_.col(motions_[k].axis) -= speeds_[k] * lever(motions_[k].with);
  }
}

void TensorEquation::write_rates(std::span<const double> y, std::span<double> result) const {
  Eigen::Map<VectorXd> rates(result.data(), std::ssize(result));
  rates.head(size_) = in_moments_ ? eta_rate_ : VectorXd(whitened(theta_rate_));
  rates.segment(size_, speeds_.size()) = frame_rates(y) * speeds_;
  if (!absorbs_) return;
  const double mass = std::exp(budget(y).log_mass);
  rates.tail(budget_size) << -loss_, mass * as_vector(exit_rates_), mass;
}

bool TensorEquation::rate(double t, std::span<const double> y, std::span<double> result) {
  if (!set_density(t, y)) return false;
  set_velocities();
  move_frame();
  eta_rate_ = weak_form();
  theta_rate_ = metric_.solve(eta_rate_);
  write_rates(y, result);
  return true;
}

// With c centred, b = E[grad c . velocity] - sum(loss c) changes with theta through the weights, by
// a factor c, and through the slope of log p in the velocity.
MatrixXd TensorEquation::theta_response() const {
  const Nodes& all = nodes();
  MatrixXd response = MatrixXd::Zero(size_, size_);
  if (loss_ != 0.0)
    response = all.products(TablePart::value, TablePart::value, loss_ * masses() - losses_, eta_);
  for (std::size_t i = 0; i < dimension_; ++i) {
    response += all.products(slope_along(i), TablePart::value, weighted(velocities_.col(i)), eta_);
    for (std::size_t j = 0; j <= i; ++j) {
      const MatrixXd spread =
          all.products(slope_along(i), slope_along(j), weighted(locals_.spread(i, j)), eta_);
      response -= spread;
      if (j != i) response -= spread.transpose();
    }
  }
  return response;
}

// The metric changes with theta too, by E[c c c].
void TensorEquation::theta_columns(std::span<const double> y,
                                   Eigen::Map<MatrixXd>& jacobian) const {
  const Nodes& all = nodes();
  MatrixXd response = theta_response();
  if (!motions_.empty()) {
    const MatrixXd moved = motion_response();
    const MatrixXd speeds = solve_general(matched_rows(moved), matched_rows(response));
    response -= product(moved, speeds);
    jacobian.block(size_, 0, speeds.rows(), size_) = product(frame_rates(y), speeds);
  }
  if (absorbs_) {
    jacobian.row(size_ + speeds_.size()).head(size_) =
        loss_ * eta_ - all.sums(TablePart::value, losses_);
  }
  if (in_moments_) {
    jacobian.topLeftCorner(size_, size_) = response;
    jacobian.leftCols(size_) = metric_.solve(jacobian.leftCols(size_).transpose()).transpose();
    return;
  }

  const VectorXd score = all.combine(TablePart::value, theta_rate_, masses());
  response -= all.products(TablePart::value, TablePart::value,
                           weighted(score.array() - eta_.dot(theta_rate_)), eta_);
  jacobian.topLeftCorner(size_, size_) = whitened(metric_.solve(response));
  if (family_.whitening().size() > 0)
    jacobian.leftCols(size_) = outer(jacobian.leftCols(size_), family_.whitening());
}

// Nothing depends on the absorbed masses, so Newton's method needs no derivatives of their rates.
bool TensorEquation::jacobian(double t, std::span<const double> y, std::span<double> result) {
  std::vector<double> centre(y.size());
  if (!rate(t, y, centre)) return false;
  Eigen::Map<MatrixXd> jacobian(result.data(), std::ssize(y), std::ssize(y));
  jacobian.setZero();
  theta_columns(y, jacobian);

  std::vector<double> steps(y.size());
  scales(y, steps);
  for (std::size_t k = size_; k < size_ + motions_.size(); ++k) {
    std::vector<double> moved(y.begin(), y.end());
    moved[k] += 1e-6 * steps[k];
    if (!rate(t, moved, result.subspan(k * y.size(), y.size()))) return false;
    jacobian.col(k) = (jacobian.col(k) - as_vector(centre)) / (moved[k] - y[k]);
  }
  return true;
}

}  // namespace fisherflow
