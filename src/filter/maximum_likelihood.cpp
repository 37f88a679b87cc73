#include "fisherflow/filter/maximum_likelihood.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>

#include "filter/bounded/filter.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/filter/series.hpp"
#include "fisherflow/numerics/differences.hpp"
#include "fisherflow/numerics/optimise.hpp"

namespace fisherflow {
namespace {

struct Precision {
  double tolerance;  ///< A log-likelihood e below its maximum lies sqrt(2 e) standard errors away.
  double step;
};

/// A filter that adapts its nodes and steps has small jumps in its likelihood. Where they stall a
/// search, the next goes on with differences that are wide enough to bridge them.
constexpr std::array precisions{Precision{1e-5, 1e-3}, Precision{1e-3, 3e-2},
                                Precision{1e-2, 3e-2}};

/// Minus the log-likelihood, at batches of points that the ranks share.
class Objective {
 public:
  Objective(const Communicator& comm, const EstimationProblem& problem, Checkpoint checkpoint)
      : comm_(comm), problem_(problem), checkpoint_(std::move(checkpoint)) {}

  Matrix operator()(const Matrix& points) {
    evaluations_ += points.rows();
    const bool at_start = batches_++ == 0;
    const auto work = [&](std::size_t row) {
      return pack_bytes(at_start && row == 0 ? value(points.row(row))
                                             : value_or_nan(points.row(row)));
    };
    // The search is deterministic, so a resumed one asks for the same batches.
    const std::vector<std::string> results =
        share_tasks(comm_, std::vector<double>(points.rows()), work,
                    checkpoint_.within(std::to_string(batches_)));
    Matrix values(points.rows(), 1);
    for (std::size_t row = 0; row < points.rows(); ++row)
      unpack_bytes(results[row], values(row, 0));
    return values;
  }

  [[nodiscard]] std::size_t evaluations() const { return evaluations_; }

 private:
  [[nodiscard]] double value(std::span<const double> point) const {
    const std::vector<double> parameters = problem_.free.into(problem_.start, point);
    return -log_likelihood(problem_.problem_at(parameters), problem_.method, problem_.data);
  }

  /// The search backs away from NaN.
  [[nodiscard]] double value_or_nan(std::span<const double> point) const {
    try {
      return value(point);
    } catch (const InputError&) {
      return std::numeric_limits<double>::quiet_NaN();
    } catch (const NumericalError&) {
      return std::numeric_limits<double>::quiet_NaN();
    }
  }

