#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// Projects the problem on one member, on this rank alone, and returns the group
/// /projection/MEMBER that docs/projection.md describes. A numerical failure does not throw: the
/// record keeps the output times that were reached and checked, and its `status` gives the cause.
/// @throws InputError if a coefficient is not finite where there is mass.
[[nodiscard]] Record project(const Problem& problem, const FamilyOptions& family,
                             const Progress& progress = ignore_progress);

/// The number of natural parameters of a member. Its cost grows with it.
[[nodiscard]] std::size_t family_dimension(const Model& model, const FamilyOptions& family);

/// The coordinates, statistics, nodes and memory that a member starts with, as one line of text.
/// @throws InputError with the cause if the model is one that cannot be projected.
[[nodiscard]] std::string describe_projection(const Problem& problem, const FamilyOptions& family);

/// A record of `project`, read back on any rank.
struct Projection {
  Projection(const Problem& problem, const Record& record);

  FamilyOptions family;
  std::size_t dimension = 0;
  std::string failure;  ///< Empty if every output time was reached and checked.
  double compute_seconds = 0.0;

  // One for each output time that was reached.
  std::vector<Summary> summaries;
  std::vector<double> residuals;                          ///< NaN at a point start.
  std::vector<std::shared_ptr<const Density>> densities;  ///< Null at a point start.
};

/// The member whose distance from `family` estimates its error: that of four degrees more.
[[nodiscard]] FamilyOptions reference_member(const FamilyOptions& family);

/// Adds the dataset `error_estimate` to `member`: at each of its times, the L1 distance to
/// `reference`, or NaN if that did not get so far. Both are records of `project`.
void add_error_estimate(const Problem& problem, Record& member, const Record& reference);

}  // namespace fisherflow
