// In natural parameters an alpha-geodesic obeys psi'' acceleration = -(1 - alpha) psi'''(v, v) / 2.
#include <fmt/format.h>

#include <array>
#include <numbers>
#include <numeric>

#include "fisherflow/geometry/parametric.hpp"
#include "geometry/normal_geodesic.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr ValueRange positive{.lower = 0.0};

/// The first two derivatives of the digamma function are 1/x + `first` and -1/x^2 + `second`. For
/// large x the leading terms cancel from the geometry, so a library's values would lose all digits.
struct DigammaExcess {
  explicit DigammaExcess(double x) {
    constexpr double series_start = 12.0;
    constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    for (; x < series_start; x += 1.0) {
      const double term = 1.0 / (x * x * (x + 1.0));
      first += term;
      second -= term * term * x * (3.0 * x + 2.0);
    }
    double power = 1.0 / (x * x * x);
    first += 0.5 * x * power;
    second -= power;
    for (std::size_t k = 0; k < bernoulli.size(); ++k, power /= x * x) {
      first += bernoulli[k] * power;
      second -= (2.0 * static_cast<double>(k) + 3.0) * bernoulli[k] * power / x;
    }
  }

  double first = 0.0;
  double second = 0.0;
};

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

/// Its first two parameters are a location and a scale, which quadrature need not see.
class LocationScale : public ParametricFamily {
 public:
  /// @param weights  Fisher's metric at unit scale, if there are no other parameters
  LocationScale(FamilyFormula formula, std::optional<std::array<double, 2>> weights)
      : ParametricFamily(std::move(formula)), weights_(weights) {}

  [[nodiscard]] Matrix metric(Point theta) const override {
    if (!weights_) return ParametricFamily::metric(theta);
    Matrix g(2, 2);
    for (const std::size_t k : {0, 1}) g(k, k) = (*weights_)[k] / (theta[1] * theta[1]);
    return g;
  }

  [[nodiscard]] std::optional<ExactGeodesic> exact_geodesic(const Ends& ends) const override {
    if (!weights_) return {};
    return hyperbolic_geodesic((*weights_)[0], (*weights_)[1], ends);
  }

 private:
  [[nodiscard]] Scores integrate_scores(Point theta, Point direction) const override {
    const auto unit = [&](std::size_t k) { return k < 2 ? theta[1] : 1.0; };
    std::vector standard(theta.begin(), theta.end());
    standard[0] = 0.0;
    standard[1] = 1.0;
    std::vector heading(direction.begin(), direction.end());
    for (std::size_t k = 0; k < heading.size(); ++k) heading[k] /= unit(k);
    Scores result = ParametricFamily::integrate_scores(standard, heading);
    for (std::size_t i = 0; i < dimension(); ++i) {
      for (double& value : result.first.row(i)) value /= unit(i);
      for (std::size_t j = 0; j < dimension(); ++j) {
        for (double& value : result.second.row(i * dimension() + j)) value /= unit(i) * unit(j);
      }
    }
    return result;
  }

  std::optional<std::array<double, 2>> weights_;
};

class Normal final : public LocationScale {
 public:
  explicit Normal(FamilyFormula formula) : LocationScale(std::move(formula), {{1.0, 2.0}}) {}

  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return LocationScale::spray(theta, connection);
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
      pack_normal(precision * as_vector(unit).head(size_), dual, g.row(k));
    }
    return g;
  }

  [[nodiscard]] std::optional<ExactGeodesic> exact_geodesic(const Ends& ends) const override {
    return normal_geodesic(size_, ends);
  }

  [[nodiscard]] std::optional<Ends> along_line(const Ends& ends, double alpha,
                                               double t) const override {
    if (std::abs(alpha) != 1.0) return {};
    const VectorXd start = as_vector(ends.from).head(size_);
    const VectorXd shift = as_vector(ends.to).head(size_) - start;
    Ends point{ends.from, {}, ends.from};
    if (alpha == -1.0) {
      const MatrixXd change = covariance(ends.to) - covariance(ends.from);
      pack_normal(start + t * shift,
                  covariance(ends.from) + t * change + t * (1.0 - t) * outer(shift, shift),
                  point.from);
      pack_normal(shift, change + (1.0 - 2.0 * t) * outer(shift, shift), point.velocity);
      return point;
    }
    const MatrixXd change = inverse(ends.to) - inverse(ends.from);
    const MatrixXd spread =
        solve_general(inverse(ends.from) + t * change, MatrixXd::Identity(size_, size_));
    const VectorXd pull = spread * (inverse(ends.to) * shift);
    pack_normal(start + t * pull, spread, point.from);
    pack_normal(spread * (inverse(ends.from) * pull), -product(spread, product(change, spread)),
                point.velocity);
    return point;
  }

  /// A blend of the curves that are straight in natural parameters and in moments.
  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    return [this, alpha = connection.alpha, precision = inverse(theta)](Point v,
                                                                        std::span<double> result) {
      const VectorXd shift = as_vector(v).head(size_);
      const MatrixXd turn = (1.0 + alpha) * product(covariance(v), precision);
      pack_normal(turn * shift, product(turn, covariance(v)) - (1.0 - alpha) * outer(shift, shift),
                  result);
    };
  }

 private:
  [[nodiscard]] MatrixXd covariance(Point theta) const { return unpack_covariance(theta, size_); }

  [[nodiscard]] MatrixXd inverse(Point theta) const {
    return solve_general(covariance(theta), MatrixXd::Identity(size_, size_));
  }

  long size_ = std::ssize(formula().supports);
};