  const Communicator& comm_;
  const EstimationProblem& problem_;
  Checkpoint checkpoint_;
  std::size_t batches_ = 0;
  std::size_t evaluations_ = 0;
};

/// The search ends on top of one of the likelihood's small jumps, where its own differences can
/// overstate the curvature many times. So steps double, from a sixteenth of a standard error, until
/// that no longer changes the errors or they span a whole one.
Matrix settled_covariance(const PointBatch& objective, Optimum optimum,
                          const SearchOptions& options) {
  constexpr double first_fraction = 1.0 / 16.0;
  constexpr double agreement = 0.04;  // Of variances.
  constexpr int most_doublings = 12;
  const std::size_t n = optimum.point.size();
  if (optimum.hessian.rows() != n) return inverse_hessian(optimum);
  // With the other parameters held fixed; infinite where the likelihood is level.
  const auto spread = [&](std::size_t i) {
    return 1.0 / std::sqrt(std::abs(optimum.hessian(i, i)));
  };
  const auto is_varied = [&](std::size_t i) {
    return !optimum.on_bound[i] && std::isfinite(spread(i));
  };

  Probe probe{optimum.point, {&optimum.value, 1}, {}};
  for (std::size_t i = 0; i < n; ++i) {
    const double slight =
        options.step * (optimum.point[i] == 0.0 ? 1.0 : std::abs(optimum.point[i]));
    probe.steps.push_back(is_varied(i) ? first_fraction * spread(i) : slight);
  }
  Matrix narrower(n, n, std::numeric_limits<double>::quiet_NaN());
  for (int doubling = 0; doubling < most_doublings; ++doubling) {
    try {
      optimum.hessian = newton_slopes(objective, probe, options).hessian;
    } catch (const NumericalError&) {
      break;  // The model is invalid so far out, and the narrower steps must do.
    }
    const Matrix wider = inverse_hessian(optimum);
    bool agrees = true;
    bool can_widen = false;
    for (std::size_t i = 0; i < n; ++i) {
      if (!is_varied(i)) continue;
      agrees = agrees && std::abs(wider(i, i) / narrower(i, i) - 1.0) < agreement;
      if (2.0 * probe.steps[i] > 1.5 * spread(i)) continue;
      probe.steps[i] *= 2.0;
      can_widen = true;
    }
    if (agrees) break;
    narrower = wider;
    if (!can_widen) break;
  }
  return narrower;
}

ParameterEstimate search(const Communicator& comm, const EstimationProblem& problem,
                         const Progress& progress, const Checkpoint& checkpoint) {
  ParameterEstimate estimate;
  SearchOptions options{.lower = problem.free.lower, .upper = problem.free.upper};
  options.on_iterate = [&](std::span<const double> /*point*/, double value) {
    estimate.history.push_back(-value);
    constexpr double usual_iterations = 8.0;
    const auto done = static_cast<double>(estimate.history.size());
    progress(fmt::format("log-likelihood {:.4f}", -value), done / (done + usual_iterations));
    return true;
  };
  Objective likelihood(comm, problem, checkpoint);
  const PointBatch objective = std::ref(likelihood);
  Optimum optimum{.point = problem.free.of(problem.start)};
  for (const Precision& precision : precisions) {
    options.tolerance = precision.tolerance;
    options.step = precision.step;
    optimum = minimise(objective, optimum.point, options);
    if (optimum.shortfall.empty() || optimum.iterations >= options.max_iterations) break;
  }

  estimate.values = optimum.point;
  estimate.covariance = settled_covariance(objective, optimum, options);
  estimate.on_bound = optimum.on_bound;
  estimate.log_likelihood = -optimum.value;
  estimate.evaluations = likelihood.evaluations();
  estimate.method = method_name(problem.method);
  estimate.failure = optimum.shortfall;
  return estimate;
}

}  // namespace

double ParameterEstimate::standard_error(std::size_t i) const {
  return std::sqrt(covariance(i, i));
}

ParameterEstimate maximise_likelihood(const Communicator& comm, const EstimationProblem& problem,
                                      const Progress& progress, const Checkpoint& checkpoint) {
  const Stopwatch watch;
  // Likelihoods that another predictor has left must not be differenced with these.
  const bool is_on_mesh = matches_on_mesh(problem.problem_at(problem.start), problem.method);
  const Checkpoint own = is_on_mesh ? checkpoint.within("mesh") : checkpoint;
  ParameterEstimate estimate = search(comm, problem, progress, own);
  EstimationProblem again = problem;
  again.start = problem.free.into(problem.start, estimate.values);
  again.method = answering_method(comm, problem.problem_at(again.start), problem.method,
                                  problem.data, progress, own.within("at the estimate"));
  if (again.method.kind == FilterKind::particle) {
    estimate.failure = fmt::format(
        "at the estimate the likelihood of {} misses filter.tolerance, and that of particles is "
        "too rough to search",
        estimate.method);
  } else if (method_name(again.method) != estimate.method) {
    const std::size_t evaluations = estimate.evaluations;
    estimate = search(comm, again, progress, own.within("by " + method_name(again.method)));
    estimate.evaluations += evaluations;
  }
  estimate.compute_seconds = comm.max(watch.seconds());
  return estimate;
}

Record estimate_record(const EstimationProblem& problem, const ParameterEstimate& estimate) {
  const std::vector<std::string>& names = problem.free.names;
  const Dimension parameter{"parameter", names.size()};
  const Dimension parameter_2{"parameter_2", names.size()};
  Record values{.name = "parameters"};
  Record errors{.name = "standard_error"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    values.datasets.push_back({names[i], {}, std::vector{estimate.values[i]}});
    errors.datasets.push_back({names[i], {}, std::vector{estimate.standard_error(i)}});
  }
  const std::span<const double> covariance = estimate.covariance.values();
  return {
      .name = "estimation",
      .attributes = {{"status",
                      estimate.failure.empty() ? "complete" : "failed: " + estimate.failure},
                     {"method", estimate.method},
                     {"evaluations", static_cast<std::int64_t>(estimate.evaluations)},
                     {"compute_seconds", estimate.compute_seconds}},
      .datasets = {{"parameter", {parameter}, names},
                   {"parameter_2", {parameter_2}, names},
                   {"covariance",
                    {parameter, parameter_2},
                    std::vector(covariance.begin(), covariance.end())},
                   {"on_bound",
                    {parameter},
                    std::vector<std::int64_t>(estimate.on_bound.begin(), estimate.on_bound.end())},
                   {"log_likelihood", {}, std::vector{estimate.log_likelihood}},
                   {"history", {{"iteration", estimate.history.size()}}, estimate.history}},
      .groups = {values, errors}};
}

}  // namespace fisherflow
