#include "fisherflow/geometry/estimation.hpp"

#include <cmath>

#include "family/dense.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// Half the squared gradient plus the Laplacian. Its mean is Hyvarinen's divergence, halved, up to
/// a constant.
Expr score_loss(const FamilyFormula& formula) {
  const Expr log_density = on_the_line(formula.log_density, formula.supports);
  Expr loss;
  for (std::size_t i = 0; i < formula.supports.size(); ++i) {
    const Expr slope = derivative(log_density, Expr::variable(i));
    loss = loss + 0.5 * slope * slope + derivative(slope, Expr::variable(i));
  }
  return loss;
}

/// The mean of an estimator's loss over the samples.
class Loss {
 public:
  Loss(const ParametricFamily& family, const Matrix& samples, FitMethod estimator)
      : family_(family),
        samples_(samples),
        estimator_(estimator),
        size_(static_cast<Index>(family.dimension())) {
    const FamilyFormula& formula = family.formula();
    std::vector<Expr> terms{estimator.matches_scores ? -score_loss(formula) : formula.log_density};
    for (Index i = 0; i < size_; ++i) terms.push_back(derivative(terms[0], formula.parameter(i)));
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < size_; ++j)
        terms.push_back(derivative(terms[1 + i], formula.parameter(j)));
    }
    terms_ = Program(terms);
    for (std::size_t i = 0; i < samples.rows() && estimator.matches_scores; ++i) {
      for (double& x : samples_.row(i)) x = formula.supports[i].coordinate(x);
    }
  }

  [[nodiscard]] Expansion log_mass(std::span<const double> theta) const {
    if (!family_.formula().is_normalised) return family_.scores(theta).log_mass;
    return {0.0, std::vector<double>(theta.size()), Matrix(theta.size(), theta.size())};
  }

  /// @param spread  gets the mean outer product of the samples' gradients
  [[nodiscard]] Expansion at(std::span<const double> theta, MatrixXd* spread = nullptr) const {
    if (!family_.contains(theta)) return {NAN};
    VectorXd shift = VectorXd::Zero(1 + size_ + size_ * size_);
    if (!estimator_.matches_scores) {
      const Expansion mass = log_mass(theta);
      shift << mass.value, as_vector(mass.gradient), as_vector(mass.hessian.values());
    }
    const double k = estimator_.matches_scores ? 0.0 : 1.0 - estimator_.q;
    VectorXd sums = VectorXd::Zero(shift.size());
    constexpr std::size_t block = 2048;
    Matrix points;
    Matrix values;
    for (std::size_t first = 0; first < samples_.columns(); first += block) {
      points.reshape(samples_.rows() + theta.size(), std::min(block, samples_.columns() - first));
      for (std::size_t i = 0; i < samples_.rows(); ++i)
        std::ranges::copy(samples_.row(i).subspan(first, points.columns()), points.row(i).begin());
      for (std::size_t i = 0; i < theta.size(); ++i)
        std::ranges::fill(points.row(samples_.rows() + i), theta[i]);
      terms_.evaluate(0.0, points, values);
      Eigen::Map<MatrixXd> terms(values.values().data(), static_cast<Index>(points.columns()),
                                 shift.size());
      terms.rowwise() -= shift.transpose();
      // log_q p is (p^k - 1) / k, so each sample's derivatives are weighted by p^k.
      const VectorXd weights = (k * terms.col(0)).array().exp();
      const MatrixXd slopes = terms.middleCols(1, size_).transpose();
      if (k != 0.0) {
        terms.col(0).setConstant(1.0 / k);
        sums.tail(size_ * size_) += k * gram(slopes, VectorXd::Zero(size_), weights).reshaped();
      }
      sums += terms.transpose() * weights;
      if (spread != nullptr) *spread += gram(slopes, VectorXd::Zero(size_), weights.cwiseAbs2());
    }
    sums /= -static_cast<double>(samples_.columns());
    Expansion result{sums[0], {&sums[1], &sums[1] + size_}, Matrix(theta.size(), theta.size())};
    std::ranges::copy(sums.tail(size_ * size_), result.hessian.values().begin());
    if (!sums.allFinite()) result.value = NAN;
    return result;
  }

  [[nodiscard]] std::optional<std::vector<double>> minimum(const std::vector<double>& start) const {
    const auto guarded = [&](std::span<const double> theta) {
      try {
        return at(theta);
      } catch (const NumericalError&) {
        return Expansion{NAN};
      }
    };
    // Only a log-likelihood is free of the data's units.
    const double at_start =
        std::abs(guarded(start).value * (estimator_.matches_scores ? 1.0 : 1.0 - estimator_.q));
    const double unit = at_start > 0.0 ? at_start : 1.0;
    const auto scaled = [&](std::span<const double> theta) {
      Expansion result = guarded(theta);
      result.value /= unit;
      for (double& entry : result.gradient) entry /= unit;
      for (double& entry : result.hessian.values()) entry /= unit;
      return result;
    };
    return newton_minimum(scaled, start);
  }

 private:
  const ParametricFamily& family_;
  Matrix samples_;
  FitMethod estimator_;
  Index size_;
  Program terms_;  ///< Minus the loss, its gradient and its Hessian.
};

}  // namespace

