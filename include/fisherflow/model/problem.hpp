#pragma once

#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/record.hpp"
#include "fisherflow/model/model.hpp"

namespace fisherflow {

struct Expectation {
  std::string name;
  Formula formula;  ///< Parameters are bound.
};

/// What every method is asked.
struct Problem {
  Model model;

  /// Increasing, from `model.start` to the end. The last is infinite for the stationary density.
  std::vector<double> times;

  std::vector<Expectation> expectations{};
};

/// What every method answers at one time. Under absorption the moments are the survivors', and the
/// expectations are plain integrals.
struct Summary {
  double time = 0.0;
  double mass = 1.0;
  Moments moments{};
  std::vector<double> expectations{};
};

/// The absorbing sides, by state and the lower one first, named as in "x_lower".
[[nodiscard]] std::vector<std::string> absorbing_side_names(const Model& model);

/// The part of a method's group that all methods share: time, state, state_2, mass, mean,
/// covariance and expectations. There may be fewer summaries than output times.
[[nodiscard]] Record summary_record(std::string name, const Problem& problem,
                                    std::span<const Summary> summaries);

}  // namespace fisherflow
