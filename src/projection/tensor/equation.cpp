#include "projection/tensor/equation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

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
      size_(family.nodes().values.rows()),
      absorbs_(coefficients.model().absorbs()),
      in_moments_(coordinates == FamilyCoordinates::moment) {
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
  std::vector<double> y(theta.begin(), theta.end());
  if (in_moments_) {
    matched_theta_ = theta;
    matched_eta_ = family_.nodes().values * weigh(family_.nodes(), theta).masses +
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

VectorXd TensorEquation::combine(const MatrixXd& table, const VectorXd& weights) const {
  VectorXd sum = VectorXd::Zero(size_);
  Eigen::Index done = 0;
  for (const auto [first, count] : runs_) {
    sum.noalias() += table.middleCols(first, count) * weights.segment(done, count);
    done += count;
  }
  return sum;
}

VectorXd TensorEquation::apply(const MatrixXd& table, const VectorXd& theta) const {
  VectorXd products(counted_.size());
  Eigen::Index done = 0;
  for (const auto [first, count] : runs_) {
    products.segment(done, count).noalias() = table.middleCols(first, count).transpose() * theta;
    done += count;
  }
  return products;
}

void TensorEquation::select_nodes() {
  const Nodes& all = nodes();
  const Eigen::Index inner = all.weights.size() - std::ssize(all.exits);
  counted_.clear();
  runs_.clear();
  for (Eigen::Index n = 0; n < all.weights.size(); ++n) {
    if (n < inner && weighing_.masses[n] <= negligible_mass) continue;
    if (counted_.empty() || counted_.back() + 1 != n) runs_.push_back({n, 0});
    ++runs_.back().count;
    counted_.push_back(n);
  }
  rule_.nodes.reshape(dimension_, counted_.size());
  rule_.weights.resize(counted_.size());
  levers_.setOnes(std::ssize(counted_), 3);
  for (std::size_t n = 0; n < counted_.size(); ++n) {
    rule_.weights[n] = weighing_.masses[counted_[n]];
    for (std::size_t i = 0; i < dimension_; ++i) {
      levers_(n, i) = rule_.nodes(i, n) = all.z(i, counted_[n]);
    }
  }
  linears_ = levers_;
  linear_slopes_.setOnes(std::ssize(counted_), 2);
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
  } else if (theta_.size() == size_ && theta_ == now) {
    return true;
  }
  const Nodes& all = nodes();
  theta_ = now;
  weighing_ = weigh(all, theta_);

  select_nodes();
  eta_ = combine(all.values, masses());
  log_slopes_.setZero(std::ssize(counted_), 2);
  for (std::size_t i = 0; i < dimension_; ++i) {
    log_slopes_.col(i) = apply(all.slopes[i], theta_);
    const BasisAxis& axis = family_.basis().axes[i];
    if (family_.basis().fixed) log_slopes_.col(i) += all.offset_slopes[i](counted_).array();
    if (!axis.has_background()) continue;
    for (std::size_t n = 0; n + all.exits.size() < counted_.size(); ++n) {
      log_slopes_(n, i) += axis.log_background_slope(rule_.nodes(i, n));
    }
  }
  if (metric_.factor(gram(all.values, eta_, weighing_.masses, negligible_mass) +
                     family_.weight() * family_.penalty())) {
    return true;
  }
  theta_.resize(0);
  return false;
}

void TensorEquation::set_velocities() {
  locals_ = coefficients_.at(time_, frame_, rule_.nodes);
  const std::vector<Nodes::Exit>& exits = nodes().exits;
  const std::size_t inner = counted_.size() - exits.size();
  velocities_.resize(std::ssize(counted_), 2);
  losses_.resize(std::ssize(counted_));
  exit_rates_ = {};
  for (std::size_t n = 0; n < counted_.size(); ++n) {
    const Local& local = locals_[n];
    for (std::size_t i = 0; i < 2; ++i) {
      velocities_(n, i) =
          local.push[i] - dot(local.spread[i], {log_slopes_(n, 0), log_slopes_(n, 1)});
    }
    losses_[n] = rule_.weights[n] * local.killing;
    if (n >= inner) {
      const auto& [axis, upper, is_singular, weight] = exits[n - inner];
      // Noise takes probability through a wall, and the push alone through a singular edge.
      const double outward = upper ? local.push[axis] : -local.push[axis];
      losses_[n] = weight * weighing_.heights[counted_[n]] *
                   (is_singular ? std::max(outward, 0.0) : local.spread[axis][axis]);
      exit_rates_[2 * axis + (upper == (frame_.matrix[axis][axis] > 0.0) ? 1 : 0)] += losses_[n];
    }
  }
  loss_ = losses_.sum();
}

VectorXd TensorEquation::weak_form() const {
  VectorXd sum = loss_ * eta_;
  if (loss_ != 0.0) sum -= combine(nodes().values, losses_);
  for (std::size_t i = 0; i < dimension_; ++i) {
    sum += combine(nodes().slopes[i], masses() * velocities_.col(i));
  }
  return sum;
}

MatrixXd TensorEquation::motion_response() const {
  MatrixXd response(size_, motions_.size());
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    response.col(k) = combine(nodes().slopes[motions_[k].axis], masses() * lever(motions_[k].with));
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
  Eigen::ArrayX2d slopes(counted_.size(), 2);
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    const auto& [axis, with, statistic] = motions_[k];
    slopes.col(axis) = masses() * linear_slopes_.col(axis) * linear(with);
    slopes.col(1 - axis).setZero();
    if (with) slopes.col(*with) += masses() * linear_slopes_.col(*with) * linear(axis);
    rates[k] = (slopes * velocities_).sum();
    if (loss_ != 0.0)
      rates[k] += (losses_.array() * (eta_[statistic] - linear(axis) * linear(with))).sum();
    for (std::size_t l = 0; l < motions_.size(); ++l) {
      response(k, l) = (slopes.col(motions_[l].axis) * lever(motions_[l].with)).sum();
    }
  }
  speeds_ = solve_general(response, rates);
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    velocities_.col(motions_[k].axis) -= speeds_[k] * lever(motions_[k].with);
  }
}

