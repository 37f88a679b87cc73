#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/filter/filter.hpp"
#include "fisherflow/model/free_parameters.hpp"

namespace fisherflow {

/// A model with unknown parameters, and the data that are to tell them.
struct EstimationProblem {
  /// Takes all the parameters. An InputError marks values at which the model is not valid.
  std::function<FilterProblem(std::span<const double> parameters)> problem_at;
  std::vector<double> start;  ///< All the parameters.
  FreeParameters free;
  FilterMethod method;
  const Observations& data;
};

struct ParameterEstimate {
  std::vector<double> values{};  ///< Of the free parameters.

  /// The inverse of the observed information. NaN for a parameter that lies on a bound, or that the
  /// data do not determine.
  Matrix covariance{};
  std::vector<bool> on_bound{};

  std::string method{};  ///< Whose likelihood this is: the problem's, or a substitute for it.
  double log_likelihood = 0.0;
  std::vector<double> history{};  ///< The log-likelihood at each iterate.
  std::size_t evaluations = 0;
  double compute_seconds = 0.0;
  std::string failure{};  ///< Empty at a maximum; otherwise why these are only the best values met.

  [[nodiscard]] double standard_error(std::size_t i) const;
};

/// Maximises the filter's likelihood. The points of its differences are shared among the ranks.
/// If the method misses its tolerance at the estimate, its substitute searches on from there.
/// Collective.
/// @throws InputError or NumericalError, on every rank, if the start has no likelihood.
[[nodiscard]] ParameterEstimate maximise_likelihood(const Communicator& comm,
                                                    const EstimationProblem& problem,
                                                    const Progress& progress = ignore_progress,
                                                    const Checkpoint& checkpoint = {});

/// The group /estimation.
[[nodiscard]] Record estimate_record(const EstimationProblem& problem,
                                     const ParameterEstimate& estimate);

}  // namespace fisherflow
