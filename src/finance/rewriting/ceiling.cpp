#include "finance/rewriting/ceiling.hpp"

#include <algorithm>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/coordinate.hpp"

namespace fisherflow {
namespace {

/// A ceiling that is measured against the start's own variance must be this much higher.
constexpr double relative_headroom = 100.0;

}  // namespace

Model under_ceiling(const AssetModel& asset, double ceiling, double life) {
  Model model = asset.model;
  const std::size_t x = asset.leading_state;
  bool has_wild_state = false;
  std::vector<Expr> at_spot;
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    has_wild_state |= j != x && model.diffusion[x][x].depends_on(j) &&
                      Coordinate(model.domain[j]).is_logarithmic();
    at_spot.push_back(j == x ? model.initial.moments.mean[x] : Expr::variable(j));
  }
  if (!has_wild_state || asset.asset.node().variables != 1ULL << x) return model;
  std::vector<double> lowest = model.initial.moments.mean;
  lowest[x] = std::max(model.domain[x].lower.at, -1e300);
  const bool ends_at_zero =
      asset.is_fair && Program({asset.asset}).at(model.start, lowest)[0] == 0.0;

  const Expr slope = derivative(asset.asset, Expr::variable(x));
  const Expr variance = model.diffusion[x][x];
  const std::vector<double>& start = model.initial.moments.mean;
  const double usual_square = life * Program({variance}).at(model.start, start)[0];
  if (!ends_at_zero && !(usual_square > 0.0)) return model;
  const Expr rate = ends_at_zero
                        ? substitute(variance * power(slope / asset.asset, 2.0), at_spot)
                        : variance / (relative_headroom *
                                      (usual_square + power(Expr::variable(x) - start[x], 2.0)));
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
