#pragma once

#include <span>
#include <string_view>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// Multiplies `weights` by the exponentials of `logs`, which it overwrites, and scales them to
/// sum to 1.
/// @return the logarithm of the sum before that scaling; not finite if the sum is not positive
double reweigh(std::span<double> logs, std::span<double> weights);

/// For each column of `logs`, the logarithm of the sum of `weights` times its exponentials. NaN
/// counts as minus infinity, and a column of those gives a value that is not finite.
void log_weighted_sums(const Matrix& logs, std::span<const double> weights, std::span<double> sums);

/// The number of equal weights that would give a mean of the same variance.
[[nodiscard]] double effective_count(std::span<const double> weights);

/// @throws NumericalError saying that a datum is impossible at `where`, as in "every particle".
[[noreturn]] void reject_datum(double t, std::string_view where);

}  // namespace fisherflow
