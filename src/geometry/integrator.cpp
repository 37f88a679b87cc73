// Chooses the method of integration, and sums over whole numbers.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include <numeric>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"

#include "geometry/integrators.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_terms = 4'000'000;
constexpr double negligible_term = 1e-40;

// A long sum of a smooth function is split by the soft step exp(-exp(-(x - place) / width)). The
// first terms are added up. By Poisson's formula, what lies under the step equals its integral, to
// within exp(-pi^2 width).
constexpr std::size_t head_terms = 512;
constexpr double step_place = 128.0;
constexpr double step_width = 5.0;

/// Terms this large belong to a peak that is too narrow for that.
constexpr double largest_smooth_term = 0.1;

bool is_smooth_between_integers(const Expr& formula) {
  return switches(formula).empty() && std::ranges::none_of(parts_of(formula), [](const Expr& part) {
           const Function function = part.node().function;
           return function == Function::sin || function == Function::cos ||
                  function == Function::tan;
         });
}

/// The first `count` whole numbers of the support, and then the nodes of `tail`.
Law first_terms(const Program& log_density, double lower, std::size_t count,
                std::span<const double> parameters, const Law& tail = {}) {
  Law law{points_with(1, count + tail.volumes.size(), parameters), {}, std::vector(count, 1.0)};
  const auto x = law.points.row(0);
  std::iota(x.begin(), x.end(), lower);
  for (std::size_t n = 0; n < tail.volumes.size(); ++n) {
    x[count + n] = std::max(tail.points(0, n), lower);
    law.volumes.push_back(tail.volumes[n]);
  }
  for (std::size_t n = 0; n < x.size() && !tail.volumes.empty(); ++n) {
    const double log_step = -std::exp((lower + step_place - x[n]) / step_width);
    law.volumes[n] *= n < count ? -std::expm1(log_step) : std::exp(log_step);
  }
  Matrix logs;
  log_density.evaluate(0.0, law.points, logs);
  if (!std::ranges::all_of(logs.values(), [](double value) { return value < INFINITY; }))
    throw NumericalError(
        "a probability overflows or is undefined; write it as exp of its logarithm");
  weigh_nodes(logs.values(), law);
  return law;
}

}  // namespace

void cannot_normalise() { throw NumericalError("the density cannot be normalised"); }

Matrix points_with(std::size_t variables, std::size_t nodes, std::span<const double> parameters) {
  Matrix points(variables + parameters.size(), nodes);
  for (std::size_t k = 0; k < parameters.size(); ++k)
    std::ranges::fill(points.row(variables + k), parameters[k]);
  return points;
}

void weigh_nodes(std::span<const double> logs, Law& law) {
  constexpr double least_log = -700.0;
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  const Values given(logs.data(), std::ssize(logs));
  law.probabilities.resize(logs.size());
  Eigen::Map<Eigen::ArrayXd> masses(law.probabilities.data(), given.size());
  masses = given.isFinite().select(given, -INFINITY);
  const double top = masses.maxCoeff();
  if (std::isinf(top)) throw NumericalError("the density is zero or undefined everywhere");
  const Eigen::ArrayXd heights = (masses - top).max(least_log).exp();
  masses =
      (masses - top > least_log).select(heights * Values(law.volumes.data(), given.size()), 0.0);
  const double total = masses.sum();
  masses /= total;
  law.log_mass = top + std::log(total);
}

struct Integrator::Methods {
  std::vector<ValueRange> supports;
  Program log_density;
  Program kinks;
  std::optional<LineIntegrator> line{};  ///< Of the one variable, or of a discrete law's tail.
  std::optional<SpaceIntegrator> space{};

  [[nodiscard]] Law sum(std::span<const double> parameters) const {
    const ValueRange& support = supports[0];
    for (std::size_t count = 64; count < most_terms; count *= 2) {
      const double size = std::min(static_cast<double>(count), support.upper - support.lower + 1.0);
      Law law = first_terms(log_density, support.lower, static_cast<std::size_t>(size), parameters);
      // Every other term may be zero.
      if (support.lower + size > support.upper ||
          law.probabilities.back() + law.probabilities.end()[-2] < negligible_term) {
        return law;
      }
      if (!line || count != head_terms) continue;
      law = first_terms(log_density, support.lower, count, parameters, line->law(parameters, {}));
      bool is_smooth = true;
      for (std::size_t n = count; n < law.volumes.size(); ++n)
        is_smooth &= law.probabilities[n] <= largest_smooth_term * law.volumes[n];
      if (is_smooth) return law;
    }
    cannot_normalise();
  }
};

Integrator::Integrator(const Expr& log_density, const std::vector<ValueRange>& supports) {
  Methods methods{supports, Program({log_density}), Program(switches(log_density))};
  if (!supports[0].is_discrete) {
    if (supports.size() == 1) {
      methods.line.emplace(log_density);
    } else {
      methods.space.emplace(log_density, supports.size());
    }
  } else if (std::isinf(supports[0].upper) && is_smooth_between_integers(log_density)) {
    const Expr z = (supports[0].lower + step_place - Expr::variable(0)) / step_width;
    methods.line.emplace(log_density - call(Function::exp, {z}));
  }
  methods_ = std::make_shared<const Methods>(std::move(methods));
}

Law Integrator::law(std::span<const double> parameters, const Surfaces& splits) const {
  const Methods& methods = *methods_;
  if (methods.supports[0].is_discrete) return methods.sum(parameters);
  if (methods.line) return methods.line->law(parameters, splits);
  Surfaces surfaces = splits;
  if (methods.kinks.outputs() > 0) {
    surfaces = [&](const Matrix& points, Matrix& values) {
      Matrix first;
      Matrix second;
      if (splits) splits(points, first);
      methods.kinks.evaluate(0.0, points, second);
      values.reshape(first.rows() + second.rows(), points.columns());
      std::ranges::copy(second.values(),
                        std::ranges::copy(first.values(), values.values().begin()).out);
    };
  }
  return methods.space->law(parameters, surfaces);
}

}  // namespace fisherflow
