// In natural parameters an alpha-geodesic obeys psi'' acceleration = -(1 - alpha) psi'''(v, v) / 2.
#include <fmt/format.h>

#include <boost/math/special_functions/polygamma.hpp>
#include <boost/math/special_functions/trigamma.hpp>
#include <numbers>
#include <numeric>

#include "family/dense.hpp"
#include "fisherflow/geometry/parametric.hpp"

namespace fisherflow {
namespace {

constexpr ValueRange positive{.lower = 0.0};

using Fast = boost::math::policies::policy<
    boost::math::policies::promote_double<false>,
    boost::math::policies::overflow_error<boost::math::policies::ignore_error>>;

double trigamma(double x) { return boost::math::trigamma(x, Fast()); }
double tetragamma(double x) { return boost::math::polygamma(2, x, Fast()); }

Expr log(const Expr& x) { return call(Function::log, {x}); }
Expr lgamma(const Expr& x) { return call(Function::lgamma, {x}); }

/// Adds the lower triangle of a matrix to the parameters, and returns it.
ExprMatrix add_triangle(FamilyFormula& family, std::string_view name) {
  ExprMatrix triangle(family.supports.size());
  for (std::size_t i = 0; i < triangle.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      triangle[i].push_back(family.parameter(family.parameters.size()));
      family.parameters.push_back(
          triangle.size() == 1 ? std::string(name) : fmt::format("{}_{}_{}", name, i + 1, j + 1));
      family.ranges.push_back(i == j ? positive : ValueRange{});
    }
  }
  return triangle;
}

FamilyFormula located(std::size_t variables, std::string_view name) {
  FamilyFormula family{
      std::vector<ValueRange>(variables), {}, std::vector<ValueRange>(variables), {}, true};
  for (std::size_t i = 1; i <= variables; ++i) {
    family.parameters.push_back(variables == 1 ? std::string(name) : fmt::format("{}_{}", name, i));
  }
  return family;
}

/// |z|^2 with x = location + factor z. Takes log det factor from the log-density.
Expr whitened_square(FamilyFormula& family, const ExprMatrix& factor) {
  std::vector<Expr> z;
  Expr square;
  for (std::size_t i = 0; i < factor.size(); ++i) {
    Expr rest = Expr::variable(i) - family.parameter(i);
    for (std::size_t j = 0; j < i; ++j) rest = rest - factor[i][j] * z[j];
    z.push_back(rest / factor[i][i]);
    square = square + z[i] * z[i];
    family.log_density = family.log_density - log(factor[i][i]);
  }
  return square;
}

FamilyFormula gaussian(FamilyFormula family, const ExprMatrix& factor) {
  const Expr square = whitened_square(family, factor);
  family.log_density = family.log_density - 0.5 * square -
                       0.5 * static_cast<double>(factor.size()) * std::log(2.0 * std::numbers::pi);
  return family;
}

class Normal final : public ParametricFamily {
 public:
  using ParametricFamily::ParametricFamily;

  [[nodiscard]] Matrix metric(Point theta) const override {
    Matrix g(2, 2);
    g(0, 0) = 1.0 / (theta[1] * theta[1]);
    g(1, 1) = 2.0 * g(0, 0);
    return g;
  }

  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    return [alpha = connection.alpha, sigma = theta[1]](Point v, std::span<double> result) {
      result[0] = 2.0 * (1.0 + alpha) * v[0] * v[1] / sigma;
      result[1] = ((1.0 + 2.0 * alpha) * v[1] * v[1] - (1.0 - alpha) / 2.0 * v[0] * v[0]) / sigma;
    };
  }
};

class MultivariateNormal final : public ParametricFamily {
 public:
  using ParametricFamily::ParametricFamily;

  [[nodiscard]] bool contains(Point theta) const override {
    return Cholesky().factor(covariance(theta));
  }

