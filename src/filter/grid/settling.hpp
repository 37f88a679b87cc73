#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "filter/grid/mesh_likelihood.hpp"
#include "filter/grid/steps.hpp"

namespace fisherflow {

/// A shorter way than `GridSteps` for a long series, with one state and coefficients free of time.
///
/// Once the posteriors have shown where they lie and how narrow they get, one mesh is laid for all
/// of them: the home. There a prediction is a product with a matrix that is made once. A step that
/// the home cannot hold or resolve is left to `GridSteps`, and counts towards a larger home.
class Settling {
 public:
  /// What it remembers of a path. Nothing else has a say in a result.
  struct Tally {
    Extent home{};                 ///< Has no points at first.
    Extent wanted{};               ///< Holds the meshes that the data away from home have needed.
    std::uint64_t since_home = 0;  ///< How many those data are since the home was laid,
    std::uint64_t unsettled = 0;   ///< and in all.
  };

  /// Whether the model can settle at all.
  [[nodiscard]] static bool suits(const Model& model);

  /// `steps` must outlive it.
  Settling(const FilterProblem& problem, GridSteps& steps, double tolerance);

  // These two return false, and change nothing, unless the state is at home and the step can be
  // taken there. They leave it without a survey.
  [[nodiscard]] bool predict(GridState& state, double t);
  [[nodiscard]] bool correct(GridState& state, const Datum& datum);

  /// As that of `GridSteps`, for a state that is at home.
  [[nodiscard]] double error_estimate(const GridState& state);

  /// After a datum that `GridSteps` took: moves the state home if it fits, or if a new one is due.
  /// @param may_move  false if the state needs more care than a home gives
  void settle(GridState& state, bool may_move = true);

  Tally tally;

 private:
  struct Home {
    Home(const ObservationModel& observation, std::shared_ptr<MeshPair> meshes,
         const MeshTargets& targets);

    std::shared_ptr<MeshPair> pair;
    MeshLikelihood likelihood;
    BandMatrix differences;
    BandMatrix to_twin;
  };

  /// Null unless the state lies on the home.
  [[nodiscard]] Home* home_of(const GridState& state);

  [[nodiscard]] bool holds(const Home& home, std::span<const double> weights);
  void widen_wanted(const Extent& needed);

  ObservationModel observation_;
  GridSteps& steps_;
  bool suits_;
  double interval_;
  MeshTargets targets_;
  std::optional<Home> home_;
  std::vector<double> trial_;
  std::vector<double> work_;
};

}  // namespace fisherflow
