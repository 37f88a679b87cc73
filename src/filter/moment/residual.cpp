#include "filter/moment/residual.hpp"

namespace fisherflow::moment {

std::vector<Expr> rate_coefficients(const std::vector<Expr>& drift, const ExprMatrix& diffusion) {
  const std::size_t d = drift.size();
  std::vector<Expr> formulas(1 + d);
  for (std::size_t i = 0; i < d; ++i) {
    Expr divergence;
    for (std::size_t j = 0; j < d; ++j) {
      divergence = divergence + derivative(diffusion[i][j], Expr::variable(j));
      formulas.push_back(diffusion[i][j]);
    }
    formulas[0] = formulas[0] + derivative(0.5 * divergence - drift[i], Expr::variable(i));
    formulas[1 + i] = divergence - drift[i];
  }
  return formulas;
}

Residual::Residual(const Dynamics& dynamics, const Statistics& statistics)
    : statistics_(statistics),
      states_(dynamics.states),
      coefficients_(rate_coefficients(dynamics.chart.drift, dynamics.chart.diffusion)),
      covariance_(statistics.padded(), statistics.padded()),
      vectors_(3, statistics.padded()) {}

void Residual::differentiate(const NodeSet& nodes, const double* theta) {
  constexpr double h = 1e-3;  // Balances truncation and rounding in a second difference.
  const std::size_t d = states_;
  for (std::size_t pair = 0; pair < d * d; ++pair) {
    // The axes come first, as the diagonals need them.
    const std::size_t j = pair % d;
    const std::size_t i = j + pair / d;
    if (i >= d) continue;
    for (std::size_t side = 0; side < 2; ++side) {
      Point shift{};
      shift[i] = shift[j] = side == 0 ? -h : h;
      map_points(d, identity(d), shift, nodes.z, nodes.count, points_);
      statistics_.exponent(theta, points_, nodes.count, work_[side]);
    }
    for (std::size_t n = 0; n < nodes.count; n += width) {
      const Lanes below = load(work_[0] + n);
      const Lanes above = load(work_[1] + n);
      Lanes bend = (below + above - 2.0 * load(density_.log[0] + n)) * (1.0 / (h * h));
      if (i == j) {
        store(slopes_[i] + n, (above - below) * (0.5 / h));
      } else {
        bend = 0.5 * (bend - load(slopes_[d + i * d + i] + n) - load(slopes_[d + j * d + j] + n));
      }
      store(slopes_[d + i * d + j] + n, bend);
      store(slopes_[d + j * d + i] + n, bend);
    }
  }
}

template <std::size_t D>
void Residual::find_rate(const NodeSet& nodes, const Frame& frame) {
  constexpr double negligible_mass = 1e-14;
  const auto rows_at = [](const Rows& rows, std::size_t first, std::size_t n) {
    LanePoints<D> x;
    for (std::size_t i = 0; i < D; ++i) x[i] = load(rows[first + i] + n);
    return x;
  };
  for (std::size_t n = 0; n < nodes.count; n += width) {
    const LanePoints<D> gradient = rows_at(slopes_, 0, n);
    const LanePoints<D> push = mapped(frame.inverse, rows_at(values_, 1, n));
    std::array<LanePoints<D>, D> half;  // a inverse^T, by rows.
    for (std::size_t i = 0; i < D; ++i)
      half[i] = mapped(frame.inverse, rows_at(values_, 1 + D + i * D, n));
    Lanes rate = load(values_[0] + n);
    for (std::size_t j = 0; j < D; ++j) {
      LanePoints<D> column;
      for (std::size_t i = 0; i < D; ++i) column[i] = half[i][j];
      const LanePoints<D> spread = mapped(frame.inverse, column);
      const LanePoints<D> bend = rows_at(slopes_, D + j * D, n);
      rate += push[j] * gradient[j];
      for (std::size_t i = 0; i < D; ++i)
        rate += 0.5 * spread[i] * (bend[i] + gradient[i] * gradient[j]);
    }
    const Lanes mass = load(density_.mass[0] + n) * (1.0 / density_.sum);
    const auto counts = (mass > negligible_mass) & xsimd::isfinite(rate);
    store(density_.mass[0] + n, xsimd::select(counts, mass, Lanes(0.0)));
    store(rate_[0] + n, xsimd::select(counts, rate, Lanes(0.0)));
  }
}

// With the velocity v = mu + Omega z, that is -div v - v . grad l. The constant div v is left to
// the regression.
template <std::size_t D>
void Residual::remove_frame_motion(const NodeSet& nodes) {
  auto first = zeros<D>();
  auto second = zeros<D * D>();
  for (std::size_t n = 0; n < nodes.count; n += width) {
    const LanePoints<D> z = load_points<D>(nodes.z, n);
    for (std::size_t i = 0; i < D; ++i) {
      const Lanes term = load(density_.mass[0] + n) * load(rate_[0] + n) * z[i];
      first[i] += term;
      for (std::size_t j = 0; j <= i; ++j) second[i * D + j] += term * z[j];
    }
  }
  Point mu{};
  for (std::size_t i = 0; i < D; ++i) mu[i] = total(first[i]);
  const SmallMatrix omega =
      matrix_of(D, [&](auto i, auto j) { return (i == j ? 0.5 : 1.0) * total(second[i * D + j]); });
  for (std::size_t n = 0; n < nodes.count; n += width) {
    const LanePoints<D> velocity = mapped(omega, load_points<D>(nodes.z, n), mu);
    Lanes rate = load(rate_[0] + n);
    for (std::size_t i = 0; i < D; ++i) rate += velocity[i] * load(slopes_[i] + n);
    store(rate_[0] + n, rate);
  }
}

double Residual::unexplained(const Rows& table, std::size_t count) {
  constexpr double ridge = 1e-11;
  const std::size_t padded = statistics_.padded();
  const double* const mass = density_.mass[0];
  double* const rate = rate_[0];
  const auto centre = [&] {
    Lanes sum(0.0);
    for (std::size_t n = 0; n < count; n += width) sum += load(mass + n) * load(rate + n);
    const double mean = total(sum);
    Lanes squares(0.0);
    for (std::size_t n = 0; n < count; n += width) {
      const Lanes left = load(rate + n) - mean;
      store(rate + n, left);
      store(work_[0] + n, load(mass + n) * left);
      squares += load(mass + n) * left * left;
    }
    return total(squares);
  };
  double* const means = vectors_[0];
  centre();
  dot_rows(mass, table, padded, count, means);
  dot_rows(work_[0], table, padded, count, vectors_[1]);
  gram_rows(mass, table, padded, count, covariance_);
  for (std::size_t j = 0; j < padded; ++j) {
    covariance_[j][j] *= 1.0 + ridge;
    for (std::size_t k = 0; k < padded; k += width) {
      store(covariance_[j] + k, load(covariance_[j] + k) - means[j] * load(means + k));
    }
  }
  if (!invert(covariance_, statistics_.size())) {
    covariance_ = Rows(padded, padded);  // No NaN may stay in the padding.
    return std::numeric_limits<double>::quiet_NaN();
  }
  multiply(covariance_, vectors_[1], padded, padded, vectors_[2]);
  combine(vectors_[2], table, statistics_.size(), count, work_[1]);
  for (std::size_t n = 0; n < count; n += width)
    store(rate + n, load(rate + n) - load(work_[1] + n));
  return std::sqrt(centre());
}

double Residual::operator()(double t, const NodePlace& member, const double* theta) {
  constexpr std::size_t most_coefficients = 1 + max_filter_dimension * (1 + max_filter_dimension);
  const std::size_t d = states_;
  const NodeSet& nodes = statistics_.ladder()[member.level];
  density_.reserve(nodes);
  for (Rows* rows : {&slopes_, &values_}) rows->reserve(coefficients_.outputs(), nodes.count);
  points_.reserve(d, nodes.count);
  work_.reserve(2, nodes.count);
  rate_.reserve(1, nodes.count);

  for (std::size_t i = 0; i < d; ++i) std::copy_n(nodes.z[i], nodes.count, points_[i]);
  statistics_.exponent(theta, points_, nodes.count, density_.log[0]);
  density_.weigh(nodes, density_.peak(nodes));
  differentiate(nodes, theta);

  map_points(d, member.frame.lower, member.frame.origin, nodes.z, nodes.count, points_);
  std::array<const double*, max_filter_dimension> in{};
  std::array<double*, most_coefficients> out{};
  for (std::size_t i = 0; i < d; ++i) in[i] = points_[i];
  for (std::size_t k = 0; k < coefficients_.outputs(); ++k) out[k] = values_[k];
  coefficients_.evaluate(t, in, std::span(out).first(coefficients_.outputs()), nodes.count);
  with_dimension(d, [&](auto states) {
    find_rate<states>(nodes, member.frame);
    remove_frame_motion<states>(nodes);
  });
  return unexplained(statistics_.table(member.level), nodes.count);
}

}  // namespace fisherflow::moment
