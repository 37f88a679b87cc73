#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

/// Draws paths' first states from a model's initial law.
class StartSampler {
 public:
  explicit StartSampler(const Model& model);

  /// Paths number `first` and on. Each one's state depends only on the seed and its number.
  [[nodiscard]] Paths draw(std::uint64_t seed, std::uint64_t first, std::size_t count) const;

 private:
  void build_envelope();
  template <class Visit>
  void for_each_side(std::size_t cell, const Visit& visit) const;
  void draw_gaussian(Paths& paths) const;
  void draw_by_rejection(Paths& paths) const;

  InitialLaw law_;
  std::size_t absorbing_sides_;
  Matrix factor_;  ///< Of a Gaussian's covariance.
  Program density_;

  /// For each product of panels: a bound on the density, and the running sum of the bounds' masses.
  std::vector<double> heights_;
  std::vector<double> cumulative_;
};

}  // namespace fisherflow
