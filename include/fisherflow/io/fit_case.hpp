#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fisherflow/geometry/estimation.hpp"
#include "fisherflow/io/case.hpp"

namespace fisherflow {

enum class FitFamily { normal, student, gamma, beta, polynomial, custom, typed };

/// The table [fit], with its samples.
struct FitCase {
  FitFamily kind = FitFamily::normal;
  std::vector<std::string> variables{};
  std::vector<ValueRange> supports{};
  Matrix samples{};  ///< A row for each variable.
  std::size_t skipped_rows = 0;
  FitMethod estimator{};

  std::size_t degree = 0;                            ///< Of a polynomial.
  std::shared_ptr<const ParametricFamily> family{};  ///< Any other.
  std::vector<double> start{};                       ///< Empty unless the user gave one.
};

/// Never communicates.
/// @throws InputError with the place and the cause.
[[nodiscard]] FitCase read_fit_case(const Case& input);

}  // namespace fisherflow