  [[nodiscard]] Matrix metric(Point theta) const override {
    const MatrixXd precision = inverse(theta);
    Matrix g(dimension(), dimension());
    for (std::size_t k = 0; k < dimension(); ++k) {
      std::vector<double> unit(dimension());
      unit[k] = 1.0;
      MatrixXd dual = product(precision, product(covariance(unit), precision));
      dual.diagonal() /= 2.0;
      pack(precision * as_vector(unit).head(size_), dual, g.row(k));
    }
    return g;
  }

  /// A blend of the curves that are straight in natural parameters and in moments.
  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    return [this, alpha = connection.alpha, precision = inverse(theta)](Point v,
                                                                        std::span<double> result) {
      const VectorXd shift = as_vector(v).head(size_);
      const MatrixXd turn = (1.0 + alpha) * product(covariance(v), precision);
      pack(turn * shift, product(turn, covariance(v)) - (1.0 - alpha) * outer(shift, shift),
           result);
    };
  }

 private:
  [[nodiscard]] MatrixXd covariance(Point theta) const {
    MatrixXd matrix(size_, size_);
    for (long i = 0, k = size_; i < size_; ++i) {
      for (long j = 0; j <= i; ++j) matrix(i, j) = matrix(j, i) = theta[k++];
    }
    return matrix;
  }

  [[nodiscard]] MatrixXd inverse(Point theta) const {
    return solve_general(covariance(theta), MatrixXd::Identity(size_, size_));
  }

  void pack(const VectorXd& vector, const MatrixXd& matrix, std::span<double> result) const {
    for (long i = 0, k = size_; i < size_; ++i) {
      result[i] = vector[i];
      for (long j = 0; j <= i; ++j) result[k++] = matrix(i, j);
    }
  }

  long size_ = std::ssize(formula().supports);
};

class Gamma final : public ParametricFamily {
 public:
  using ParametricFamily::ParametricFamily;

  [[nodiscard]] Matrix metric(Point theta) const override {
    Matrix g(2, 2);
    g(0, 0) = trigamma(theta[0]) - 1.0 / theta[0];
    g(1, 1) = theta[0] / (theta[1] * theta[1]);
    return g;
  }

  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    const double k = theta[0];
    return [alpha = connection.alpha, k, m = theta[1], g = trigamma(k) - 1.0 / k,
            slope = tetragamma(k) + 1.0 / (k * k)](Point v, std::span<double> result) {
      const double growth = v[1] / m;
      result[0] = (1.0 - alpha) / 2.0 * (growth * growth - slope * v[0] * v[0]) / g;
      result[1] = v[1] * ((1.0 + alpha) * (growth - v[0] / k));
    };
  }

  [[nodiscard]] Expr mapped_log_density() const override {
    const Expr y = Expr::variable(0) - log(formula().parameter(1));
    return formula().parameter(0) * (y - call(Function::exp, {y}));
  }
};

class Dirichlet final : public ParametricFamily {
 public:
  using ParametricFamily::ParametricFamily;

  [[nodiscard]] Matrix metric(Point theta) const override {
    Matrix g(dimension(), dimension(), -trigamma(std::reduce(theta.begin(), theta.end())));
    for (std::size_t k = 0; k < dimension(); ++k) g(k, k) += trigamma(theta[k]);
    return g;
  }

