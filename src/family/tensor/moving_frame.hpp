#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

using Pair = std::array<double, 2>;
using Square = std::array<Pair, 2>;

/// y = origin + matrix z, in one or two dimensions. The matrix is triangular.
struct MovingFrame {
  Pair origin{};
  Square matrix{Pair{1.0, 0.0}, Pair{0.0, 1.0}};

  [[nodiscard]] double volume() const { return std::abs(matrix[0][0] * matrix[1][1]); }

  [[nodiscard]] Square inverse() const {
    const double determinant = matrix[0][0] * matrix[1][1];
    return {Pair{1.0 / matrix[0][0], -matrix[0][1] / determinant},
            Pair{-matrix[1][0] / determinant, 1.0 / matrix[1][1]}};
  }

  [[nodiscard]] Matrix to_chart(const Matrix& z) const {
    Matrix y(z.rows(), z.columns());
    for (std::size_t i = 0; i < z.rows(); ++i) {
      const double* const own = z.row(i).data();
      const double* const other = z.row(z.rows() - 1 - i).data();
      const double shear = z.rows() == 2 ? matrix[i][1 - i] : 0.0;
      double* const result = y.row(i).data();
#pragma omp simd
      for (std::size_t n = 0; n < z.columns(); ++n)
        result[n] = origin[i] + (matrix[i][i] * own[n] + shear * other[n]);
    }
    return y;
  }

  [[nodiscard]] Matrix from_chart(const Matrix& y) const {
    const Square back = inverse();
    Matrix z(y.rows(), y.columns());
    for (std::size_t i = 0; i < y.rows(); ++i) {
      for (std::size_t j = 0; j < y.rows(); ++j) {
        for (std::size_t n = 0; n < y.columns(); ++n) z(i, n) += back[i][j] * (y(j, n) - origin[j]);
      }
    }
    return z;
  }

  friend bool operator==(const MovingFrame&, const MovingFrame&) = default;
};

}  // namespace fisherflow
