// The equation of the tamed family's shape. Every matrix is read from tables of moments.
//
// With t the damping and k its decay, the gradient of a statistic is
//
//     d_i (t z^a) = t (a_i z^(a - e_i) + k z_i z^a).
#include <fmt/format.h>

#include <cmath>

#include "projection/guards.hpp"
#include "projection/lattice/equation.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// The rim is the part of the ball beyond this fraction of its radius.
constexpr double rim_start = 0.9;

/// By the number of states from three on. The moments are several times more accurate than this, as
/// the flow keeps them right on its own lattice.
constexpr std::array most_density_change{2e-3, 3e-3, 6e-3, 1e-2};
constexpr double most_motion_change = 5e-3;

/// Keeps the ODE's error well below that of the family.
double tolerance_for(std::size_t degree) {
  return 1e-4 * std::pow(std::min(1.0, 6.0 / static_cast<double>(degree)), 4);
}

class TamedEquation final : public FramedEquation {
 public:
  TamedEquation(const FrameVelocity& velocity, const LatticeSetting& setting, double penalty)
      : FramedEquation(velocity, setting, static_cast<Index>(setting.tamed().size()),
                       tolerance_for(setting.tamed().degree())),
        family_(setting.family()),
        monomials_(setting.tamed().monomials()),
        degree_(monomials_.degree()),
        lower_size_(static_cast<Index>(Monomials::count(monomials_.states(), degree_ - 1))),
        penalty_(penalty),
        normal_(theta_) {
    family_.weigh(normal_, weights_);
    normal_rim_ = rim_share();
    // The floor secures the factorisation when the user turns the penalty off.
    if (!factor_with_ridge(metric_, family_.gram(weights_.masses) +
                                        std::max(penalty, 1e-12) * family_.penalty())) {
      throw TooCoarse("the statistics are dependent on the nodes");
    }
    unmixing_ = metric_.inverse_factor().transpose();
  }

  [[nodiscard]] VectorXd eta() const override { return family_.sums(weights_.masses); }
  [[nodiscard]] double residual() const override;
  [[nodiscard]] Support inspect(const Inspection& inspection) const override;

 private:
  [[nodiscard]] auto z(Index i) const { return as_rows(family_.z()).col(i).array(); }

  // The shape is theta in a basis that is orthonormal under N(0, I), so that the ODE's error is
  // measured in about the Fisher metric.
  [[nodiscard]] VectorXd shape_of(const VectorXd& theta) const override {
    return unmixing_.triangularView<Eigen::Upper>().solve(theta - normal_);
  }

  [[nodiscard]] bool set_shape(const VectorXd& shape) override {
    if (shape_.size() > 0 && shape == shape_) return true;
    shape_.resize(0);
    theta_ = normal_ + unmixing_ * shape;
    family_.weigh(theta_, weights_);
    if (!factor_with_ridge(metric_, family_.gram(weights_.masses) + penalty_ * family_.penalty())) {
      return false;
    }
    family_.slopes(theta_, weights_, slopes_);
    shape_ = shape;
    return true;
  }

  [[nodiscard]] NodalDensity density() const override {
    return {family_.z(), weights_.masses, slopes_};
  }

  [[nodiscard]] VectorXd shape_rate() override;

  /// Calls `use(a, a_i, a - e_i)` for each monomial a that has a derivative along axis i.
  template <class Use>
  void for_lowered(Index i, const Use& use) const {
    for (Index k = 0; k < lower_size_; ++k) {
      use(static_cast<Index>(monomials_.raised(k, i)), monomials_.powers(k)[i] + 1.0, k);
    }
  }

  /// Adds to `sum` the sum over the nodes of `field` times z^a d_i z^b, in row a and column b.
  void add_derivatives(MatrixXd& sum, Index i, const ArrayXd& field) const;

  /// The share of the variance of z that lies on the rim.
  [[nodiscard]] double rim_share() const;

  /// How far the finer lattice's view of the density, or of the frame's motion, is from ours.
  [[nodiscard]] double density_change(const LatticeFamily::Weights& finer) const;
  [[nodiscard]] double motion_change(const LatticeFamily::Weights& finer) const;

  [[nodiscard]] MatrixXd shape_response() const;
  [[nodiscard]] MatrixXd motion_response() const;
  void shape_columns(Eigen::Map<MatrixXd>& jacobian) const override;

  const LatticeFamily& family_;
  const Monomials& monomials_;
  std::size_t degree_;
  Index lower_size_;
  double penalty_;
  VectorXd normal_;
  double normal_rim_ = 0.0;
  MatrixXd unmixing_;

  VectorXd shape_;  ///< Empty unless the rest of this group belongs to it.
  LatticeFamily::Weights weights_;
  MatrixXd slopes_;
  Cholesky metric_;

  ArrayXd field_;
  ArrayXd radial_;  ///< z . velocity, where the velocity is relative to the frame.
};

