#include "fisherflow/model/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

bool Model::depends_on_time() const {
  const auto any = [](const std::vector<Expr>& formulas) {
    return std::ranges::any_of(formulas, &Expr::depends_on_time);
  };
  return any(drift) || std::ranges::any_of(diffusion, any) || killing.depends_on_time();
}

bool Model::absorbs() const {
  return !killing.is_zero() || std::ranges::any_of(domain, [](const Range& range) {
    return range.lower.boundary == Boundary::absorbing ||
           range.upper.boundary == Boundary::absorbing;
  });
}

std::vector<Expr> jump_surfaces(const Model& model) {
  std::vector<Expr> surfaces;
  for (const Formula& source : model.sources) {
    for (const Expr& surface : switches(source.expr)) {
      if (surface.depends_on_variables() && std::ranges::count(surfaces, surface) == 0) {
        surfaces.push_back(surface);
      }
    }
  }
  return surfaces;
}

void Model::reject_coefficients_at(double t, std::span<const double> point) const {
  std::string where;
  for (std::size_t i = 0; i < point.size(); ++i) {
    where += fmt::format("{} = {:.6g}, ", state[i], point[i]);
  }
  where += fmt::format("t = {:.6g}, where there is mass{}", t, stray_tail);
  for (const Formula& source : sources) {
    const double value = Program({source.expr}).at(t, point)[0];
    if (!std::isfinite(value)) {
      throw InputError(fmt::format("{}: the formula is {} at {}", source.place,
                                   std::isnan(value) ? "not a number (NaN)" : "infinite", where));
    }
  }
  throw InputError(fmt::format("{}: the diffusion matrix is not finite and positive at {}",
                               sources.empty() ? "model" : sources.back().place, where));
}

}  // namespace fisherflow
