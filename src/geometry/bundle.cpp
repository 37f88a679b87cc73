#include "fisherflow/geometry/bundle.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/newton.hpp"
#include "numerics/dense.hpp"

namespace fisherflow::bundle {
namespace {

template <class Entry>
Vector tabulate(std::size_t size, const Entry& entry) {
  Vector values(size);
  for (std::size_t n = 0; n < size; ++n) values[n] = entry(n);
  return values;
}

/// The sum of the rows from `first`, each times its coefficient.
Vector combine(const Matrix& rows, View coefficients, std::size_t first) {
  Vector sum(rows.columns());
  for (std::size_t k = first; k < rows.rows(); ++k) {
    for (std::size_t n = 0; n < sum.size(); ++n) sum[n] += coefficients[k] * rows(k, n);
  }
  return sum;
}

/// The law in proportion to p exp(u), and the logarithm of that sum.
std::pair<Vector, double> tilt(View p, View u) {
  constexpr double least_log = -708.0;
  const Eigen::ArrayXd shifted = as_vector(u).array() - as_vector(u).maxCoeff();
  Vector q(p.size());
  Eigen::Map<Eigen::ArrayXd> masses(q.data(), std::ssize(q));
  masses = as_vector(p).array() * shifted.max(least_log).exp();
  masses = (shifted < least_log).select(0.0, masses);
  const double total = masses.sum();
  masses /= total;
  return {std::move(q), as_vector(u).maxCoeff() + std::log(total)};
}

}  // namespace

double mean(View q, View v) { return as_vector(q).dot(as_vector(v.first(q.size()))); }

double inner(View q, View v, View w) {
  return mean(q, tabulate(q.size(), [&](std::size_t n) { return v[n] * w[n]; }));
}

Vector centred(View q, View v) {
  return tabulate(q.size(), [&, centre = mean(q, v)](std::size_t n) { return v[n] - centre; });
}

double entropy(View q) { return -divergence(q, Vector(q.size(), 1.0)); }

double divergence(View p, View q) {
  return mean(p, tabulate(p.size(),
                          [&](std::size_t n) { return p[n] > 0.0 ? std::log(p[n] / q[n]) : 0.0; }));
}

double cumulant(View p, View u) { return tilt(p, u).second; }

Vector exponential_chart(View p, View q) {
  return centred(p, tabulate(p.size(), [&](std::size_t n) { return std::log(q[n] / p[n]); }));
}

Vector from_exponential_chart(View p, View u) { return tilt(p, u).first; }

Vector mixture_chart(View p, View q) {
  return tabulate(p.size(), [&](std::size_t n) { return q[n] / p[n] - 1.0; });
}

Vector from_mixture_chart(View p, View u) {
  return tabulate(p.size(), [&](std::size_t n) { return p[n] * (1.0 + u[n]); });
}

Vector exponential_transport(View to, View v) { return centred(to, v); }

Vector mixture_transport(View from, View to, View w) {
  return tabulate(w.size(), [&](std::size_t n) { return from[n] / to[n] * w[n]; });
}

Vector score(const CurvePoint& curve) {
  return tabulate(curve.q.size(), [&](std::size_t n) { return curve.velocity[n] / curve.q[n]; });
}

Vector acceleration(const CurvePoint& curve, double alpha) {
  const Vector w = score(curve);
  const auto rate = [&](std::size_t n) { return curve.bend[n] / curve.q[n] - w[n] * w[n]; };
  return covariant_derivative(curve, w, tabulate(w.size(), rate), alpha);
}

Vector covariant_derivative(const CurvePoint& curve, View v, View rate, double alpha) {
  const Vector w = score(curve);
  const auto entry = [&](std::size_t n) { return rate[n] + 0.5 * (1.0 - alpha) * v[n] * w[n]; };
  return centred(curve.q, tabulate(w.size(), entry));
}

Vector information_projection(View p, const Matrix& statistics, View means) {
  Matrix shifted = statistics;
  for (std::size_t k = 0; k < means.size(); ++k) {
    for (double& value : shifted.row(k)) value -= means[k];
  }
  const auto dual = [&](View theta) {
    const Vector u = combine(shifted, theta, 0);
    const Vector q = from_exponential_chart(p, u);
    Expansion at{cumulant(p, u), Vector(theta.size()), Matrix(theta.size(), theta.size())};
    for (std::size_t j = 0; j < theta.size(); ++j) {
      at.gradient[j] = mean(q, shifted.row(j));
      const Vector row = centred(q, shifted.row(j));
      for (std::size_t k = 0; k < theta.size(); ++k)
        at.hessian(j, k) = inner(q, row, shifted.row(k));
    }
    return at;
  };
  const auto theta = newton_minimum(dual, Vector(means.size()));
  if (!theta) throw NumericalError("no positive law has the means that were asked for");
  return from_exponential_chart(p, combine(shifted, *theta, 0));
}

Vector mixed_coordinates(View q, const Matrix& basis, std::size_t means) {
  const auto size = std::ssize(q);
  MatrixXd functions = MatrixXd::Ones(size, size);
  for (std::size_t k = 0; k < basis.rows(); ++k)
    functions.col(static_cast<long>(k)) = as_vector(basis.row(k));
  const VectorXd theta = solve_general(functions, as_vector(q).array().log().matrix());
  return tabulate(basis.rows(), [&](std::size_t k) {
    return k < means ? mean(q, basis.row(k)) : theta[static_cast<long>(k)];
  });
}

Vector from_mixed_coordinates(View coordinates, const Matrix& basis, std::size_t means) {
  Matrix first(means, basis.columns());
  std::ranges::copy(basis.values().first(first.values().size()), first.values().begin());
  const Vector base =
      from_exponential_chart(Vector(basis.columns(), 1.0), combine(basis, coordinates, means));
  return information_projection(base, first, coordinates.first(means));
}

}  // namespace fisherflow::bundle
