#include "fisherflow/geometry/estimation.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "geometry/integrators.hpp"
#include "geometry/sample_moments.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// Samples in one block, whose terms stay in cache.
constexpr std::size_t block_size = 1024;

/// After so many, a search is creeping along the family's edge. In several variables that is dear.
constexpr int most_failed_integrals = 40;

/// So many samples find a start from which all of them need only a few steps.
constexpr std::size_t scouting_samples = 4000;

MatrixXd column_products(const MatrixXd& a, const MatrixXd& b) { return a.transpose() * b; }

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

/// A formula and its gradient by the parameters, then those second derivatives that are not zero.
class Derivatives {
 public:
  Derivatives(const Expr& value, const FamilyFormula& formula)
      : size_(std::ssize(formula.parameters)) {
    std::vector<Expr> terms{value};
    for (Index i = 0; i < size_; ++i) terms.push_back(derivative(value, formula.parameter(i)));
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const Expr second = derivative(terms[1 + i], formula.parameter(j));
        if (second.is_zero()) continue;
        terms.push_back(second);
        pairs_.emplace_back(i, j);
      }
    }
    program_ = Program(terms);
  }

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] bool is_linear() const { return pairs_.empty(); }

  /// Adds the program's outputs to a value, a gradient and a Hessian in one vector.
  void add(const VectorXd& outputs, VectorXd& sums) const {
    sums.head(1 + size_) += outputs.head(1 + size_);
    for (Index k = 0; k < std::ssize(pairs_); ++k) {
      const auto [i, j] = pairs_[k];
      sums[1 + size_ * (1 + i) + j] += outputs[1 + size_ + k];
      if (i != j) sums[1 + size_ * (1 + j) + i] += outputs[1 + size_ + k];
    }
  }

 private:
  Index size_;
  Program program_;
  std::vector<std::pair<Index, Index>> pairs_;
};

/// The mean of an estimator's loss over the samples.
class Loss {
 public:
  Loss(const ParametricFamily& family, FitMethod estimator)
      : Loss(family, estimator,
             estimator.matches_scores ? -score_loss(family.formula())
                                      : family.formula().log_density) {}

  void take(Matrix samples) {
    samples_ = std::move(samples);
    for (std::size_t i = 0; i < samples_.rows() && estimator_.matches_scores; ++i) {
      for (double& x : samples_.row(i)) x = family_.formula().supports[i].coordinate(x);
    }
    if (!has_sufficient_means()) return;
    const VectorXd none = VectorXd::Zero(1 + size_ + size_ * size_);
    at_zero_ = mean_gain(std::vector<double>(size_), none, nullptr);
  }

  /// Whether the samples are needed only once, as in an exponential family.
  [[nodiscard]] bool has_sufficient_means() const { return sampled_.is_linear() && power() == 0.0; }

  [[nodiscard]] Expansion log_mass(std::span<const double> theta) const {
    if (!family_.formula().is_normalised) return family_.log_mass(theta);
    return {0.0, std::vector<double>(theta.size()), Matrix(theta.size(), theta.size())};
  }

  /// @param spread  gets the sum of the outer products of the samples' gradients
  [[nodiscard]] Expansion at(std::span<const double> theta, MatrixXd* spread = nullptr) const {
    if (!family_.contains(theta)) return {NAN};
    VectorXd shared = VectorXd::Zero(1 + size_ + size_ * size_);
    if (!estimator_.matches_scores) {
      const Expansion mass = log_mass(theta);
      shared << -mass.value, -as_vector(mass.gradient), -as_vector(mass.hessian.values());
    }
    std::vector<double> point(samples_.rows());
    point.insert(point.end(), theta.begin(), theta.end());
    shared_.add(as_vector(shared_.program().at(0.0, point)), shared);
    VectorXd sums = -shared;
    if (has_sufficient_means() && spread == nullptr) {
      sums -= at_zero_;
      sums[0] -= at_zero_.segment(1, size_).dot(as_vector(theta));
    } else {
      sums = -mean_gain(theta, shared, spread);
    }
    Expansion result{sums[0], {&sums[1], &sums[1] + size_}, Matrix(theta.size(), theta.size())};
    std::ranges::copy(sums.tail(size_ * size_), result.hessian.values().begin());
    if (!sums.allFinite()) result.value = NAN;
    return result;
  }

  /// From the first of the starts that leads to one.
  [[nodiscard]] std::optional<std::vector<double>> minimum(
      const std::vector<std::vector<double>>& starts) const {
    int failures = 0;
    const auto guarded = [&](std::span<const double> theta) {
      if (samples_.rows() > 1 && failures > most_failed_integrals) return Expansion{NAN};
      try {
        return at(theta);
      } catch (const NumericalError&) {
        ++failures;
        return Expansion{NAN};
      }
    };
    for (const std::vector<double>& start : starts) {
      failures = 0;
      // Only a log-likelihood is free of the data's units.
      const double factor = estimator_.matches_scores ? 1.0 : power();
      const double size = factor == 0.0 ? 0.0 : std::abs(factor * guarded(start).value);
      const double unit = size > 0.0 ? size : 1.0;
      if (auto best =
              newton_minimum([&](auto theta) { return guarded(theta).divided_by(unit); }, start))
        return best;
    }
    return {};
  }

 private:
  Loss(const ParametricFamily& family, FitMethod estimator, const Expr& gain)
      : family_(family),
        estimator_(estimator),
        size_(static_cast<Index>(family.dimension())),
        sampled_(family.formula().sampled_terms(gain), family.formula()),
        shared_(gain - family.formula().sampled_terms(gain), family.formula()) {}

  /// log_q p is (p^k - 1) / k, so each sample's derivatives are weighted by p^k. This is k.
  [[nodiscard]] double power() const {
    return estimator_.matches_scores ? 0.0 : 1.0 - estimator_.q;
  }

