#pragma once

#include <vector>

#include "fisherflow/grid/generator.hpp"

namespace fisherflow {

/// The operator of one state as a Markov chain, factorised by Gaussian elimination in which each
/// pivot is the sum of the rates that leave its node. Rounding then never creates or destroys mass,
/// so a barrier keeps its relative precision however rarely it is crossed.
class RateChain {
 public:
  enum class Losses {
    kept,    ///< Sinks, far ends and killing take mass.
    ignored  ///< What they would take stays where it is.
  };

  RateChain(Generator& generator, Losses losses);

  /// The masses, with sum 1, that do not change when losses are ignored.
  /// @throws NumericalError if their ratios pass the range of the numbers.
  [[nodiscard]] Field stationary() const;

  /// Solves L u = -masses, with u = 0 at the sinks.
  [[nodiscard]] Field occupation(const Field& masses) const;

 private:
  /// Its range holds a barrier of 11,000 in the density's logarithm.
  using Wide = long double;

  /// The rate from the node in place `from` to that in place `to`.
  [[nodiscard]] std::size_t entry(int to, int from) const {
    return static_cast<std::size_t>(to) * (2 * band_ + 1) + from - to + band_;
  }
  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] int band_end(int place) const { return std::min(place + band_ + 1, size()); }

  /// @return the rate at which each place loses mass
  [[nodiscard]] std::vector<Wide> read_rates(Generator& generator);
  void eliminate(std::vector<Wide> losses);
  void substitute_back(std::vector<Wide>& values, int first_known) const;
  [[nodiscard]] Field field_of(const std::vector<Wide>& values, Wide scale) const;

  const Layout& layout_;
  int band_;
  std::vector<int> nodes_;  ///< In the order of elimination, without the sinks.
  std::vector<Wide> rates_;
  std::vector<Wide> pivots_;
};

}  // namespace fisherflow
