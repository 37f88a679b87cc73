#include "geometry/far_peaks.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fisherflow {
namespace {

using Eigen::Index;

// Between two wells of a quartic, the far one shows within about a fifth of its distance.
constexpr double first_radius = 6.0;
constexpr double radius_ratio = 1.25;
constexpr Index radii = 75;
constexpr Index rays_in_plane = 32;
constexpr Index rays_in_space = 200;

constexpr std::size_t most_climbs = 12;

/// Evenly spread: round a circle, or on Fibonacci's spiral over a sphere.
VectorXd direction(Index ray, Index variables) {
  constexpr double turn = 2.0 * std::numbers::pi;
  const auto k = static_cast<double>(ray);
  if (variables == 2)
    return Eigen::Vector2d(std::cos(turn * k / rays_in_plane), std::sin(turn * k / rays_in_plane));
  const double height = (2.0 * k + 1.0) / rays_in_space - 1.0;
  const double ring = std::sqrt(1.0 - height * height);
  const double angle = turn * k / std::numbers::phi;
  return Eigen::Vector3d(ring * std::cos(angle), ring * std::sin(angle), height);
}

MatrixXd rays(Index variables) {
  const Index count = variables == 2 ? rays_in_plane : rays_in_space;
  MatrixXd z(variables, count * radii);
  for (Index ray = 0; ray < count; ++ray) {
    z.col(ray * radii) = first_radius * direction(ray, variables);
    for (Index n = ray * radii + 1; n < (ray + 1) * radii; ++n)
      z.col(n) = radius_ratio * z.col(n - 1);
  }
  return z;
}

/// Pattern search on a cube of 5 points a side, which doubles after a move and halves otherwise.
FarPeak climb(const LogHeights& heights, FarPeak peak) {
  constexpr int most_steps = 200;
  constexpr double flat = 0.1;  // A cube on which the logarithm varies so little is on the top.
  MatrixXd cube(peak.z.size(), peak.z.size() == 2 ? 25 : 125);
  for (Index n = 0; n < cube.cols(); ++n) {
    for (Index i = 0, rest = n; i < cube.rows(); ++i, rest /= 5)
      cube(i, n) = static_cast<double>(rest % 5 - 2);
  }
  double size = 0.02 * peak.z.norm();
  for (int step = 0; step < most_steps && peak.z.norm() > first_radius; ++step) {
    const MatrixXd z = (size * cube).colwise() + peak.z;
    const VectorXd found = heights(z);
    if (Index best = 0; found.maxCoeff(&best) > peak.height) {
      peak = {z.col(best), found[best]};
      size *= cube.col(best).lpNorm<Eigen::Infinity>() == 2.0 ? 2.0 : 1.0;
    } else if (found.minCoeff() > peak.height - flat) {
      break;
    } else {
      size /= 2.0;
    }
  }
  return peak;
}

}  // namespace

std::vector<FarPeak> far_peaks(const LogHeights& heights, Index variables) {
  static const MatrixXd plane = rays(2);
  static const MatrixXd space = rays(3);
  const MatrixXd& z = variables == 2 ? plane : space;
  const VectorXd found = heights(z);
  std::vector<FarPeak> peaks;
  for (Index n = 0; n + 1 < z.cols(); ++n) {
    const bool is_inner = n % radii != 0 && (n + 1) % radii != 0;
    if (is_inner && found[n] > found[n - 1] && found[n] >= found[n + 1])
      peaks.push_back({z.col(n), found[n]});
  }
  std::ranges::stable_sort(peaks, std::greater<>(), &FarPeak::height);
  peaks.resize(std::min(peaks.size(), most_climbs));
  for (FarPeak& peak : peaks) peak = climb(heights, peak);
  return peaks;
}

}  // namespace fisherflow
