// The algebra of q, general chi-logarithms, and q-independence.
#include <fmt/format.h>

#include <algorithm>
#include <boost/math/interpolators/cubic_hermite.hpp>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/deformed_family.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

using Hermite = boost::math::interpolators::cubic_hermite<std::vector<double>>;

/// log_chi at even steps of w = log y, outward from y = 1 for as long as doubles tell values apart.
struct Knots {
  std::vector<double> w, value, slope;

  void extend(const Program& chi, double step, std::size_t count) {
    const Rule rule = gauss_legendre(3);
    Matrix y(1, 4 * count);
    for (std::size_t n = 0; n < y.columns(); ++n) {
      const double part = n % 4 == 3 ? 1.0 : (1.0 + rule.nodes(0, n % 4)) / 2.0;
      y(0, n) = std::exp(step * (std::floor(static_cast<double>(n) / 4.0) + part));
    }
    Matrix values;
    chi.evaluate(0.0, y, values);
    double sum = 0.0;
    for (std::size_t n = 0; n < y.columns(); n += 4) {
      if (std::abs(std::log(y(0, n))) < 10.0 && !(values(0, n) > 0.0 && values(1, n) >= 0.0)) {
        throw InputError(
            fmt::format("chi must be positive and increasing, and is not at {:.3g}", y(0, n)));
      }
      double gain = 0.0;
      for (std::size_t k = 0; k < 3; ++k)
        gain += step / 2.0 * rule.weights[k] * y(0, n + k) / values(0, n + k);
      if (!(std::abs(gain) > 1e-13 * std::abs(sum) && std::abs(gain) < 1e100)) return;
      w.push_back(std::log(y(0, n + 3)));
      value.push_back(sum += gain);
      slope.push_back(y(0, n + 3) / values(0, n + 3));
    }
  }
};

}  // namespace

double q_product(double x, double y, double q) { return exp_q(log_q(x, q) + log_q(y, q), q); }

double q_sum(double x, double y, double q) { return x + y + (1.0 - q) * x * y; }

Expr q_derivative(const Expr& f, const Expr& x, double q) {
  return (1.0 + (1.0 - q) * x) * derivative(f, x);
}

Deformation Deformation::tsallis(double q) {
  return {power(Expr::variable(0), q), [q](double y) { return log_q(y, q); },
          [q](double x) { return exp_q(x, q); }};
}

Deformation Deformation::of(const Expr& chi) {
  constexpr double step = 1.0 / 512.0;  // Cubics then err by less than 1e-12.
  const Program values({chi, derivative(chi, Expr::variable(0))});
  Knots knots;
  knots.extend(values, -step, 250 * 512);
  for (auto* column : {&knots.w, &knots.value, &knots.slope}) std::ranges::reverse(*column);
  knots.w.push_back(0.0);
  knots.value.push_back(0.0);
  knots.slope.push_back(1.0 / values.at(0.0, std::vector{1.0})[0]);
  knots.extend(values, step, 60 * 512);

  std::vector<double> inverse_slopes;
  for (const double slope : knots.slope) inverse_slopes.push_back(1.0 / slope);
  const Hermite forward{std::vector(knots.w), std::vector(knots.value), std::move(knots.slope)};
  const Hermite inverse{std::move(knots.value), std::move(knots.w), std::move(inverse_slopes)};
  const auto log = [forward](double y) {
    return forward(std::clamp(std::log(y), forward.domain().first, forward.domain().second));
  };
  const auto exp = [inverse](double x) {
    if (x < inverse.domain().first) return 0.0;
    return x <= inverse.domain().second ? std::exp(inverse(x)) : INFINITY;
  };
  return {chi, log, exp};
}

JointLaw q_independent(std::span<const double> first, std::span<const double> first_volumes,
                       std::span<const double> second, std::span<const double> second_volumes,
                       double q, Normalisation normalisation) {
  JointLaw law{Matrix(first.size(), second.size())};
  std::vector<double> logs;
  for (const double density : second) logs.push_back(log_q(density, q));
  const auto mass = [&](double shift) {
    double sum = 0.0;
    for (std::size_t i = 0; i < first.size(); ++i) {
      const double shifted = log_q(first[i], q) - shift;
      for (std::size_t j = 0; j < second.size(); ++j) {
        law.density(i, j) = exp_q(shifted + logs[j], q);
        sum += first_volumes[i] * second_volumes[j] * law.density(i, j);
      }
    }
    return sum;
  };
  if (normalisation == Normalisation::exponential) {
    law.constant =
        rising_root([&](double shift) { return 1.0 - std::min(mass(shift), 1e3); }, 0.0, 1.0);
  }
  const double total = mass(law.constant);
  if (!std::isfinite(total))
    throw NumericalError("the q-product is undefined where both densities are high");
  if (normalisation == Normalisation::mixture) {
    law.constant = total;
    for (double& density : law.density.values()) density /= total;
  }
  return law;
}

std::pair<StudentT, double> q_independent(const StudentT& first, const StudentT& second) {
  if (first.nu != second.nu || !(first.nu > 1.0) || first.location.size() != 1 ||
      second.location.size() != 1) {
    throw InputError("q-independent t laws need one variable each, and the same nu above 1");
  }
  const StudentT::Natural a = first.natural();
  const StudentT::Natural b = second.natural();
  StudentT::Natural both{{a.linear[0], b.linear[0]}, Matrix(2, 2)};
  both.quadratic(0, 0) = a.quadratic(0, 0);
  both.quadratic(1, 1) = b.quadratic(0, 0);
  const StudentT joint = StudentT::from_natural(first.nu - 1.0, both);
  return {joint, joint.natural().psi - a.psi - b.psi};
}

}  // namespace fisherflow
