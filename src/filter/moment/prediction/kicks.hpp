#pragma once

#include <map>
#include <vector>

#include "filter/moment/member/monomials.hpp"

namespace fisherflow::moment {

/// More points than this cost too much on the many nodes of three or four states.
inline constexpr std::size_t most_kicks = 400;

/// Quadrature rules for independent standard normal noises, as small as their effect allows.
class NoiseRules {
 public:
  /// @param tolerance  of the means of the statistics, per unit of variance that the noise adds
  NoiseRules(std::size_t states, std::size_t degree, double taming, double tolerance);

  /// The first point of the rule is 0.
  /// @param strengths  for each noise, the variance that it adds, over the squared width of the
  ///                   density's finest features
  /// @param most  points, unless three for each noise are more
  [[nodiscard]] const std::vector<Kick>& rule(std::size_t noises, const Point& strengths,
                                              std::size_t most);

  /// The greatest strength for which this odd number of points is enough.
  [[nodiscard]] double strongest(std::size_t points) const { return strongest_[(points - 3) / 2]; }

  /// Kicks that stand for N(0, covariance), in a frame where the whole law has covariance I.
  /// @param sharpness  the squared ratio of the law's width to that of its finest features
  /// @param centre     is added to every kick
  [[nodiscard]] std::span<const Kick> gaussian_kicks(auto d, SmallMatrix covariance,
                                                     double sharpness, const Point& centre,
                                                     std::size_t most = most_kicks);

 private:
  using Counts = std::array<std::size_t, max_filter_dimension>;

  std::vector<double> strongest_;  ///< The strength that 3, 5, ... points can take.
  std::map<Counts, std::vector<Kick>> rules_;
  Counts latest_counts_{};
  const std::vector<Kick>* latest_rule_ = nullptr;
  std::vector<Kick> kicks_;
};

/// Writes independent directions whose outer products sum to `covariance`, the strongest first, and
/// returns their number.
inline std::size_t split_covariance(auto d, SmallMatrix covariance, SmallMatrix& directions) {
  constexpr double negligible = 1e-12;  // Of the strongest: what rounding leaves of a lower rank.
  double least = 0.0;
  for (std::size_t rank = 0; rank < d; ++rank) {
    std::size_t pivot = 0;
    for (std::size_t i = 1; i < d; ++i) {
      if (covariance[i][i] > covariance[pivot][pivot]) pivot = i;
    }
    if (!(covariance[pivot][pivot] > least)) return rank;
    if (rank == 0) least = negligible * covariance[pivot][pivot];
    Point& direction = directions[rank];
    const double root = std::sqrt(covariance[pivot][pivot]);
    for (std::size_t i = 0; i < d; ++i)
      direction[i] = i == pivot ? root : covariance[i][pivot] / root;
    covariance = matrix_of(
        d, [&](auto i, auto j) { return covariance[i][j] - direction[i] * direction[j]; });
  }
  return d;
}

std::span<const Kick> NoiseRules::gaussian_kicks(auto d, SmallMatrix covariance, double sharpness,
                                                 const Point& centre, std::size_t most) {
  SmallMatrix directions{};
  const std::size_t noises = split_covariance(d, covariance, directions);
  Point strengths{};
  for (std::size_t j = 0; j < d; ++j)
    strengths[j] = sharpness * dot(d, directions[j], directions[j]);
  const std::vector<Kick>& standard = rule(noises, strengths, most);
  const SmallMatrix columns = matrix_of(d, [&](auto i, auto j) { return directions[j][i]; });
  kicks_.resize(standard.size());
  for (std::size_t p = 0; p < standard.size(); ++p) {
    for (std::size_t i = 0; i < d; ++i) {
      kicks_[p].shift[i] = centre[i] + dot(d, columns[i], standard[p].shift);
    }
    kicks_[p].weight = standard[p].weight;
  }
  return kicks_;
}

}  // namespace fisherflow::moment
