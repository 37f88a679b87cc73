#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fisherflow/core/progress.hpp"
#include "fisherflow/finite/master.hpp"

namespace fisherflow {

inline constexpr std::size_t max_ascent_spins = 24;

/// Steepest ascent, in the Fisher metric, of the expectation of a function of spins.
struct AscentProblem {
  std::size_t spins = 0;
  SpinPolynomial objective;
  std::vector<double> times;

  /// The statistics of the family; empty for all laws.
  std::vector<SpinSet> family{};

  /// Under sampling it must be a member of the family, given by its logarithm.
  SpinLaw start{};

  std::size_t samples = 0;  ///< Zero to visit every state instead.
  std::uint64_t seed = 1;
};

/// Each list has an entry for each time that was reached.
struct Ascent {
  std::vector<double> expectation{};
  std::vector<double> variance{};
  std::vector<std::vector<double>> means{};
  std::vector<std::vector<double>> theta{};
  std::vector<std::vector<double>> theta_rate{};  ///< The natural gradient.

  /// The likeliest state at the end; under sampling, the best that was drawn.
  std::vector<std::int64_t> best_state{};
  double best_value = 0.0;

  std::string failure{};
};

/// On this rank alone.
/// @throws NumericalError if no member is nearest the start.
[[nodiscard]] Ascent ascend(const AscentProblem& problem,
                            const Progress& progress = ignore_progress);

}  // namespace fisherflow
