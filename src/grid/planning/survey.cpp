#include "grid/planning/survey.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

/// The sum of a geometric series, cut off where it would not converge.
double series(double first, double ratio) { return first / (1.0 - std::min(ratio, 0.98)); }

/// The box depletes the last nodes, so the decay is read further in. The last node itself bounds a
/// tail that steepens.
double light_tail(const std::vector<double>& profile, int side) {
  const auto at = [&](std::size_t k) { return profile[side == 0 ? k : profile.size() - 1 - k]; };
  const double ratio = std::min(std::cbrt(at(2) / (at(5) + 1e-300)), 1.0);
  return std::min(series(at(2) * std::pow(ratio, 3), ratio), 100.0 * at(0));
}

/// A power law is depleted over the whole last octave of distance, and falls by the same factor in
/// each octave before it. Zero for any other tail.
double power_tail(const Axis& axis, const std::vector<double>& profile, int side) {
  const int middle = axis.size() / 2;
  const double centre = axis.node(middle)[0];
  const double reach = axis.node(side == 0 ? 0 : axis.size() - 1)[0] - centre;
  std::array<double, 4> octaves{};
  for (int k = side == 0 ? 0 : middle + 1; k < (side == 0 ? middle : axis.size()); ++k) {
    // Each node is shared between two octaves, so that the sums do not depend on where it falls.
    const double depth = -std::log2((axis.node(k)[0] - centre) / reach) - 0.5;
    for (std::size_t j = 1; j < octaves.size(); ++j) {
      octaves.at(j) += profile[k] * std::max(0.0, 1.0 - std::abs(depth - static_cast<double>(j)));
    }
  }
  const double ratio = octaves[1] / octaves[2];
  const bool is_power = ratio < 1.0 && ratio > 0.7 * octaves[2] / octaves[3];
  return is_power ? series(octaves[1] * ratio, ratio) : 0.0;
}

/// How much of an integral would lie past one end, given the magnitude of its part at each node.
double beyond_end(const Axis& axis, const std::vector<double>& profile, int side) {
  if (axis.end(side) != End::far) return 0.0;
  const double light = light_tail(profile, side);
  // A power law needs cells that grow with the distance.
  const bool stretched =
      axis.node(side == 0 ? 0 : axis.size() - 1)[1] > 8.0 * axis.node(axis.size() / 2)[1];
  return stretched && light > 0.0 ? std::max(light, power_tail(axis, profile, side)) : light;
}

}  // namespace

void Survey::emphasise(const Profiles& rough, const Profiles& shares, const Profiles& magnitudes) {
  for (std::size_t i = 0; i < rough.size(); ++i) {
    for (std::size_t k = 0; k < rough[i].size(); ++k) {
      const double weight = shares[i][k] / (quantity_slack * magnitudes[i][k] + 1e-300);
      roughness[i][k] =
          std::max(roughness[i][k], weight * std::min(rough[i][k], 300.0 * magnitudes[i][k]));
    }
  }
}

bool Survey::note_quantity(double error, const Profiles& shares, const Profiles& rough,
                           const Profiles& magnitudes, double worthless) {
  const double cut_off = tails_of(shares);
  // Mend the larger fault first: ripples look like a tail, and a tail that is cut like an error.
  if (error > cut_off) quantity_error = std::max(quantity_error, error / quantity_slack);
  if (error < 10.0 * cut_off) note_tails(shares, 1.0 / quantity_slack);
  raise_to(burden, shares, 1.0 / quantity_slack);
  if (cut_off < worthless) emphasise(rough, shares, magnitudes);
  return error + cut_off <= worthless;
}

double Survey::tails_of(const Profiles& shares) const {
  double sum = 0.0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    sum += beyond_end(axes[i], shares[i], 0) + beyond_end(axes[i], shares[i], 1);
  }
  return sum;
}

void Survey::note_tails(const Profiles& shares, double weight) {
  for (std::size_t i = 0; i < shares.size(); ++i) {
    for (const int side : {0, 1}) {
      double& tail = tails[i].at(side);
      tail = std::max(tail, weight * beyond_end(axes[i], shares[i], side));
    }
  }
}

bool Survey::mean_is_in_doubt(std::vector<double> shares, std::size_t state, double limit) const {
  const Axis& axis = axes[state];
  const double peak =
      axis.node(static_cast<int>(std::ranges::max_element(shares) - shares.begin()))[0];
  for (int k = 0; k < axis.size(); ++k) shares[k] *= std::abs(axis.node(k)[0] - peak);
  const double cut_off = beyond_end(axis, shares, 0) + beyond_end(axis, shares, 1);
  return cut_off > limit * total(shares);
}

}  // namespace fisherflow