void TensorEquation::write_rates(std::span<const double> y, std::span<double> result) const {
  Eigen::Map<VectorXd> rates(result.data(), std::ssize(result));
  rates.head(size_) = in_moments_ ? eta_rate_ : theta_rate_;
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
// a factor c, and through the slope of log p in the velocity. The metric changes by E[c c c].
void TensorEquation::theta_columns(std::span<const double> y,
                                   Eigen::Map<MatrixXd>& jacobian) const {
  const Nodes& all = nodes();
  const Eigen::Index count = std::ssize(counted_);
  MatrixXd centred(size_, count);
  MatrixXd left(size_, count);
  MatrixXd right(size_, count);
  for (Eigen::Index n = 0; n < count; ++n) {
    centred.col(n) = all.values.col(counted_[n]) - eta_;
    left.col(n) = (rule_.weights[n] * loss_ - losses_[n]) * centred.col(n);
    for (std::size_t i = 0; i < dimension_; ++i) {
      left.col(n) += (rule_.weights[n] * velocities_(n, i)) * all.slopes[i].col(counted_[n]);
    }
  }
  MatrixXd response = outer(left, centred);
  for (std::size_t i = 0; i < dimension_; ++i) {
    left.setZero();
    for (Eigen::Index n = 0; n < count; ++n) {
      right.col(n) = all.slopes[i].col(counted_[n]);
      for (std::size_t j = 0; j < dimension_; ++j) {
        left.col(n) +=
            (rule_.weights[n] * locals_[n].spread[i][j]) * all.slopes[j].col(counted_[n]);
      }
    }
    response -= outer(left, right);
  }
  if (!motions_.empty()) {
    const MatrixXd moved = motion_response();
    const MatrixXd speeds = solve_general(matched_rows(moved), matched_rows(response));
    response -= product(moved, speeds);
    jacobian.block(size_, 0, speeds.rows(), size_) = product(frame_rates(y), speeds);
  }
  if (absorbs_) jacobian.row(size_ + speeds_.size()).head(size_) = -centred * losses_;
  if (in_moments_) {
    jacobian.topLeftCorner(size_, size_) = response;
    jacobian.leftCols(size_) = metric_.solve(jacobian.leftCols(size_).transpose()).transpose();
    return;
  }

  for (Eigen::Index n = 0; n < count; ++n) {
    left.col(n) = (rule_.weights[n] * centred.col(n).dot(theta_rate_)) * centred.col(n);
  }
  jacobian.topLeftCorner(size_, size_) = metric_.solve(response - outer(left, centred));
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