class Gamma final : public ParametricFamily {
 public:
  using ParametricFamily::ParametricFamily;

  [[nodiscard]] Matrix metric(Point theta) const override {
    Matrix g(2, 2);
    g(0, 0) = DigammaExcess(theta[0]).first;
    g(1, 1) = theta[0] / (theta[1] * theta[1]);
    return g;
  }

  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    const double k = theta[0];
    return [alpha = connection.alpha, k, m = theta[1], g = DigammaExcess(k)](
               Point v, std::span<double> result) {
      const double growth = v[1] / m;
      result[0] = (1.0 - alpha) / 2.0 * (growth * growth - g.second * v[0] * v[0]) / g.first;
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
    const auto trigamma = [](double x) { return 1.0 / x + DigammaExcess(x).first; };
    Matrix g(dimension(), dimension(), -trigamma(sum(theta)));
    for (std::size_t k = 0; k < dimension(); ++k) g(k, k) += trigamma(theta[k]);
    return g;
  }

  [[nodiscard]] std::optional<Ends> along_line(const Ends& ends, double alpha,
                                               double t) const override {
    if (alpha != 1.0) return {};
    Ends point;
    for (std::size_t k = 0; k < dimension(); ++k) {
      point.from.push_back(std::lerp(ends.from[k], ends.to[k], t));
      point.velocity.push_back(ends.to[k] - ends.from[k]);
    }
    return point;
  }

  /// The leading terms make a covariance of the rates v / theta.
  [[nodiscard]] double inner(Point theta, Point v, Point w) const override {
    const double total = sum(theta);
    const double v_rate = sum(v) / total;
    const double w_rate = sum(w) / total;
    double result = -DigammaExcess(total).first * sum(v) * sum(w);
    for (std::size_t k = 0; k < theta.size(); ++k) {
      result += theta[k] * (v[k] / theta[k] - v_rate) * (w[k] / theta[k] - w_rate) +
                DigammaExcess(theta[k]).first * v[k] * w[k];
    }
    return result;
  }

  /// The metric is diagonal less a constant, which Sherman and Morrison's formula inverts.
  [[nodiscard]] Spray spray(Point theta, Connection connection) const override {
    if (connection.is_finsler) return ParametricFamily::spray(theta, connection);
    return [factor = (1.0 - connection.alpha) / 2.0,
            terms = std::vector<Term>(theta.begin(), theta.end()),
            whole = Term(sum(theta))](Point v, std::span<double> result) {
      const double mean_rate = sum(v) / whole.a;
      double push = 0.0;
      double gap = -whole.lag;
      for (std::size_t k = 0; k < v.size(); ++k) {
        const auto& [a, lag, bend] = terms[k];
        const double rate = v[k] / a;
        const double leading = (rate - mean_rate) * (rate + mean_rate);
        const double rest = bend * rate * rate - whole.bend * mean_rate * mean_rate;
        result[k] = leading + rest;
        push += a * (std::pow(rate - mean_rate, 2) + rest) - lag * result[k];
        gap += lag;
      }
      for (std::size_t k = 0; k < v.size(); ++k)
        result[k] = factor * (terms[k].a - terms[k].lag) * (result[k] + push / gap);
    };
  }

  /// In the logarithms of the ratios to the last share, where no share rounds to 1.
  [[nodiscard]] Expr mapped_log_density() const override {
    Expr linear;
    Expr total = formula().parameter(dimension() - 1);
    Expr odds;
    for (std::size_t k = 0; k + 1 < dimension(); ++k) {
      linear = linear + formula().parameter(k) * Expr::variable(k);
      total = total + formula().parameter(k);
      odds = odds + call(Function::exp, {Expr::variable(k)});
    }
    return linear - total * call(Function::log1p, {odds});
  }

 private:
  /// At a, the trigamma function is 1 / (a - lag), and its derivative -(1 + bend) / a^2.
  struct Term {
    explicit Term(double concentration) : a(concentration) {
      const DigammaExcess excess(a);
      lag = a * excess.first / (1.0 / a + excess.first);
      bend = -a * a * excess.second;
    }

    double a;
    double lag = 0.0;
    double bend = 0.0;
  };

  [[nodiscard]] static double sum(Point values) {
    return std::reduce(values.begin(), values.end());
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
                       (0.5 * freedom + half) * call(Function::log1p, {square / freedom});
  if (variables > 1) return std::make_unique<ParametricFamily>(family);
  if (!nu) return std::make_unique<LocationScale>(family, std::nullopt);
  return std::make_unique<LocationScale>(
      family, std::array{(*nu + 1.0) / (*nu + 3.0), 2.0 * *nu / (*nu + 3.0)});
}

}  // namespace fisherflow