  /// Minus the loss, with its gradient and Hessian, given the part of them that all samples share.
  [[nodiscard]] VectorXd mean_gain(std::span<const double> theta, const VectorXd& shared,
                                   MatrixXd* spread) const {
    const double k = power();
    VectorXd sums = VectorXd::Zero(shared.size());
    Matrix points;
    Matrix values;
    VectorXd weights;
    for (std::size_t first = 0; first < samples_.columns(); first += block_size) {
      if (const std::size_t count = std::min(block_size, samples_.columns() - first);
          count != points.columns()) {
        points = points_with(samples_.rows(), count, theta);
        weights.setOnes(static_cast<Index>(count));
      }
      for (std::size_t i = 0; i < samples_.rows(); ++i)
        std::ranges::copy(samples_.row(i).subspan(first, points.columns()), points.row(i).begin());
      sampled_.program().evaluate(0.0, points, values);
      const auto terms = by_sample(values);
      if (k != 0.0) weights = (k * (terms.col(0).array() + shared[0])).exp();
      const double value = sums[0];
      sampled_.add(terms.transpose() * weights, sums);
      sums += weights.sum() * shared;
      if (k == 0.0 && spread == nullptr) continue;
      const MatrixXd slopes =
          terms.middleCols(1, size_).rowwise() + shared.segment(1, size_).transpose();
      const MatrixXd weighted = weights.asDiagonal() * slopes;
      if (spread != nullptr) *spread += column_products(weighted, weighted);
      if (k == 0.0) continue;
      sums[0] = value + weights.sum() / k;
      sums.tail(size_ * size_) += k * column_products(slopes, weighted).reshaped();
    }
    return sums / static_cast<double>(samples_.columns());
  }

  const ParametricFamily& family_;
  FitMethod estimator_;
  Index size_;
  Derivatives sampled_;
  Derivatives shared_;
  Matrix samples_;
  VectorXd at_zero_;  ///< The mean of the sampled terms at theta = 0, if that is sufficient.
};

/// With the log-density at the parameters, and their covariance.
SampleFit completed(const ParametricFamily& family, const Matrix& samples,
                    std::vector<double> parameters, const MatrixXd& covariance, double log_mass) {
  std::vector<Expr> values;
  for (std::size_t i = 0; i < samples.rows(); ++i) values.push_back(Expr::variable(i));
  values.insert(values.end(), parameters.begin(), parameters.end());
  SampleFit fit{std::move(parameters), Matrix(family.dimension(), family.dimension()), 0.0,
                substitute(family.formula().log_density, values) - log_mass};
  std::ranges::copy(covariance.reshaped(), fit.covariance.values().begin());
  Matrix logs;
  Program({fit.log_density}).evaluate(0.0, samples, logs);
  fit.log_likelihood = as_vector(logs.values()).sum();
  return fit;
}

}  // namespace

SampleFit fit_samples(const ParametricFamily& family, const Matrix& samples, FitMethod estimator,
                      std::vector<std::vector<double>> starts) {
  Loss loss(family, estimator);
  if (samples.columns() > 4 * scouting_samples && !loss.has_sufficient_means()) {
    loss.take(thinned(samples, scouting_samples));
    if (const auto rough = loss.minimum(starts)) starts.insert(starts.begin(), *rough);
  }
  loss.take(samples);
  const std::optional<std::vector<double>> best = loss.minimum(starts);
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
  const auto count = static_cast<double>(samples.columns());
  return completed(family, samples, *best,
                   curvature.solve(curvature.solve(spread).transpose()) / (count * count),
                   loss.log_mass(*best).value);
}

std::optional<std::vector<double>> likeliest_parameters(
    const ParametricFamily& family, const Matrix& samples,
    const std::vector<std::vector<double>>& starts) {
  Loss loss(family, {});
  loss.take(samples);
  return loss.minimum(starts);
}

// The sandwich is the covariance of each sample's influence on the moments.
SampleFit fit_normal(const Matrix& samples) {
  const SampleMoments moments(samples);
  if (moments.factor.size() == 0) throw NumericalError("the samples' covariance is singular");
  const Index d = moments.mean.size();
  const Index size = d * (d + 3) / 2;
  MatrixXd spread = MatrixXd::Zero(size, size);
  for (std::size_t first = 0; first < samples.columns(); first += block_size) {
    const auto count = static_cast<Index>(std::min(block_size, samples.columns() - first));
    MatrixXd influence(count, size);
    influence.leftCols(d) =
        by_sample(samples).middleRows(static_cast<Index>(first), count).rowwise() -
        moments.mean.transpose();
    for (Index i = 0, k = d; i < d; ++i) {
      for (Index j = 0; j <= i; ++j)
        influence.col(k++) =
            influence.col(i).array() * influence.col(j).array() - moments.covariance(i, j);
    }
    if (d == 1) influence.col(1) /= 2.0 * moments.factor(0, 0);
    spread += column_products(influence, influence);
  }
  return completed(*(d == 1 ? normal_family() : multivariate_normal_family(samples.rows())),
                   samples, moments.with(d == 1 ? moments.factor : moments.covariance),
                   spread / std::pow(samples.columns(), 2), 0.0);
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
    Loss loss(family, {.matches_scores = true});
    loss.take(thinned(samples, scouting_samples));
    if (const auto matched = loss.minimum({zero})) starts.push_back(*matched);
  }
  starts.push_back(zero);
  for (std::size_t k = zero.size(); k-- > 0;) starts.emplace_back(zero)[k] = -1.0;
  starts.emplace_back(zero.size(), -1.0);
  return starts;
}

}  // namespace fisherflow