// (g + penalty) theta' = E[grad c . velocity - c killing].
VectorXd TamedEquation::shape_rate() {
  const FrameMotion& motion = transport_.motion;
  VectorXd form = VectorXd::Zero(shapes_);
  radial_.setZero(slopes_.rows());
  for (Index i = 0; i < states_; ++i) {
    auto velocity = transport_.velocity.col(i);
    velocity.noalias() -=
        as_rows(family_.z()).leftCols(i + 1) * motion.turn.row(i).head(i + 1).transpose().eval();
    velocity.array() -= motion.shift[i];
    radial_ += z(i) * velocity.array();
    field_ = weights_.masses * family_.damping() * velocity.array();
    const VectorXd table = family_.moments(field_, degree_ - 1);
    for_lowered(i, [&](Index a, double power, Index lower) { form[a] += power * table[lower]; });
  }
  field_ = weights_.masses * family_.decay() * radial_;
  if (velocity_.kills()) field_ -= weights_.masses * transport_.killing;
  theta_rate_ = metric_.solve(form + family_.sums(field_));
  return unmixing_.triangularView<Eigen::Upper>().solve(theta_rate_);
}

void TamedEquation::add_derivatives(MatrixXd& sum, Index i, const ArrayXd& field) const {
  const VectorXd table = family_.moments(field, 2 * degree_ - 1);
  for_lowered(i, [&](Index b, double power, Index lower) {
    const int* const places = family_.products().col(lower).data();
    for (Index a = 0; a < shapes_; ++a) sum(a, b) += power * table[places[a]];
  });
}

// The derivative of the weak form by theta, with the frame's motion held:
// E[(grad c . velocity - c killing) c^T - grad c spread grad c^T]. Also gives that of the metric.
MatrixXd TamedEquation::shape_response() const {
  const FrameVelocity::Spread spread = velocity_.spread(time_, frame_, family_.z());
  const ArrayXd weights = weights_.masses * family_.damping().square();
  const ArrayXd& decay = family_.decay();
  MatrixXd carried = MatrixXd::Zero(shapes_, shapes_);
  MatrixXd half_spread = MatrixXd::Zero(shapes_, shapes_);
  MatrixXd outward = MatrixXd::Zero(slopes_.rows(), states_);  // spread z.
  for (Index i = 0; i < states_; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const ArrayXd entry = (i == j ? 0.5 : 1.0) * spread(i, j);
      outward.col(i).array() += entry * z(j);
      outward.col(j).array() += entry * z(i);
      const VectorXd table = family_.moments(weights * entry, 2 * degree_ - 2);
      for_lowered(j, [&](Index b, double power_b, Index lower_b) {
        const int* const places = family_.products().col(lower_b).data();
        for_lowered(i, [&](Index a, double power_a, Index lower_a) {
          half_spread(a, b) += power_a * power_b * table[places[lower_a]];
        });
      });
    }
  }
  ArrayXd plain = decay * radial_;
  for (Index i = 0; i < states_; ++i) {
    add_derivatives(carried, i, weights * transport_.velocity.col(i).array());
    add_derivatives(half_spread, i, weights * decay * outward.col(i).array());
    plain -= decay.square() * z(i) * outward.col(i).array();
  }
  if (velocity_.kills()) plain -= transport_.killing;
  return family_.gram(weights_.masses * plain) + carried.transpose() - half_spread -
         half_spread.transpose();
}

// E[grad c . v] for each unit motion v, in the order of the frame's unknowns.
MatrixXd TamedEquation::motion_response() const {
  const VectorXd plain = family_.sums(weights_.masses);
  const VectorXd decayed =
      family_.moments(weights_.masses * family_.damping() * family_.decay(), degree_ + 2);
  const Eigen::MatrixXi& products = family_.products();
  MatrixXd response(shapes_, states_ * (states_ + 3) / 2);
  for (Index i = 0, k = 0; i < states_; ++i) {
    for (Index lever = 0; lever <= i + 1; ++lever, ++k) {  // The monomials 1, z_0, ..., z_i.
      response.col(k) =
          products.col(products(lever, 1 + i)).unaryExpr([&](int at) { return decayed[at]; });
      for_lowered(i, [&](Index a, double power, Index lower) {
        response(a, k) += power * plain[products(lower, lever)];
      });
    }
  }
  return response;
}

// The motion changes with theta so as to keep the weak form of the quadratics at zero.
void TamedEquation::shape_columns(Eigen::Map<MatrixXd>& jacobian) const {
  const MatrixXd moved = motion_response();
  const MatrixXd quadratics = as_rows(setting_.tamed().quadratics()).rightCols(moved.cols());
  const MatrixXd matched = quadratics.transpose();
  MatrixXd response = shape_response();
  const MatrixXd speeds = solve_general(product(matched, moved), product(matched, response));
  ArrayXd change(slopes_.rows());
  family_.lattice().evaluate(as_span(theta_rate_), degree_, as_span(change));
  response -= product(moved, speeds) + family_.gram(weights_.masses * family_.damping() * change);
  MatrixXd block = metric_.solve(product(response, unmixing_));
  unmixing_.triangularView<Eigen::Upper>().solveInPlace(block);
  jacobian.topLeftCorner(shapes_, shapes_) = block;

  MatrixXd rates(moved.cols(), moved.cols());
  for (Index i = 0, k = 0; i < states_; ++i) {
    for (Index lever = 0; lever <= i + 1; ++lever) {
      FrameMotion unit{VectorXd::Zero(states_), MatrixXd::Zero(states_, states_)};
      (lever == 0 ? unit.shift[i] : unit.turn(i, lever - 1)) = 1.0;
      rates.col(k++) = frame_rates(unit);
    }
  }
  jacobian.block(shapes_, 0, moved.cols(), shapes_) = product(rates, product(speeds, unmixing_));
}

