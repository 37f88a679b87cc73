#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "fisherflow/finance/market.hpp"
#include "fisherflow/model/free_parameters.hpp"

namespace fisherflow {

/// Points beyond the saddles in which a search gets caught.
///
/// The quotes may want the product of two parameters to change its sign, as they do that of eta and
/// rho after a start with the wrong skew. A search then takes both to zero, where each hides the
/// other.
class Saddles {
 public:
  /// @param parameters  all of them, at the start
  Saddles(const Market& market, const std::vector<double>& parameters, const FreeParameters& free)
      : market_(market), parameters_(parameters), free_(free) {}

  /// For each pair that has faded below `share` of its start, and has not been offered before:
  /// `point` with that pair back at its start, and one sign turned.
  [[nodiscard]] std::vector<std::vector<double>> leaps_from(std::span<const double> point,
                                                            double share);

 private:
  [[nodiscard]] bool is_worth_solving(std::span<const double> point) const;

  const Market& market_;
  const std::vector<double>& parameters_;
  const FreeParameters& free_;
  std::set<std::pair<std::size_t, std::size_t>> offered_;
};

}  // namespace fisherflow
