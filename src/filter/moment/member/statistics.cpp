#include "filter/moment/member/statistics.hpp"

#include <stdexcept>

#include "numerics/dense.hpp"

namespace fisherflow::moment {
namespace {

/// The mass of the uniform law beside N(0, I). It keeps the statistics moderate in the tails.
constexpr double uniform_share = 1e-6;

/// A table of the statistics may hold this many numbers, before the ball is cut from its cube.
constexpr double largest_table = 3e7;

/// A fit holds the exponent down only on the nodes. Within this share of the radius they are close
/// enough for that to hold between them too.
constexpr double trusted_share = 0.8;

/// The weights of a N(0, I) + b Uniform.
Rows blended_weights(const NodeSet& nodes, double a, double b) {
  Rows weights(2, nodes.count);
  double normal = 0.0;
  double volume = 0.0;
  for (std::size_t n = 0; n < nodes.count; ++n) {
    double square = 0.0;
    for (std::size_t i = 0; i < nodes.states; ++i) square += nodes.z[i][n] * nodes.z[i][n];
    normal += weights[1][n] = nodes.weight[0][n] * std::exp(-0.5 * square);
    volume += nodes.weight[0][n];
  }
  for (std::size_t n = 0; n < nodes.count; ++n) {
    weights[0][n] = a * weights[1][n] / normal + b * nodes.weight[0][n] / volume;
  }
  return weights;
}

/// The Gram matrix of the constant and then the `size` rows of `table`. The weights sum to 1.
MatrixXd gram_with_constant(const Rows& table, std::size_t size, const double* weights,
                            std::size_t count) {
  const std::size_t padded = round_up(size, unroll);
  Rows products(padded + 1, padded);
  gram_rows(weights, table, padded, count, products);
  dot_rows(weights, table, padded, count, products[padded]);
  MatrixXd gram(size + 1, size + 1);
  gram(0, 0) = 1.0;
  for (std::size_t j = 0; j < size; ++j) {
    gram(0, j + 1) = gram(j + 1, 0) = products[padded][j];
    for (std::size_t k = 0; k < size; ++k) gram(j + 1, k + 1) = products[j][k];
  }
  return gram;
}

Cholesky factored(const MatrixXd& gram) {
  Cholesky cholesky;
  if (!cholesky.factor(gram)) throw std::logic_error("the nodes do not tell the statistics apart");
  return cholesky;
}

}  // namespace

Statistics::Statistics(std::size_t states, std::size_t degree, double taming, double reach)
    : states_(states),
      degree_(degree),
      monomials_(states, degree, taming),
      padded_(round_up(size(), unroll)),
      ladder_(states, fewest_on_axis(states, degree), reach),
      mixing_(padded_ + unroll, padded_),
      penalty_(padded_, padded_),
      gaussian_(1, padded_),
      sums_(1, padded_ + width),
      coefficients_(1, padded_ + unroll) {
  do {
    tables_.emplace_back();
  } while (levels() < ladder_.levels() &&
           ladder_.cube(levels()) * static_cast<double>(padded_) <= largest_table);
  orthonormalise();
  make_penalty();
  // The mixing is triangular, so back substitution gives the theta of -|z|^2 / 2.
  for (std::size_t j = monomials_.quadratics() - 1; j > 0; --j) {
    double rest = monomials_.is_square(j) ? -0.5 : 0.0;
    for (std::size_t k = j; k < size(); ++k) rest -= mixing_[j][k] * gaussian_[0][k];
    gaussian_[0][j - 1] = rest / mixing_[j][j - 1];
  }
}

void Statistics::orthonormalise() {
  // The monomials' Gram matrix is singular in doubles at a high degree. A shifted factor takes
  // away most of its condition, and a second pass the rest.
  constexpr double shift = 1e-12;
  const NodeSet& nodes = ladder_[0];
  const Rows weights = blended_weights(nodes, 1.0 - uniform_share, uniform_share);
  MatrixXd mixing = MatrixXd::Identity(size() + 1, size() + 1);
  const auto install = [&] {
    for (std::size_t j = 0; j <= size(); ++j) {
      for (std::size_t k = 0; k < size(); ++k) mixing_[j][k] = mixing(k + 1, j);
    }
  };
  install();
  for (int pass = 0; pass < (degree_ > 8 ? 2 : 1); ++pass) {
    MatrixXd gram = gram_with_constant(mixed_table(nodes), size(), weights[0], nodes.count);
    gram.diagonal() *= 1.0 + shift;
    mixing = product(factored(gram).inverse_factor(), mixing);
    install();
  }
}

void Statistics::make_penalty() {
  const NodeSet& nodes = ladder_[0];
  const MatrixXd gram =
      gram_with_constant(table(0), size(), blended_weights(nodes, 0.0, 1.0)[0], nodes.count);
  const auto low = static_cast<Eigen::Index>(monomials_.quadratics());
  const MatrixXd explained =
      product(gram.leftCols(low), factored(gram.topLeftCorner(low, low)).solve(gram.topRows(low)));
  for (Eigen::Index j = low; j < gram.rows(); ++j) {
    for (Eigen::Index k = low; k <= j; ++k) {
      penalty_[k - 1][j - 1] = penalty_[j - 1][k - 1] = gram(j, k) - explained(j, k);
    }
  }
}

Rows Statistics::mixed_table(const NodeSet& nodes) const {
  Rows table(padded_, nodes.count);
  Rows z(states_, tile);
  Rows plain(size() + 1, tile);
  std::vector<double> shares(size() + 1);
  for (std::size_t n = 0; n < nodes.count; n += tile) {
    for (std::size_t i = 0; i < states_; ++i) std::copy_n(nodes.z[i] + n, tile, z[i]);
    monomials_.tabulate(z, tile, plain);
    for (std::size_t k = 0; k < size(); ++k) {
      for (std::size_t j = 0; j <= k + 1; ++j) shares[j] = mixing_[j][k];
      combine(shares.data(), plain, k + 2, tile, table[k] + n);
    }
  }
  return table;
}

void Statistics::tabulate(std::size_t level) const {
  tables_[level] = std::make_unique<Rows>(mixed_table(ladder_[level]));
}

void Statistics::means(const KickedPoints& cloud, double* eta) const {
  monomials_.integrate(cloud, sums_[0]);
  multiply(mixing_, sums_[0], size() + 1, padded_, eta);
  const double scale = 1.0 / sums_[0][0];
  for (std::size_t k = 0; k < padded_; k += width) store(eta + k, scale * load(eta + k));
}

void Statistics::exponent(const double* theta, Rows& z, std::size_t count, double* out) const {
  double* const coefficients = coefficients_[0];
  dot_rows(theta, mixing_, round_up(size() + 1, unroll), padded_, coefficients);
  Rows& excess = excess_;
  excess.reserve(1, count);
  const double reach = trusted_share * ladder_.reach();
  with_dimension(states_, [&](auto states) {
    for (std::size_t n = 0; n < count; n += width) {
      const auto point = load_points<states>(z, n);
      const Lanes ratio = xsimd::max(squared_norm(point) / (reach * reach), Lanes(1.0));
      store(excess[0] + n, ratio - 1.0);
      const Lanes inward = 1.0 / xsimd::sqrt(ratio);
      for (std::size_t i = 0; i < states; ++i) store(z[i] + n, inward * point[i]);
    }
  });
  monomials_.evaluate(coefficients, z, count, out);
  // Even where the exponent has not fallen on the sphere, the density must stay integrable.
  const Lanes least_fall(0.2 * reach * reach);
  for (std::size_t n = 0; n < count; n += width) {
    const Lanes u = load(out + n);
    store(out + n, u - load(excess[0] + n) * xsimd::max(coefficients[0] - u, least_fall));
  }
}

}  // namespace fisherflow::moment
