#pragma once

#include <functional>

// Zeros of a function of one variable.
namespace fisherflow {

using ScalarFunction = std::function<double(double)>;

/// An interval, and a function's values at its ends. They differ in sign, or one is zero.
struct SignChange {
  double low = 0.0;
  double high = 0.0;
  double at_low = 0.0;
  double at_high = 0.0;
};

/// A point within `tolerance`, or within rounding, of where the function changes sign. The function
/// may jump there, but must be finite.
[[nodiscard]] double root_between(const ScalarFunction& function, const SignChange& bracket,
                                  double tolerance = 0.0);

/// The same to the rounding of the interval's length, if the values at the ends are not yet known.
[[nodiscard]] double root_between(const ScalarFunction& function, double low, double high);

/// The zero of a rising function, sought in ever larger steps from `guess`.
/// @throws NumericalError if it has none.
[[nodiscard]] double rising_root(const ScalarFunction& function, double guess, double step);

}  // namespace fisherflow
