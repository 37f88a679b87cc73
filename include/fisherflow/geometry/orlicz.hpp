#pragma once

#include <cstddef>
#include <span>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// A pair of conjugate Young functions.
enum class Young {
  cosh,      ///< cosh x - 1
  conjugate  ///< y asinh y - sqrt(1 + y^2) + 1
};

/// The rho with E_q Phi(u / rho) = 1.
[[nodiscard]] double luxemburg_norm(std::span<const double> q, std::span<const double> u,
                                    Young young);

/// The norm of u plus those of its derivatives, or differences, which are the rows of `slopes`.
[[nodiscard]] double orlicz_sobolev_norm(std::span<const double> q, std::span<const double> u,
                                         const Matrix& slopes, Young young);

/// The same for a formula in up to three standard normal variables. A norm may be infinite.
[[nodiscard]] double gaussian_luxemburg_norm(const Expr& u, std::size_t variables, Young young);
[[nodiscard]] double gaussian_orlicz_sobolev_norm(const Expr& u, std::size_t variables,
                                                  Young young);

}  // namespace fisherflow
