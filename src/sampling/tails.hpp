#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fisherflow {

/// The largest terms of several sums over paths. They show whether a sum is ruled by rare paths, of
/// which a sample holds too few for its spread to tell its error.
class Tails {
 public:
  explicit Tails(std::size_t sums) : peaks_(sums) {}

  /// Notes the range of each small group of a sum's terms, which is its largest term whatever the
  /// centre. Every sum must get as many.
  void add_terms(std::size_t sum, std::span<const double> terms);

  void append_to(std::vector<double>& numbers) const;

  /// Takes in what another has appended, and keeps only the largest.
  void merge(std::span<const double> numbers);

  /// The k for which the size of the r-th largest term goes as r^-k, less its own standard error;
  /// or zero if the tail is clearly light, or the paths are too few to tell. Call it after `merge`.
  /// @param squares  the sum of the squares of all the terms
  [[nodiscard]] double exponent(std::size_t sum, std::size_t paths, double squares) const;

 private:
  std::vector<std::vector<double>> peaks_;  ///< Decreasing, once merged.
};

/// What a standard error must be multiplied by under a tail of this exponent k. The terms that are
/// too rare to be drawn add up to about 1 / (1 - k) times the largest that is, and so bias the mean
/// once k passes 1/2, where the variance ends. From k = 1 on there is no mean, and it is infinite.
[[nodiscard]] double heavy_tail_factor(double exponent);

}  // namespace fisherflow