SampleFit fit_samples(const ParametricFamily& family, const Matrix& samples, FitMethod estimator,
                      const std::vector<std::vector<double>>& starts) {
  const Loss loss(family, samples, estimator);
  std::optional<std::vector<double>> best;
  for (std::size_t k = 0; k < starts.size() && !best; ++k) best = loss.minimum(starts[k]);
  if (!best) {
    throw NumericalError(
        "the fit has no optimum inside the family: it improves toward the family's edge, or cannot "
        "start from a density");
  }
  const auto size = std::ssize(*best);
  MatrixXd spread = MatrixXd::Zero(size, size);
  const Expansion optimum = loss.at(*best, &spread);
  const MatrixXd hessian = as_vector(optimum.hessian.values()).reshaped(size, size);
  Cholesky curvature;
  if (!curvature.factor(hessian) ||
      (curvature.inverse_factor().diagonal().array().square() * hessian.diagonal().array())
              .maxCoeff() > 1e13) {
    throw NumericalError("the samples do not determine the parameters: some are redundant");
  }
  SampleFit fit{*best, Matrix(best->size(), best->size()), 0.0, {}};
  const auto count = static_cast<double>(samples.columns());
  const MatrixXd covariance =
      curvature.solve(curvature.solve(spread).transpose()) / (count * count);
  std::ranges::copy(covariance.reshaped(), fit.covariance.values().begin());

  std::vector<Expr> values;
  for (std::size_t i = 0; i < samples.rows(); ++i) values.push_back(Expr::variable(i));
  values.insert(values.end(), best->begin(), best->end());
  fit.log_density = substitute(family.formula().log_density, values) - loss.log_mass(*best).value;
  Matrix logs;
  Program({fit.log_density}).evaluate(0.0, samples, logs);
  fit.log_likelihood = as_vector(logs.values()).sum();
  return fit;
}

std::unique_ptr<ParametricFamily> exponential_family(const std::vector<Expr>& statistics,
                                                     std::vector<std::string> names,
                                                     std::vector<ValueRange> supports) {
  FamilyFormula formula{
      std::move(supports), std::move(names), std::vector<ValueRange>(statistics.size()), {}};
  for (std::size_t k = 0; k < statistics.size(); ++k)
    formula.log_density = formula.log_density + formula.parameter(k) * statistics[k];
  return std::make_unique<ParametricFamily>(formula);
}

std::vector<std::vector<double>> exponential_starts(const ParametricFamily& family,
                                                    const Matrix& samples) {
  const std::vector<double> zero(family.dimension());
  std::vector<std::vector<double>> starts;
  // Score matching is linear here. Its density may not exist, though.
  if (!family.formula().supports[0].is_discrete) {
    if (const auto matched = Loss(family, samples, {.matches_scores = true}).minimum(zero))
      starts.push_back(*matched);
  }
  starts.push_back(zero);
  for (std::size_t k = zero.size(); k-- > 0;) starts.emplace_back(zero)[k] = -1.0;
  starts.emplace_back(zero.size(), -1.0);
  return starts;
}

}  // namespace fisherflow
