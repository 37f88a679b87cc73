#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/family/monomials.hpp"
#include "fisherflow/projection/project.hpp"
#include "support/cases.hpp"

// The moments of the shipped rotated wells, from those of one well.
namespace fisherflow {

/// Every monomial of the states of degree 1 to 4.
[[nodiscard]] inline std::vector<Expectation> moments_to_fourth(std::size_t states) {
  const Monomials monomials(states, 4);
  std::vector<Expectation> all;
  for (std::size_t k = 1; k < monomials.size(); ++k) {
    Expr term = 1.0;
    for (std::size_t i = 0; i < states; ++i) {
      term = term * power(Expr::variable(i), monomials.powers(k)[i]);
    }
    all.push_back({"moment_" + std::to_string(k), {term}});
  }
  return all;
}

/// The entry Q_ij of the cases' orthogonal matrix.
[[nodiscard]] inline double wells_rotation(std::size_t states, std::size_t i, std::size_t j) {
  if (states == 3) return (j == (i + 1) % 3 ? -1.0 : 2.0) / 3.0;
  const auto d = static_cast<double>(states);
  return (i == j ? 1.0 : 0.0) - 12.0 * (i + 1.0) * (j + 1.0) / (d * (d + 1.0) * (2.0 * d + 1.0));
}

/// Their exact means at the end time, to about 1e-7.
[[nodiscard]] inline std::vector<double> rotated_wells_moments(std::size_t states) {
  Problem well = shipped_problem("double_well", {"parameters.sigma=0.9", "initial.mean=[0.5]",
                                                 "initial.covariance=[[0.1]]", "time.end=1"});
  well.expectations = moments_to_fourth(1);
  std::vector<double> own =
      Projection(well, project(well, {.degree = 24})).summaries.back().expectations;
  own.insert(own.begin(), 1.0);

  // Each monomial of X as a polynomial in U, from that of one degree less.
  const Monomials monomials(states, 4);
  const std::size_t lower = Monomials::count(states, 3);
  Matrix polynomials(monomials.size(), monomials.size());
  polynomials(0, 0) = 1.0;
  for (std::size_t k = 0; k < lower; ++k) {
    for (std::size_t i = 0; i < states; ++i) {
      const std::span<double> raised = polynomials.row(monomials.raised(k, i));
      std::ranges::fill(raised, 0.0);
      for (std::size_t term = 0; term < lower; ++term) {
        for (std::size_t j = 0; j < states; ++j) {
          raised[monomials.raised(term, j)] += wells_rotation(states, i, j) * polynomials(k, term);
        }
      }
    }
  }
  std::vector<double> means(monomials.size() - 1);
  for (std::size_t term = 0; term < monomials.size(); ++term) {
    double mean = 1.0;
    for (const std::size_t power : monomials.powers(term)) mean *= own[power];
    for (std::size_t k = 0; k < means.size(); ++k) means[k] += polynomials(k + 1, term) * mean;
  }
  return means;
}

}  // namespace fisherflow
