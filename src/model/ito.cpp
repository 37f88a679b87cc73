#include "fisherflow/model/ito.hpp"

namespace fisherflow {

Expr ito_drift(const Model& model, const Expr& g) {
  Expr sum;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (!g.depends_on(i)) continue;
    const Expr slope = derivative(g, Expr::variable(i));
    sum = sum + model.drift[i] * slope;
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      sum = sum + 0.5 * model.diffusion[i][j] * derivative(slope, Expr::variable(j));
    }
  }
  return sum;
}

}  // namespace fisherflow