// With u = t P the exponent and v its gradient, the Hessian of u is
//
//     t P'' + k (z v^T + v z^T) + u k I + u k^2 (1/q - 1) z z^T,   q = degree/2 - 1.
double TamedEquation::residual() const {
  const FrameVelocity::Spread spread = velocity_.spread(time_, frame_, family_.z());
  const ArrayXd& decay = family_.decay();
  const double q = 0.5 * static_cast<double>(degree_) - 1.0;
  const ArrayXd curl = weights_.exponent * decay.square() * (1.0 / q - 1.0);
  ArrayXd defect = velocity_.first_order_score(time_, frame_, density(), transport_.motion) +
                   transport_.loss + weights_.exponent * decay * spread.trace();
  ArrayXd values(slopes_.rows());
  for (Index i = 0; i < states_; ++i) {
    const std::vector<double> first = monomials_.derivative(as_span(theta_), i);
    for (Index j = 0; j <= i; ++j) {
      family_.lattice().evaluate(monomials_.derivative(first, j), degree_ - 2, as_span(values));
      defect += (i == j ? 1.0 : 2.0) * spread(i, j) *
                (family_.damping() * values + curl * z(i) * z(j) +
                 decay * (z(i) * slopes_.col(j).array() + z(j) * slopes_.col(i).array()));
    }
  }
  family_.lattice().evaluate(as_span(theta_rate_), degree_, as_span(values));
  return std::sqrt((weights_.masses * (defect - family_.damping() * values).square()).sum());
}

double TamedEquation::rim_share() const {
  const ArrayXd& squares = family_.squares();
  const double inner = rim_start * setting_.shape().reach;
  return (squares > inner * inner).select(weights_.masses * squares, 0.0).sum() /
         static_cast<double>(states_);
}

double TamedEquation::density_change(const LatticeFamily::Weights& finer) const {
  const VectorXd change =
      setting_.finer_family().moments(finer.masses, 2) - family_.moments(weights_.masses, 2);
  return std::max(std::abs(finer.log_normaliser - weights_.log_normaliser),
                  change.cwiseAbs().maxCoeff());
}

double TamedEquation::motion_change(const LatticeFamily::Weights& finer) const {
  MatrixXd slopes;
  setting_.finer_family().slopes(theta_, finer, slopes);
  NodeTransport seen;
  velocity_.transport(time_, frame_, {setting_.finer_family().z(), finer.masses, slopes}, seen);
  const double speed = std::sqrt((seen.velocity.array().square().colwise() * finer.masses).sum());
  return std::max((seen.motion.shift - transport_.motion.shift).cwiseAbs().maxCoeff(),
                  (seen.motion.turn - transport_.motion.turn).cwiseAbs().maxCoeff()) /
         (speed + 1.0 / mixing_time());
}

// Nothing holds the exponent where there is next to no mass. It may turn up there, and overshoot
// between the outermost nodes. So the density ends in the valley before such a rise, unless what
// lies beyond is mass that both lattices see.
Support TamedEquation::inspect(const Inspection& inspection) const {
  const double reach = setting_.shape().reach;
  const double share = rim_share();
  if (!(share < inspection.most_rim_share + 2.0 * normal_rim_)) {
    throw TooNarrow(fmt::format(
        "the tails are too heavy for the family at t = {:.6g}: a share of {:.1e} of the variance "
        "lies beyond {:.3g} standard deviations",
        time_, share, rim_start * reach));
  }
  const LatticeFamily& family = setting_.finer_family();
  LatticeFamily::Weights finer;
  family.weigh(theta_, finer);
  const double whole_change = density_change(finer);
  double radius = family.valley(finer);
  if (radius < reach) family.cut(finer, radius);
  double change = radius < reach ? density_change(finer) : whole_change;
  const double allowed = most_density_change.at(states_ - 3);
  if (change > 0.1 * allowed && whole_change < change) {
    change = whole_change;
    family.cut(finer, radius = reach);
  }
  const bool sees_density = change < allowed;
  if (sees_density && (!inspection.checks_motion || motion_change(finer) < most_motion_change)) {
    return {radius, finer.log_normaliser};
  }
  throw TooCoarse(fmt::format("the finest lattice that fits does not resolve the {} at t = {:.6g}",
                              sees_density ? "coefficients" : "density", time_));
}

}  // namespace

std::unique_ptr<FramedEquation> tamed_equation(const FrameVelocity& velocity,
                                               const LatticeSetting& setting, double penalty) {
  return std::make_unique<TamedEquation>(velocity, setting, penalty);
}

}  // namespace fisherflow
