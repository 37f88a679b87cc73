#include "filter/moment/slices.hpp"

#include <numeric>

namespace fisherflow::moment {
namespace {

constexpr double slice_reach = 7.0;
constexpr std::array first_on_axis{32.0, 15.0, 12.0};  ///< In 2, 3 and 4 states.

/// A slice needs only its mass, to 1e-5, so its nodes may lie this much further apart than the
/// posterior's own.
constexpr double widest_spacing = 1.15;

/// So many points are evaluated at a time, if a slice has fewer.
constexpr std::size_t batch = 512;

}  // namespace

SliceRule::SliceRule(std::size_t states)
    : states_(states), ladder_(states - 1, first_on_axis.at(states - 2), slice_reach) {}

std::vector<double> SliceRule::density(const NodePosterior& posterior, std::size_t kept,
                                       std::span<const double> places) {
  const std::size_t d = states_;
  const Source source = posterior.source();
  std::size_t level = 0;
  while (level + 1 < ladder_.levels() &&
         ladder_[level].spacing > widest_spacing * source.nodes.spacing)
    ++level;
  const NodeSet& nodes = ladder_[level];
  const std::size_t count = nodes.count;

  // In a frame whose first axis is the kept coordinate, a slice has a fixed first z.
  std::array<std::size_t, max_filter_dimension> order{};
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[kept]);
  const Frame frame = frame_of(d, {.covariance = matrix_of(d, [&](auto i, auto j) {
                                     return source.law.covariance[order[i]][order[j]];
                                   })});
  offsets_.reserve(d - 1, count);
  map_points(d - 1, matrix_of(d - 1, [&](auto i, auto j) { return frame.lower[i + 1][j + 1]; }), {},
             nodes.z, count, offsets_);
  const double log_volume = frame.log_volume(d);

  const std::size_t slices = std::max<std::size_t>(batch / count, 1);
  points_.reserve(d + 1, slices * count);
  std::vector<double> densities;
  for (std::size_t first = 0; first < places.size(); first += slices) {
    const std::size_t taken = std::min(slices, places.size() - first);
    for (std::size_t k = 0; k < taken; ++k) {
      const double z = (places[first + k] - source.law.mean[kept]) * frame.inverse[0][0];
      std::fill_n(points_[kept] + k * count, count, places[first + k]);
      for (std::size_t i = 1; i < d; ++i) {
        const double centre = source.law.mean[order[i]] + frame.lower[i][0] * z;
        for (std::size_t n = 0; n < count; n += width) {
          store(points_[order[i]] + k * count + n, centre + load(offsets_[i - 1] + n));
        }
      }
    }
    posterior.log_density(points_, taken * count, points_[d]);
    for (std::size_t k = 0; k < taken; ++k) {
      Lanes sum(0.0);
      for (std::size_t n = 0; n < count; n += width) {
        // In units of the frame, the density is within the range of `bounded_exp`.
        const Lanes exponent = load(points_[d] + k * count + n) + log_volume;
        sum = xsimd::fma(load(nodes.weight[0] + n), bounded_exp(exponent), sum);
      }
      densities.push_back(total(sum) * frame.inverse[0][0]);
    }
  }
  return densities;
}

}  // namespace fisherflow::moment
