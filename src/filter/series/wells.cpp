#include "filter/series/wells.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/attractors.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow {
namespace {

/// The drift is followed for this many lengths of the series, so that it comes to rest.
constexpr double resting_lengths = 1e3;

/// A datum tells two wells apart if their log-likelihoods differ by more than this.
constexpr double telling_difference = 2.0;

constexpr std::size_t most_data = 200;

/// Of the start, after the noise has acted for the usual time between data.
std::vector<double> first_widths(const FilterProblem& problem) {
  const Model& model = problem.signal.model;
  const Moments& start = model.initial.moments;
  const std::size_t d = model.dimension();
  const std::vector<double> noise =
      Program(entries_of({model.diffusion})).at(model.start, start.mean);
  std::vector<double> widths(d);
  for (std::size_t i = 0; i < d; ++i)
    widths[i] = std::sqrt(start.covariance(i, i) + noise[i * d + i] * problem.interval);
  const double widest = std::ranges::max(widths);
  std::ranges::replace(widths, 0.0, widest);
  return widths;
}

/// One point of each attractor, in a column.
Matrix wells_of(const FilterProblem& problem, double length) {
  const Model& model = problem.signal.model;
  const std::vector<double> widths = first_widths(problem);
  std::vector<Attractor> wells;
  for (const Attractor& found : find_attractors(
           model, {model.start, model.initial.moments.mean, widths, resting_lengths * length})) {
    const auto is_apart = [&](const Attractor& known) {
      for (std::size_t i = 0; i < widths.size(); ++i) {
        const double gap =
            std::max(found.lower[i] - known.upper[i], known.lower[i] - found.upper[i]);
        if (gap > widths[i] && !model.domain[i].is_periodic()) return true;
      }
      return false;
    };
    if (std::ranges::all_of(wells, is_apart)) wells.push_back(found);
  }
  Matrix points(model.dimension(), wells.size());
  for (std::size_t k = 0; k < wells.size(); ++k) {
    for (std::size_t i = 0; i < points.rows(); ++i) points(i, k) = wells[k].point[i];
  }
  return points;
}

}  // namespace

bool has_confusable_wells(const FilterProblem& problem, const Observations& data) {
  const Model& model = problem.signal.model;
  const auto is_linear = [&](const Expr& drift) { return is_affine(drift, model.dimension()); };
  if (data.size() == 0 || std::ranges::all_of(model.drift, is_linear)) return false;
  const Matrix wells = wells_of(problem, data.times.back() - model.start);
  const std::size_t count = wells.columns();
  if (count < 2) return false;

  Likelihood likelihood(problem.observation);
  Matrix logs(std::min(data.size(), most_data), count);
  for (std::size_t k = 0; k < logs.rows(); ++k)
    likelihood.evaluate(data[k * data.size() / logs.rows()], wells, logs.row(k));
  for (std::size_t a = 0; a < count; ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      std::size_t telling = 0;
      for (std::size_t k = 0; k < logs.rows(); ++k)
        telling += std::abs(logs(k, a) - logs(k, b)) <= telling_difference ? 0 : 1;
      if (2 * telling < logs.rows()) return true;
    }
  }
  return false;
}

}  // namespace fisherflow
