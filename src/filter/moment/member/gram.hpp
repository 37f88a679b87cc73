#pragma once

#include "family/dense.hpp"
#include "filter/moment/rows.hpp"

namespace fisherflow::moment {

/// The Gram matrix of the constant and then the `size` rows of `table`. The weights sum to 1.
[[nodiscard]] MatrixXd gram_with_constant(const Rows& table, std::size_t size,
                                          const double* weights, std::size_t count);

}  // namespace fisherflow::moment
