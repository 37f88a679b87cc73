#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Shown the law of the state at the time of datum `k`, given all the data.
using SmoothedVisitor = std::function<void(std::size_t k, const Posterior& posterior)>;

/// Runs the filter again, with the smoother that suits it, and visits each datum once.
/// @param effort  of a smoother of densities: 0 is usual, and each step up about halves its error
/// @throws NumericalError
void smooth_series(const FilterProblem& problem, const Observations& data, Filter& filter,
                   int effort, const SmoothedVisitor& visit);

/// Whether that smoother is `smooth_densities`.
[[nodiscard]] bool smooths_densities(const Filter& filter);

/// Puts a filter back to where it stood after any datum. It keeps about twice the root of the
/// number of data as states, and is fast if they are asked for in decreasing order.
class FilterHistory {
 public:
  /// Both arguments must outlive it.
  FilterHistory(Filter& filter, const Observations& data);

  void go_to(std::size_t k);

 private:
  void take(std::size_t k);

  Filter& filter_;
  const Observations& data_;
  std::size_t length_;              ///< Of a block of data.
  std::vector<std::string> marks_;  ///< The state before each block.
  std::size_t block_;
  std::vector<std::string> states_;  ///< After each datum of `block_`.
};

/// For any filter that has a density. See docs/filter.md.
void smooth_densities(const FilterProblem& problem, const Observations& data, Filter& filter,
                      int effort, const SmoothedVisitor& visit);

}  // namespace fisherflow
