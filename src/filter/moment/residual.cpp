#include "filter/moment/residual.hpp"

#include "filter/moment/member/gram.hpp"

namespace fisherflow::moment {
namespace {

/// c = div(div a / 2 - f), b = div a - f, and a.
std::vector<Expr> rate_coefficients(const Chart& chart) {
  const std::size_t d = chart.drift.size();
  std::vector<Expr> formulas(1 + d);
  for (std::size_t i = 0; i < d; ++i) {
    Expr divergence;
    for (std::size_t j = 0; j < d; ++j) {
      divergence = divergence + derivative(chart.diffusion[i][j], Expr::variable(j));
      formulas.push_back(chart.diffusion[i][j]);
    }
    formulas[0] = formulas[0] + derivative(0.5 * divergence - chart.drift[i], Expr::variable(i));
    formulas[1 + i] = divergence - chart.drift[i];
  }
  return formulas;
}

/// Takes from `rate` what the frame does by following the mean and the covariance: with the
/// velocity v = mu + Omega z, that is -div v - v . grad l.
void remove_frame_motion(const NodeSet& nodes, const Rows& gradient, const double* mass,
                         double* rate) {
  const std::size_t d = nodes.states;
  Point mu{};
  SmallMatrix omega{};
  for (std::size_t n = 0; n < nodes.count; ++n) {
    for (std::size_t i = 0; i < d; ++i) {
      const double term = mass[n] * rate[n] * nodes.z[i][n];
      mu[i] += term;
      for (std::size_t j = 0; j <= i; ++j)
        omega[i][j] += (i == j ? 0.5 : 1.0) * term * nodes.z[j][n];
    }
  }
  for (std::size_t n = 0; n < nodes.count; ++n) {
    for (std::size_t i = 0; i < d; ++i) {
      double velocity = mu[i];
      for (std::size_t j = 0; j <= i; ++j) velocity += omega[i][j] * nodes.z[j][n];
      rate[n] += omega[i][i] + velocity * gradient[i][n];
    }
  }
}

/// The root mean square of what is left of `rate` after regression on the constant and the table.
double unexplained(const Rows& table, std::size_t size, const double* mass, const double* rate,
                   std::size_t count) {
  constexpr double ridge = 1e-11;
  const std::size_t padded = round_up(size, unroll);
  Rows work(2, std::max(count, padded));
  MatrixXd right(size + 1, 1);
  right(0) = 0.0;
  for (std::size_t n = 0; n < count; ++n) right(0) += work[0][n] = mass[n] * rate[n];
  dot_rows(work[0], table, padded, count, work[1]);
  std::copy_n(work[1], size, &right(1));
  MatrixXd gram = gram_with_constant(table, size, mass, count);
  gram.diagonal() *= 1.0 + ridge;
  Cholesky cholesky;
  if (!cholesky.factor(gram)) return std::numeric_limits<double>::quiet_NaN();
  const MatrixXd fitted = cholesky.solve(right);
  combine(fitted.data() + 1, table, size, count, work[0]);
  double sum = 0.0;
  for (std::size_t n = 0; n < count; ++n) {
    const double left = rate[n] - fitted(0) - work[0][n];
    sum += mass[n] * left * left;
  }
  return std::sqrt(sum);
}

}  // namespace

Residual::Residual(const Dynamics& dynamics, const Statistics& statistics)
    : statistics_(statistics),
      states_(dynamics.states),
      coefficients_(rate_coefficients(dynamics.chart)) {}

Rows Residual::derivatives(const NodeSet& nodes, const double* theta, const double* u) const {
  constexpr double h = 1e-3;  // Balances truncation and rounding in a second difference.
  const std::size_t d = states_;
  Rows result(d + d * d, nodes.count);
  Rows z(d, nodes.count);
  Rows sides(2, nodes.count);
  for (std::size_t pair = 0; pair < d * d; ++pair) {
    // The axes come first, as the diagonals need them.
    const std::size_t j = pair % d;
    const std::size_t i = j + pair / d;
    if (i >= d) continue;
    for (std::size_t side = 0; side < 2; ++side) {
      Point shift{};
      shift[i] = shift[j] = side == 0 ? -h : h;
      map_points(d, identity(d), shift, nodes.z, nodes.count, z);
      statistics_.exponent(theta, z, nodes.count, sides[side]);
    }
    for (std::size_t n = 0; n < nodes.count; ++n) {
      double bend = (sides[0][n] + sides[1][n] - 2.0 * u[n]) / (h * h);
      if (i == j) {
        result[i][n] = (sides[1][n] - sides[0][n]) / (2.0 * h);
      } else {
        bend = 0.5 * (bend - result[d + i * d + i][n] - result[d + j * d + j][n]);
      }
      result[d + i * d + j][n] = result[d + j * d + i][n] = bend;
    }
  }
  return result;
}

double Residual::operator()(double t, const NodePlace& member, const double* theta) const {
  constexpr double negligible_mass = 1e-14;
  const std::size_t d = states_;
  const NodeSet& nodes = statistics_.ladder()[member.level];
  NodeDensity density;
  density.reserve(nodes);
  Rows y = nodes.z;
  statistics_.exponent(theta, y, nodes.count, density.log[0]);
  density.weigh(nodes, density.peak(nodes));
  const Rows slopes = derivatives(nodes, theta, density.log[0]);

  map_points(d, member.frame.lower, member.frame.origin, nodes.z, nodes.count, y);
  Matrix points(d, nodes.count);
  for (std::size_t i = 0; i < d; ++i) std::copy_n(y[i], nodes.count, points.row(i).begin());
  Matrix values;
  coefficients_.evaluate(t, points, values);

  double* const mass = density.mass[0];
  std::vector<double> rate(nodes.count);
  with_dimension(d, [&](auto states) {
    for (std::size_t n = 0; n < nodes.count; ++n) {
      mass[n] = mass[n] > negligible_mass * density.sum ? mass[n] / density.sum : 0.0;
      if (mass[n] == 0.0) continue;
      Point push{};
      for (std::size_t i = 0; i < states; ++i) push[i] = values(1 + i, n);
      push = times(states, member.frame.inverse, push);
      const SmallMatrix spread =
          sandwich(states, member.frame.inverse,
                   matrix_of(states, [&](auto i, auto j) { return values(1 + d + i * d + j, n); }));
      rate[n] = values(0, n);
      for (std::size_t i = 0; i < states; ++i) {
        rate[n] += push[i] * slopes[i][n];
        for (std::size_t j = 0; j < states; ++j) {
          rate[n] += 0.5 * spread[i][j] * (slopes[d + i * d + j][n] + slopes[i][n] * slopes[j][n]);
        }
      }
      if (!std::isfinite(rate[n])) rate[n] = mass[n] = 0.0;
    }
  });
  remove_frame_motion(nodes, slopes, mass, rate.data());
  return unexplained(statistics_.table(member.level), statistics_.size(), mass, rate.data(),
                     nodes.count);
}

}  // namespace fisherflow::moment
