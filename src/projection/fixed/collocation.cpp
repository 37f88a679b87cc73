// Eigenfunctions are smooth and grow slowly, so far fewer unknowns hold them than a density needs.
// Where the drift points inward at the ends of the box, a polynomial cannot follow the solutions
// that blow up outward, and that stands in for a boundary condition.
#include "projection/fixed/collocation.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "family/affine_frame.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;
using Eigen::Index;

/// Nodes on an axis, in the order of trial.
constexpr std::array<Index, 5> sizes{20, 24, 28, 32, 38};

/// Of |L u + rate u| / |rate u|. The error of u is then about that of its table's spline, 1e-6.
constexpr double most_residual = 1e-4;

/// Of a rate, from one size to the next. A small residual is not enough: far out, where the drift
/// rules, powers of the distance nearly satisfy the equation at any rate.
constexpr double most_change = 1e-5;

/// The most that one more size has been seen to lower the residual by.
constexpr double best_gain = 50.0;

/// x - middle goes as sinh(stretch u), which moves nodes from the ends to where the mass is.
constexpr double stretch = 2.0;

/// The terms of L, by the order of their derivative along each axis.
constexpr std::array<std::array<std::size_t, 2>, 5> orders{
    {{1, 0}, {0, 1}, {2, 0}, {1, 1}, {0, 2}}};

/// Some points of an axis, and the matrices that give derivatives there from values at the nodes.
struct Samples {
  ArrayXd x;
  std::array<MatrixXd, 3> by_order{};
};
using PlaneSamples = std::array<Samples, 2>;

class ChebyshevAxis {
 public:
  ChebyshevAxis(const std::vector<double>& ends, Index size)
      : middle_(std::midpoint(ends.front(), ends.back())),
        scale_((ends.back() - middle_) / std::sinh(stretch)),
        u_((ArrayXd::LinSpaced(size, 0.5, static_cast<double>(size) - 0.5) *
            (std::numbers::pi / static_cast<double>(size)))
               .cos()) {}

  [[nodiscard]] ArrayXd nodes() const { return middle_ + scale_ * (stretch * u_).sinh(); }

  [[nodiscard]] Samples at(const ArrayXd& x) const {
    const ArrayXd offsets = (x - middle_) / scale_;
    const ArrayXd slope = (1.0 + offsets.square()).rsqrt() / (stretch * scale_);  // du/dx
    const ArrayXd bend = -offsets * slope / (scale_ * (1.0 + offsets.square()));
    const auto [value, first, second] =
        polynomials(offsets.unaryExpr([](double s) { return std::asinh(s) / stretch; }));
    // The polynomials are orthogonal on their nodes.
    MatrixXd to_series =
        2.0 / static_cast<double>(u_.size()) * polynomials(u_)[0].matrix().transpose();
    to_series.row(0) /= 2.0;
    return {
        x,
        {product(value.matrix(), to_series), product((first.colwise() * slope).matrix(), to_series),
         product((second.colwise() * slope.square() + first.colwise() * bend).matrix(),
                 to_series)}};
  }

 private:
  /// Chebyshev's polynomials, a column each, and their first two derivatives.
  [[nodiscard]] std::array<Eigen::ArrayXXd, 3> polynomials(const ArrayXd& u) const {
    std::array<Eigen::ArrayXXd, 3> all;
    all.fill(Eigen::ArrayXXd::Zero(u.size(), u_.size()));
    all[0].col(0) = all[1].col(1) = 1.0;
    all[0].col(1) = u;
    for (Index k = 2; k < u_.size(); ++k) {
      for (std::size_t order = 0; order < all.size(); ++order) {
        all[order].col(k) = 2.0 * u * all[order].col(k - 1) - all[order].col(k - 2);
        if (order > 0)
          all[order].col(k) += 2.0 * static_cast<double>(order) * all[order - 1].col(k - 1);
      }
    }
    return all;
  }

  double middle_;
  double scale_;
  ArrayXd u_;
};

/// One derivative of each column of `values` at the samples. Both are row-major over the plane.
MatrixXd derive(const PlaneSamples& samples, std::array<std::size_t, 2> order,
                const MatrixXd& values) {
  const MatrixXd& first = samples[0].by_order[order[0]];
  const MatrixXd& second = samples[1].by_order[order[1]];
  MatrixXd result(first.rows() * second.rows(), values.cols());
  for (Index k = 0; k < values.cols(); ++k) {
    const Eigen::Map<const MatrixXd> plane(values.col(k).data(), second.cols(), first.cols());
    result.col(k) = outer(product(second, plane), first).reshaped();
  }
  return result;
}

