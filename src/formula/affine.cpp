#include "fisherflow/formula/affine.hpp"

#include <algorithm>

namespace fisherflow {

bool is_affine(const Expr& formula, std::size_t states) {
  for (std::size_t i = 0; i < states; ++i) {
    if (derivative(formula, Expr::variable(i)).depends_on_variables()) return false;
  }
  return std::ranges::none_of(switches(formula), &Expr::depends_on_variables);
}

}  // namespace fisherflow
