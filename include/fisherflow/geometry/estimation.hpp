#pragma once

#include <memory>
#include <vector>

#include "fisherflow/geometry/parametric.hpp"

namespace fisherflow {

struct FitMethod {
  /// Matches the gradient of the log-density, in the unbounded coordinates. It needs no normaliser.
  bool matches_scores = false;

  /// Otherwise the sum of log_q p is maximised: at 1, the likelihood.
  double q = 1.0;
};

struct SampleFit {
  std::vector<double> parameters;
  Matrix covariance;  ///< The sandwich estimate, which holds also for a family that is wrong.
  double log_likelihood = 0.0;
  Expr log_density;  ///< Normalised, in the variables alone.
};

/// @param samples  a row for each variable, inside its support
/// @param starts   the search is tried from each in turn
/// @throws NumericalError with the cause if there is no optimum, or no density there.
[[nodiscard]] SampleFit fit_samples(const ParametricFamily& family, const Matrix& samples,
                                    FitMethod estimator, std::vector<std::vector<double>> starts);

/// The parameters alone, by likelihood. Nothing if no start leads to an optimum.
[[nodiscard]] std::optional<std::vector<double>> likeliest_parameters(
    const ParametricFamily& family, const Matrix& samples,
    const std::vector<std::vector<double>>& starts);

/// The normal law with the samples' mean and covariance, which both their likelihood and score
/// matching choose. Its parameters are those of `normal_family` or `multivariate_normal_family`.
/// @throws NumericalError if the covariance is singular.
[[nodiscard]] SampleFit fit_normal(const Matrix& samples);

/// exp(theta . statistics), with a parameter for each statistic, named by it.
[[nodiscard]] std::unique_ptr<ParametricFamily> exponential_family(
    const std::vector<Expr>& statistics, std::vector<std::string> names,
    std::vector<ValueRange> supports);

/// Parameters from which to fit an exponential family.
[[nodiscard]] std::vector<std::vector<double>> exponential_starts(const ParametricFamily& family,
                                                                  const Matrix& samples);

}  // namespace fisherflow