  /// The metric is diagonal less a constant, which Sherman and Morrison's formula inverts.
  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    const double total = std::reduce(theta.begin(), theta.end());
    std::vector<std::pair<double, double>> terms;
    double gap = 1.0 / trigamma(total);
    for (const double a : theta) gap -= terms.emplace_back(1.0 / trigamma(a), tetragamma(a)).first;
    return [factor = (connection.alpha - 1.0) / 2.0, terms = std::move(terms), gap,
            whole = tetragamma(total)](Point v, std::span<double> result) {
      const double shared = whole * std::pow(std::reduce(v.begin(), v.end()), 2);
      for (std::size_t k = 0; k < v.size(); ++k)
        result[k] = factor * terms[k].first * (terms[k].second * v[k] * v[k] - shared);
      const double push = std::reduce(result.begin(), result.end()) / gap;
      for (std::size_t k = 0; k < v.size(); ++k) result[k] += push * terms[k].first;
    };
  }

  /// In the logarithms of the ratios to the last share, where no share rounds to 1.
  [[nodiscard]] Expr mapped_log_density() const override {
    Expr linear;
    Expr total = formula().parameter(dimension() - 1);
    Expr sum;
    for (std::size_t k = 0; k + 1 < dimension(); ++k) {
      linear = linear + formula().parameter(k) * Expr::variable(k);
      total = total + formula().parameter(k);
      sum = sum + call(Function::exp, {Expr::variable(k)});
    }
    return linear - total * call(Function::log1p, {sum});
  }
};

}  // namespace

std::unique_ptr<ParametricFamily> normal_family() {
  FamilyFormula family = located(1, "mean");
  const ExprMatrix factor = add_triangle(family, "deviation");
  return std::make_unique<Normal>(gaussian(family, factor));
}

std::unique_ptr<ParametricFamily> multivariate_normal_family(std::size_t variables) {
  FamilyFormula family = located(variables, "mean");
  ExprMatrix factor = add_triangle(family, "covariance");
  for (std::size_t i = 0; i < variables; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      for (std::size_t k = 0; k < j; ++k) factor[i][j] = factor[i][j] - factor[i][k] * factor[j][k];
      factor[i][j] = i == j ? power(factor[i][j], 0.5) : factor[i][j] / factor[j][j];
    }
  }
  return std::make_unique<MultivariateNormal>(gaussian(family, factor));
}

std::unique_ptr<ParametricFamily> gamma_family() {
  FamilyFormula family{{positive}, {"shape", "mean"}, {positive, positive}, {}, true};
  const Expr x = Expr::variable(0);
  const Expr shape = family.parameter(0);
  const Expr rate = shape / family.parameter(1);
  family.log_density = shape * log(rate) + (shape - 1.0) * log(x) - rate * x - lgamma(shape);
  return std::make_unique<Gamma>(family);
}

std::unique_ptr<ParametricFamily> dirichlet_family(std::size_t concentrations) {
  FamilyFormula family{std::vector(concentrations - 1, ValueRange{0.0, 1.0}),
                       {},
                       std::vector(concentrations, positive),
                       {},
                       true};
  Expr rest = 1.0;
  Expr total;
  for (std::size_t k = 0; k < concentrations; ++k) {
    const Expr share = k + 1 < concentrations ? Expr::variable(k) : rest;
    const Expr a = family.parameter(k);
    family.parameters.push_back(concentrations == 2 ? std::string(1, "ab"[k])
                                                    : fmt::format("a_{}", k + 1));
    family.log_density = family.log_density + (a - 1.0) * log(share) - lgamma(a);
    rest = rest - share;
    total = total + a;
  }
  family.log_density = family.log_density + lgamma(total);
  return std::make_unique<Dirichlet>(family);
}

std::unique_ptr<ParametricFamily> student_family(std::size_t variables, std::optional<double> nu) {
  FamilyFormula family = located(variables, "location");
  const ExprMatrix factor = add_triangle(family, "scale");
  const Expr freedom = nu ? Expr(*nu) : family.parameter(family.parameters.size());
  if (!nu) {
    family.parameters.emplace_back("nu");
    family.ranges.push_back(positive);
  }
  const Expr square = whitened_square(family, factor);
  const double half = static_cast<double>(variables) / 2.0;
  family.log_density = family.log_density + lgamma(0.5 * freedom + half) - lgamma(0.5 * freedom) -
                       half * log(std::numbers::pi * freedom) -
                       (0.5 * freedom + half) * log(1.0 + square / freedom);
  return std::make_unique<ParametricFamily>(family);
}

}  // namespace fisherflow
