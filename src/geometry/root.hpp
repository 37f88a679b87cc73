#pragma once

#include <functional>

namespace fisherflow {

/// The zero of a function whose signs differ at `low` and `high`, to full precision.
[[nodiscard]] double root_between(const std::function<double(double)>& function, double low,
                                  double high);

/// The zero of a rising function, sought in ever larger steps from `guess`.
/// @throws NumericalError if it has none.
[[nodiscard]] double rising_root(const std::function<double(double)>& function, double guess,
                                 double step);

}  // namespace fisherflow