/// A column for each term of L.
MatrixXd coefficients_at(const Program& terms, const PlaneSamples& samples) {
  const Index across = samples[1].x.size();
  Matrix points(2, samples[0].x.size() * across);
  for (Index n = 0; n < std::ssize(points.row(0)); ++n) {
    points(0, n) = samples[0].x[n / across];
    points(1, n) = samples[1].x[n % across];
  }
  Matrix values;
  terms.evaluate(0.0, points, values);
  return as_matrix(values).transpose();
}

MatrixXd generator(const MatrixXd& coefficients, const PlaneSamples& nodes) {
  const Index size = nodes[0].x.size();
  MatrixXd matrix = MatrixXd::Zero(size * size, size * size);
  for (std::size_t term = 0; term < orders.size(); ++term) {
    if (coefficients.col(term).isZero(0.0)) continue;
    const auto [along, across] = orders[term];
    for (Index n = 0; n < size * size; ++n) {
      const Index i = n % size;
      const Index j = n / size;
      if (along == 0 && i != j) continue;
      matrix.block(i * size, j * size, size, size) +=
          nodes[0].by_order[along](i, j) *
          (coefficients.col(term).segment(i * size, size).asDiagonal() * nodes[1].by_order[across]);
    }
  }
  return matrix;
}

MatrixXd orthonormal(const MatrixXd& columns) {
  return columns.householderQr().householderQ() *
         MatrixXd::Identity(columns.rows(), columns.cols());
}

/// With a column for each mode, the constant first.
struct Eigenpairs {
  Eigen::VectorXcd rates;
  MatrixXd real;
  MatrixXd imaginary;
};

/// Whether all the rates but the constant's agree, relatively.
bool agree(const Eigen::VectorXcd& rates, const Eigen::VectorXcd& others, double tolerance) {
  if (rates.size() != others.size()) return false;
  const auto is_near = [&](std::complex<double> rate) {
    return (others.array() - rate).abs().minCoeff() < tolerance * std::abs(rate);
  };
  return std::all_of(rates.begin() + 1, rates.end(), is_near);
}

/// Subspace iteration with the inverse of L - shift. Unlike a Krylov method it finds a repeated
/// rate as often as it occurs, and it can go on from the `block` of a coarser size.
Eigenpairs slowest_pairs(MatrixXd matrix, double shift, Index count, MatrixXd& block) {
  constexpr int most_rounds = 15;
  constexpr double tolerance = 0.01 * most_residual;
  matrix.diagonal().array() -= shift;
  const Eigen::PartialPivLU<Eigen::Ref<MatrixXd>> factors(matrix);
  Eigenpairs pairs;
  for (int round = 0; round < most_rounds; ++round) {
    const MatrixXd basis = orthonormal(factors.solve(factors.solve(block)));
    block = factors.solve(basis);
    const Eigen::EigenSolver<MatrixXd> small(product(basis.transpose(), block));
    if (small.info() != Eigen::Success) return {};
    const Eigen::VectorXcd rates = -shift - small.eigenvalues().array().inverse();
    // Those nearest to zero need not be the slowest when some are complex, so look at more.
    std::vector<Index> order(rates.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index k) { return std::abs(rates[k]); });
    // No true mode grows.
    std::erase_if(order, [&](Index k) { return !(rates[k].real() > -0.01 * shift); });
    if (std::ssize(order) < 2 * count + 2) continue;
    order.resize(2 * count + 2);
    std::ranges::sort(order, {}, [&](Index k) {
      return std::pair{rates[k].real(), rates[k].imag()};
    });
    order.resize(count);
    const Eigen::MatrixXcd vectors = small.eigenvectors()(Eigen::indexing::all, order);
    const Eigen::MatrixXcd scaled = vectors * small.eigenvalues()(order).asDiagonal();
    const bool rests = agree(rates(order), pairs.rates, 0.01 * most_change);
    pairs = {rates(order), product(block, vectors.real()), product(block, vectors.imag())};
    const ArrayXd misses = (pairs.real - product(basis, scaled.real())).colwise().norm() +
                           (pairs.imaginary - product(basis, scaled.imag())).colwise().norm();
    if (rests && (misses < tolerance * small.eigenvalues()(order).array().abs()).all()) break;
  }
  return pairs;
}

/// The worst, among all the modes but the constant, of |L u + rate u| / |rate u| on the samples.
double residual(const Eigenpairs& pairs, const Program& terms, const PlaneSamples& samples) {
  const MatrixXd coefficients = coefficients_at(terms, samples);
  const auto at_samples = [&](std::array<std::size_t, 2> order) -> Eigen::ArrayXXcd {
    return derive(samples, order, pairs.real).array() +
           std::complex(0.0, 1.0) * derive(samples, order, pairs.imaginary).array();
  };
  const Eigen::ArrayXXcd scaled = at_samples({0, 0}).rowwise() * pairs.rates.array().transpose();
  Eigen::ArrayXXcd misses = scaled;
  for (std::size_t term = 0; term < orders.size(); ++term)
    misses += at_samples(orders[term]).colwise() *
              coefficients.col(term).array().cast<std::complex<double>>();
  const ArrayXd ratios = misses.abs2().colwise().sum() / scaled.abs2().colwise().sum();
  return std::sqrt(ratios.tail(ratios.size() - 1).maxCoeff<Eigen::PropagateNaN>());
}

