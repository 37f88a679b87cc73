#pragma once

#include <array>
#include <span>
#include <string_view>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// Multiplies `weights` by the exponentials of `logs`, which it overwrites, and scales them to
/// sum to 1.
/// @return the logarithm of the sum before that scaling; not finite if the sum is not positive
double reweigh(std::span<double> logs, std::span<double> weights);

/// Scales the weights to sum to 1.
/// @return their sum before
double normalise(std::span<double> weights);

/// Multiplies each weight by its factor, and then does the same.
double multiply_weights(std::span<double> weights, std::span<const double> factors);

[[nodiscard]] double sum_of(std::span<const double> values);
[[nodiscard]] double sum_of_sizes(std::span<const double> values);
[[nodiscard]] double inner_product(std::span<const double> a, std::span<const double> b);

/// The sums of the weights times the second and the fourth power of the distances from `centre`.
[[nodiscard]] std::array<double, 2> central_sums(std::span<const double> values,
                                                 std::span<const double> weights, double centre);

[[nodiscard]] double l1_distance(std::span<const double> a, std::span<const double> b);

/// For each column of `logs`, the logarithm of the sum of `weights` times its exponentials. NaN
/// counts as minus infinity, and a column of those gives a value that is not finite.
void log_weighted_sums(const Matrix& logs, std::span<const double> weights, std::span<double> sums);

/// The number of equal weights that would give a mean of the same variance.
[[nodiscard]] double effective_count(std::span<const double> weights);

/// @throws NumericalError saying that a datum is impossible at `where`, as in "every particle".
[[noreturn]] void reject_datum(double t, std::string_view where);

/// @throws NumericalError saying that the later data are impossible under the filter at `t`.
[[noreturn]] void reject_later_data(double t);

}  // namespace fisherflow
