#include "finance/ceiling.hpp"

#include <algorithm>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/coordinate.hpp"

namespace fisherflow {

Model under_ceiling(const AssetModel& asset, double ceiling) {
  Model model = asset.model;
  const std::size_t x = asset.leading_state;
  bool has_wild_state = false;
  std::vector<Expr> at_spot;
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    has_wild_state |= j != x && model.diffusion[x][x].depends_on(j) &&
                      Coordinate(model.domain[j]).is_logarithmic();
    at_spot.push_back(j == x ? model.initial.moments.mean[x] : Expr::variable(j));
  }
  if (!has_wild_state || !asset.is_fair || asset.asset.node().variables != 1ULL << x) return model;
  std::vector<double> lowest = model.initial.moments.mean;
  lowest[x] = std::max(model.domain[x].lower.at, -1e300);
  if (Program({asset.asset}).at(model.start, lowest)[0] != 0.0) return model;

  const Expr slope = derivative(asset.asset, Expr::variable(x));
  const Expr variance = model.diffusion[x][x];
  const Expr rate = substitute(variance * power(slope / asset.asset, 2.0), at_spot);
  const Expr factor = power(1.0 + power(rate / ceiling, 4.0), -0.125);
  model.drift[x] = model.drift[x] + 0.5 * (1.0 - factor * factor) * variance *
                                        derivative(slope, Expr::variable(x)) / slope;
  for (Expr& noise : model.noise[x]) noise = factor * noise;
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    model.diffusion[x][j] = factor * model.diffusion[x][j];
    model.diffusion[j][x] = factor * model.diffusion[j][x];
  }
  return model;
}

}  // namespace fisherflow