/// Monomials of the lowest degrees, a column each.
MatrixXd first_block(const PlaneSamples& nodes, Index columns) {
  const auto unit = [&](std::size_t i) -> ArrayXd {
    return (nodes[i].x - nodes[i].x.mean()) / (nodes[i].x.maxCoeff() - nodes[i].x.mean());
  };
  MatrixXd block(nodes[0].x.size() * nodes[1].x.size(), columns);
  for (Index degree = 0, k = 0; k < columns; ++degree) {
    for (Index b = 0; b <= degree && k < columns; ++b, ++k) {
      block.col(k) = outer(unit(1).pow(static_cast<double>(b)).matrix(),
                           unit(0).pow(static_cast<double>(degree - b)).matrix())
                         .reshaped();
    }
  }
  return block;
}

std::vector<Mode> tabulate(const Eigenpairs& pairs, const PlaneSamples& table) {
  const MatrixXd real = derive(table, {0, 0}, pairs.real);
  const MatrixXd imaginary = derive(table, {0, 0}, pairs.imaginary);
  std::vector<Mode> modes;
  for (Index k = 1; k < real.cols(); ++k) {
    const std::complex<double> rate = pairs.rates[k];
    modes.push_back({rate, to_vector(real.col(k)), to_vector(imaginary.col(k))});
    if (std::abs(rate.imag()) > 0.1 * most_residual * rate.real()) continue;
    // Rounding may turn a repeated rate into a complex pair. Its two parts are then the two modes.
    modes.back() = {rate.real(), to_vector(rate.imag() > 0.0 ? imaginary.col(k) : real.col(k)),
                    std::vector(real.rows(), 0.0)};
  }
  return modes;
}

}  // namespace

CollocatedModes collocate_modes(const Model& model, const std::vector<std::vector<double>>& box,
                                double share, std::size_t count) {
  constexpr Eigen::Index checks = 41;
  const ExprMatrix& a = model.diffusion;
  const Program terms({model.drift[0], model.drift[1], 0.5 * a[0][0], a[0][1], 0.5 * a[1][1]});
  const auto wanted = static_cast<Eigen::Index>(count) + 1;
  MatrixXd block;
  Eigen::VectorXcd coarser;
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    const auto samples = [&](Eigen::Index size, const auto& points) {
      return PlaneSamples{ChebyshevAxis(box[0], size).at(points(0)),
                          ChebyshevAxis(box[1], size).at(points(1))};
    };
    const auto half = [&](std::size_t i) { return (box[i].back() - box[i].front()) / 2.0; };
    const auto on_nodes = [&](std::size_t i) { return ChebyshevAxis(box[i], sizes[k]).nodes(); };
    const PlaneSamples nodes = samples(sizes[k], on_nodes);
    const MatrixXd coefficients = coefficients_at(terms, nodes);
    if (!coefficients.allFinite()) break;
    block = k == 0 ? first_block(nodes, 3 * wanted + 4)
                   : derive(samples(sizes[k - 1], on_nodes), {0, 0}, block);
    // About a tenth of the rate at which noise crosses the density.
    const double shift = coefficients.col(2).mean() / std::pow(share * half(0), 2) +
                         coefficients.col(4).mean() / std::pow(share * half(1), 2);
    const Eigenpairs pairs = slowest_pairs(generator(coefficients, nodes), shift, wanted, block);
    if (pairs.rates.size() == 0) break;
    const double miss = residual(
        pairs, terms, samples(sizes[k], [&](std::size_t i) -> ArrayXd {
          return box[i].front() + half(i) * ArrayXd::LinSpaced(checks, 1.0 - share, 1.0 + share);
        }));
    if (miss < most_residual && agree(pairs.rates, coarser, most_change) &&
        std::abs(pairs.rates[0]) < most_residual * pairs.rates[1].real()) {
      return [pairs, first = ChebyshevAxis(box[0], sizes[k]),
              second = ChebyshevAxis(box[1], sizes[k])](const auto& table) {
        return tabulate(pairs, {first.at(as_vector(table[0])), second.at(as_vector(table[1]))});
      };
    }
    coarser = pairs.rates;
    if (!(miss < most_residual * std::pow(best_gain, sizes.size() - 1 - k))) break;
  }
  return {};
}

}  // namespace fisherflow
