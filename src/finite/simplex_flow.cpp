#include "fisherflow/finite/simplex_flow.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "geometry/trace.hpp"

namespace fisherflow {
namespace {

using bundle::Vector;
using bundle::View;

/// A functional with its natural gradient.
class Potential {
 public:
  Potential(const Functional& functional, View start)
      : sums_(functional.summands.size()), points_(1 + functional.values.rows(), start.size()) {
    std::ranges::copy(functional.values.values(), points_.values().subspan(start.size()).begin());
    // A sum that the formula does not use may be undefined.
    std::vector<Expr> terms;
    for (std::size_t k = 0; k < sums_; ++k) {
      terms.push_back(functional.formula.depends_on(k) ? functional.summands[k] : Expr());
      terms.push_back(derivative(terms.back(), Expr::variable(0)));
    }
    terms_ = Program(terms);
    std::vector<Expr> outer{functional.formula};
    for (std::size_t k = 0; k < std::min(sums_ + start.size(), max_variables); ++k)
      outer.push_back(derivative(functional.formula, Expr::variable(k)));
    outer_ = Program(outer);
    const auto [value, gradient] = at(start);
    if (!std::isfinite(value + bundle::mean(gradient, gradient)))
      throw InputError("the functional or its gradient is undefined at the start");
  }

  [[nodiscard]] std::pair<double, Vector> at(View q) {
    // A probability that underflows still has a logarithm.
    std::ranges::transform(q, points_.row(0).begin(), [](double p) {
      return std::max(p, std::numeric_limits<double>::min());
    });
    terms_.evaluate(0.0, points_, values_);
    Vector variables;
    for (std::size_t k = 0; k < sums_; ++k)
      variables.push_back(std::reduce(values_.row(2 * k).begin(), values_.row(2 * k).end()));
    variables.insert(variables.end(), points_.row(0).begin(), points_.row(0).end());
    variables.resize(outer_.outputs() - 1);
    const Vector outer = outer_.at(0.0, variables);
    Vector slopes(outer.begin() + 1 + static_cast<long>(sums_), outer.end());
    slopes.resize(q.size());
    for (std::size_t k = 0; k < sums_; ++k) {
      for (std::size_t n = 0; n < q.size(); ++n) slopes[n] += outer[1 + k] * values_(2 * k + 1, n);
    }
    return {outer[0], bundle::centred(q, slopes)};
  }

 private:
  std::size_t sums_;
  Matrix points_;
  Matrix values_;
  Program terms_;
  Program outer_;
};

/// Each point of the equation is the law, the functional and the speed.
SimplexFlow follow(CurveEquation equation, std::span<const double> times) {
  equation.scales.assign(equation.start.size(), 1.0);
  const Geodesic curve = trace(equation, times);
  SimplexFlow flow{{}, {}, {}, curve.failure};
  for (std::size_t k = 0; k < curve.path.rows(); ++k) {
    const auto row = curve.path.row(k);
    flow.path.emplace_back(row.begin(), row.end() - 2);
    flow.functional.push_back(row.end()[-2]);
    flow.speed.push_back(row.back());
  }
  return flow;
}

std::string ending(double t, View heights) {
  if (std::ranges::min(heights) < 1e-6 * std::ranges::max(heights))
    return leaves_simplex(t, heights);
  return fmt::format(
      "the flow cannot be followed past t = {:.6g}, where the functional is not smooth or the "
      "motion too fast",
      t);
}

}  // namespace

Expr Functional::entropy_summand() {
  return -Expr::variable(0) * call(Function::log, {Expr::variable(0)});
}

SimplexFlow gradient_flow(const Functional& functional, std::span<const double> start,
                          std::span<const double> times) {
  Potential potential(functional, start);
  const auto law = [&](View u) { return bundle::from_exponential_chart(start, u); };
  CurveEquation equation{.start = Vector(start.size()), .may_be_stiff = true};
  equation.system.rate = [&](double /*t*/, View u, std::span<double> rate) {
    std::ranges::copy(potential.at(law(u)).second, rate.begin());
    return true;
  };
  equation.point = [&](View u) {
    Vector q = law(u);
    const auto [value, gradient] = potential.at(q);
    q.insert(q.end(), {value, std::sqrt(bundle::inner(q, gradient, gradient))});
    return q;
  };
  equation.ending = [&](double t, View u) { return ending(t, law(u)); };
  return follow(equation, times);
}

// r = 2 sqrt(q) moves on a sphere, and stays regular where a probability reaches zero:
//
//     r'' = -|r'|^2 r / 4 + kappa r gradient / 2.
SimplexFlow lagrangian_motion(const Functional& functional, double kappa,
                              std::span<const double> start, std::span<const double> score,
                              std::span<const double> times) {
  const std::size_t size = start.size();
  Potential potential(functional, start);
  const auto law = [&](View y) {
    const double square = bundle::mean(y.first(size), y);
    Vector q;
    for (const double r : y.first(size)) q.push_back(r * r / square);
    return q;
  };
  CurveEquation equation{.start = Vector(2 * size)};
  for (std::size_t n = 0; n < size; ++n) {
    equation.start[n] = 2.0 * std::sqrt(start[n]);
    equation.start[size + n] = equation.start[n] * score[n] / 2.0;
  }
  equation.system.rate = [&](double /*t*/, View y, std::span<double> rate) {
    const Vector gradient = potential.at(law(y)).second;
    const double pull = bundle::mean(y.last(size), y.last(size)) / bundle::mean(y.first(size), y);
    for (std::size_t n = 0; n < size; ++n) {
      rate[n] = y[size + n];
      rate[size + n] = y[n] * (kappa * gradient[n] / 2.0 - pull);
    }
    return true;
  };
  equation.system.halts = [&](double /*t*/, View y) {
    return std::ranges::min(y.first(size)) <= 0.0;
  };
  equation.point = [&](View y) {
    Vector q = law(y);
    q.insert(q.end(), {potential.at(q).first, std::sqrt(bundle::mean(y.last(size), y.last(size)))});
    return q;
  };
  equation.ending = [&](double t, View y) { return ending(t, y.first(size)); };
  return follow(equation, times);
}

}  // namespace fisherflow
