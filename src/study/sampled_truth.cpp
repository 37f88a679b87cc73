// Paths give no density, so members are judged by their moments.
#include "study/sampled_truth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/formula/interpolation.hpp"

namespace fisherflow {
namespace {

/// The member that got furthest, and of those the richest.
const Projection& guide_of(const Study& study) {
  return std::ranges::max_element(
             study.members, {},
             [](const StudyMember& one) {
               return std::pair{one.projection.summaries.size(), one.projection.dimension};
             })
      ->projection;
}

/// The third and fourth powers of each state, measured from a member's mean in its standard
/// deviations. So neither offsets nor units matter.
std::vector<Expectation> shape_moments(const Problem& problem, const Projection& guide) {
  std::vector<Expectation> moments;
  for (std::size_t i = 0; i < problem.model.dimension(); ++i) {
    std::vector<double> times;
    std::vector<double> centres;
    std::vector<double> scales;
    for (const Summary& summary : guide.summaries) {
      const double scale = 1.0 / std::sqrt(summary.moments.covariance(i, i));
      if (!std::isfinite(summary.time + scale + summary.moments.mean[i])) continue;
      times.push_back(summary.time);
      centres.push_back(summary.moments.mean[i]);
      scales.push_back(scale);
    }
    if (times.empty()) continue;
    const auto in_time = [&](const char* name, const std::vector<double>& values) {
      if (times.size() == 1) return Expr(values.front());
      return call(
          interpolate(fmt::format("{} {}", name, i), {times}, values, Interpolation::linear),
          {Expr::time()});
    };
    const Expr z = (Expr::variable(i) - in_time("centre", centres)) * in_time("scale", scales);
    for (const int order : {3, 4}) {
      const std::string name = fmt::format("moment {} of {}", order, problem.model.state[i]);
      moments.push_back({name, {power(z, order), name}});
    }
  }
  return moments;
}

/// @param shapes  the member's values of `shape_moments`, which end the paths' expectations
Score compare(const Summary& member, std::span<const double> shapes, const SampleReport& report) {
  const Summary& truth = report.estimate.summary;
  const Summary& noise = report.standard_error.summary;
  std::vector<double> errors;
  double worst_noise = 0.0;
  const auto add = [&](double found, double wanted, double error, double unit) {
    errors.push_back(std::abs(found - wanted) / unit);
    worst_noise = std::max(worst_noise, error / unit);
  };
  const Matrix& covariance = truth.moments.covariance;
  for (std::size_t i = 0; i < covariance.rows(); ++i) {
    add(member.moments.mean[i], truth.moments.mean[i], noise.moments.mean[i],
        std::sqrt(covariance(i, i)));
    for (std::size_t j = 0; j <= i; ++j) {
      add(member.moments.covariance(i, j), covariance(i, j), noise.moments.covariance(i, j),
          std::sqrt(covariance(i, i) * covariance(j, j)));
    }
  }
  for (std::size_t k = 0, at = truth.expectations.size() - shapes.size(); k < shapes.size(); ++k) {
    const double wanted = truth.expectations[at + k];
    add(shapes[k], wanted, noise.expectations[at + k], std::max(1.0, std::abs(wanted)));
  }
  if (!std::ranges::all_of(errors, [](double error) { return std::isfinite(error); })) return {};
  return {.moment_error = std::ranges::max(errors), .moment_noise = worst_noise};
}

}  // namespace

void score_against_paths(const Communicator& comm, const Problem& problem, Study& study,
                         const Progress& progress, const Checkpoint& checkpoint) {
  const std::vector<Expectation> shapes = shape_moments(problem, guide_of(study));
  Problem measured = problem;
  measured.expectations.insert(measured.expectations.end(), shapes.begin(), shapes.end());
  SampleResult paths = sample_paths(comm, measured, study.options.sample, progress, checkpoint);

  std::vector<double> costs;
  for (const StudyMember& one : study.members) costs.push_back(one.projection.dimension);
  const std::vector<std::string> results = share_tasks(comm, costs, [&](std::size_t k) {
    const Projection& member = study.members[k].projection;
    std::vector<Score> scores(problem.times.size());
    for (std::size_t t = 0; t < std::min(member.densities.size(), paths.reports.size()); ++t) {
      progress("scoring", static_cast<double>(t) / static_cast<double>(scores.size()));
      if (!member.densities[t]) continue;
      std::vector<double> values;
      for (const Expectation& shape : shapes) {
        values.push_back(member.densities[t]->mass() *
                         member.densities[t]->mean_of(shape.formula.expr, problem.times[t]));
      }
      scores[t] = compare(member.summaries[t], values, paths.reports[t]);
    }
    return pack_bytes(scores);
  });
  for (std::size_t k = 0; k < results.size(); ++k)
    unpack_bytes(results[k], study.members[k].scores);

  for (SampleReport& report : paths.reports) {
    report.estimate.summary.expectations.resize(problem.expectations.size());
    report.standard_error.summary.expectations.resize(problem.expectations.size());
  }
  study.paths = std::move(paths);
}

}  // namespace fisherflow
