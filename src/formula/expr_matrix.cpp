#include "fisherflow/formula/expr_matrix.hpp"

#include <cmath>

namespace fisherflow {

ExprMatrix cholesky(const ExprMatrix& a) {
  ExprMatrix factor(a.size(), std::vector<Expr>(a.size()));
  for (std::size_t j = 0; j < a.size(); ++j) {
    for (std::size_t i = j; i < a.size(); ++i) {
      Expr rest = a[i][j];
      for (std::size_t k = 0; k < j; ++k) rest = rest - factor[i][k] * factor[j][k];
      if (i > j) {
        factor[i][j] = rest / factor[j][j];
        continue;
      }
      const double size = a[j][j].constant().value_or(0.0);
      if (std::abs(rest.constant().value_or(INFINITY)) <= 1e-14 * size) break;
      factor[j][j] = power(rest, 0.5);
    }
  }
  return factor;
}

ExprMatrix product(const ExprMatrix& a, const ExprMatrix& b) {
  ExprMatrix result(a.size(), std::vector<Expr>(b.front().size()));
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t k = 0; k < b.size(); ++k) {
      if (a[i][k].is_zero()) continue;
      for (std::size_t j = 0; j < b[k].size(); ++j) result[i][j] = result[i][j] + a[i][k] * b[k][j];
    }
  }
  return result;
}

ExprMatrix transposed(const ExprMatrix& a) {
  ExprMatrix result(a.front().size());
  for (const auto& row : a) {
    for (std::size_t j = 0; j < row.size(); ++j) result[j].push_back(row[j]);
  }
  return result;
}

ExprMatrix solve_lower(const ExprMatrix& factor, ExprMatrix right) {
  for (std::size_t i = 0; i < right.size(); ++i) {
    for (std::size_t j = 0; j < right[i].size(); ++j) {
      for (std::size_t k = 0; k < i; ++k) right[i][j] = right[i][j] - factor[i][k] * right[k][j];
      right[i][j] = factor[i][i].is_zero() ? Expr() : right[i][j] / factor[i][i];
    }
  }
  return right;
}

ExprMatrix difference(ExprMatrix a, const ExprMatrix& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < a[i].size(); ++j) a[i][j] = a[i][j] - b[i][j];
  }
  return a;
}

ExprMatrix identity_matrix(std::size_t size) {
  ExprMatrix result(size, std::vector<Expr>(size));
  for (std::size_t i = 0; i < size; ++i) result[i][i] = 1.0;
  return result;
}

ExprMatrix jacobian_of(const std::vector<Expr>& formulas, std::size_t variables) {
  ExprMatrix result(formulas.size());
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    for (std::size_t j = 0; j < variables; ++j) {
      result[i].push_back(derivative(formulas[i], Expr::variable(j)));
    }
  }
  return result;
}

std::vector<Expr> entries_of(const std::vector<ExprMatrix>& matrices) {
  std::vector<Expr> entries;
  for (const ExprMatrix& matrix : matrices) {
    for (const auto& row : matrix) entries.insert(entries.end(), row.begin(), row.end());
  }
  return entries;
}

}  // namespace fisherflow
