#include "sampling/unseen.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

double unseen_size(const Expr& formula, double t, double value, const Moments& moments,
                   std::span<const Range> domain) {
  constexpr std::size_t probes = 256;
  constexpr int doublings = 24;
  const Program program({formula});
  NormalStreams normals({}, probes);
  Matrix points(moments.mean.size(), probes);
  Matrix values;
  for (int doubling = 0; doubling < doublings; ++doubling) {
    for (std::size_t i = 0; i < points.rows(); ++i) {
      normals.next(std::ldexp(std::sqrt(moments.covariance(i, i)), doubling), points.row(i));
      for (double& x : points.row(i)) x += moments.mean[i];
    }
    fold_into(domain, points);
    program.evaluate(t, points, values);
    double size = 0.0;
    for (const double other : values.row(0)) {
      if (std::isfinite(other)) size = std::max(size, std::abs(other - value));
    }
    if (size > 1e-12 * std::abs(value)) return size;
  }
  return 0.0;
}

}  // namespace fisherflow
