#pragma once

#include "fisherflow/finite/ascent.hpp"

// The methods behind `ascend` that visit no more than some of the states.
namespace fisherflow {

/// Zero for a set that the polynomial lacks.
[[nodiscard]] std::vector<double> coefficients_of(const SpinPolynomial& polynomial,
                                                  const std::vector<SpinSet>& sets);

[[nodiscard]] Ascent ascend_by_sampling(const AscentProblem& problem, std::vector<double> theta,
                                        const Progress& progress);

/// Replaces the best state by a better one among `samples` drawn from the last member, whose spins
/// are independent.
void improve_by_drawing(const AscentProblem& problem, Ascent& ascent);

/// Whether the spins are independent, and the objective is small enough for closed forms.
[[nodiscard]] bool suits_mean_field(const AscentProblem& problem);

[[nodiscard]] Ascent ascend_by_mean_field(const AscentProblem& problem,
                                          const std::vector<double>& start,
                                          const Progress& progress);

}  // namespace fisherflow
