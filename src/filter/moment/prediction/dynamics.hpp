#pragma once

#include <vector>

#include "filter/moment/small_matrix.hpp"
#include "fisherflow/filter/filter.hpp"
#include "fisherflow/model/chart.hpp"

namespace fisherflow::moment {

/// The signal's equation in its chart, as the predictors need it.
struct Dynamics {
  /// @throws InputError if the model has no chart.
  explicit Dynamics(const Problem& signal);

  std::size_t states;
  Chart chart;
  bool is_charted;            ///< Whether some coordinate differs from its state.
  bool is_linear;             ///< An affine drift, and noise that does not vary with the state.
  std::vector<double> stops;  ///< No step crosses these times, where a coefficient may surprise.

  /// The end of the span that starts at `from`: the next stop, or `to`.
  [[nodiscard]] double span_end(double from, double to) const;
};

/// The y of a state; for a periodic one, that which is nearest to `centre`.
[[nodiscard]] inline double coordinate_near(const AxisMap& map, double x, double centre) {
  return map.kind == AxisMap::Kind::periodic ? centre + std::remainder(x - centre, map.scale)
                                             : map.coordinate(x);
}

/// Whether the formula has a jump in the variables.
[[nodiscard]] bool has_jump(const Expr& formula);

}  // namespace fisherflow::moment
