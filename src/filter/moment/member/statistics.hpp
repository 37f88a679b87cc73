#pragma once

#include <memory>
#include <vector>

#include "filter/moment/member/monomials.hpp"
#include "filter/moment/member/nodes.hpp"

namespace fisherflow::moment {

/// out = the sum over j < terms of x[j] rows[j], for short rows of `columns` numbers.
inline void multiply(const Rows& rows, const double* x, std::size_t terms, std::size_t columns,
                     double* out) {
  for (std::size_t k = 0; k < columns; k += width) {
    Lanes even(0.0);
    Lanes odd(0.0);
    for (std::size_t j = 0; j < terms; j += 2) {
      even = xsimd::fma(Lanes(x[j]), load(rows[j] + k), even);
      odd = xsimd::fma(Lanes(x[j + 1]), load(rows[j + 1] + k), odd);
    }
    store(out + k, even + odd);
  }
}

/// The statistics c of the tamed family on a ladder of nodes: the monomials, mixed so as to have
/// mean 0 and covariance I under N(0, I) with a trace of the uniform law on the ball.
class Statistics {
 public:
  Statistics(std::size_t states, std::size_t degree, double taming, double reach);

  [[nodiscard]] std::size_t states() const { return states_; }
  [[nodiscard]] std::size_t degree() const { return degree_; }
  [[nodiscard]] std::size_t size() const { return monomials_.size() - 1; }

  /// The size as a multiple of `unroll`. Every vector and matrix is zero in the rest.
  [[nodiscard]] std::size_t padded() const { return padded_; }

  [[nodiscard]] const MonomialSums& monomials() const { return monomials_; }
  [[nodiscard]] const Rows& mixing() const { return mixing_; }
  [[nodiscard]] const NodeLadder& ladder() const { return ladder_; }

  /// On this many levels a table of the statistics is small enough to fit members with.
  [[nodiscard]] std::size_t levels() const { return tables_.size(); }

  /// A row for each statistic and a column for each node.
  [[nodiscard]] const Rows& table(std::size_t level) const {
    if (!tables_[level]) tabulate(level);
    return *tables_[level];
  }

  /// The Gram matrix, under the uniform law on the ball, of what is left of the statistics after
  /// regression on the constant, linear and quadratic ones.
  [[nodiscard]] const Rows& penalty() const { return penalty_; }

  /// The parameters of N(0, I).
  [[nodiscard]] const double* gaussian() const { return gaussian_[0]; }

  /// The means of the statistics over a cloud whose weights have any sum.
  void means(const KickedPoints& cloud, double* eta) const;

  /// theta . c at any points. Beyond the inner part of the ball the exponent goes on
  /// from its value there as a falling parabola, which is exact for a Gaussian.
  /// @param z  is overwritten
  void exponent(const double* theta, Rows& z, std::size_t count, double* out) const;

 private:
  void orthonormalise();
  void make_penalty();
  void tabulate(std::size_t level) const;
  [[nodiscard]] Rows mixed_table(const NodeSet& nodes) const;

  std::size_t states_;
  std::size_t degree_;
  MonomialSums monomials_;
  std::size_t padded_;
  NodeLadder ladder_;
  Rows mixing_;  ///< Row j holds the share of monomial j in each statistic.
  Rows penalty_;
  Rows gaussian_;
  mutable Rows sums_;
  mutable Rows coefficients_;  ///< Of the monomials.
  mutable Rows excess_;        ///< |z|^2 / reach^2 - 1, where that is positive.
  mutable std::vector<std::unique_ptr<const Rows>> tables_;
};

}  // namespace fisherflow::moment
