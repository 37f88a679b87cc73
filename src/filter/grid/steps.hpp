#pragma once

#include <tuple>
#include <vector>

#include "filter/grid/start.hpp"
#include "fisherflow/filter/filter.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow {

/// Data end to end, each as its time, its interval and its values.
using DataLog = std::vector<double>;

void append(DataLog& log, const Datum& datum);
[[nodiscard]] Datum datum_at(const DataLog& log, std::size_t first, std::size_t channels);

/// The grid filter's posterior.
struct GridState {
  double time = 0.0;
  double log_likelihood = 0.0;  ///< Of all the data so far.
  double leaked = 0.0;          ///< Through the far ends, since the last datum.

  Extents extents{};  ///< Empty for a point mass.
  std::vector<double> fine{};
  std::vector<double> twin{};
  MeshSurvey found{};  ///< Of `fine`; empty if it has yet to be made.

  /// Until the first prediction, every mesh gets its weights from the initial law and these data.
  bool at_start = true;
  DataLog start_data{};
};

inline auto members_of(GridState& state) {
  return std::tie(state.time, state.log_likelihood, state.leaked, state.extents, state.fine,
                  state.twin, state.found, state.at_start, state.start_data);
}

/// A law with a jump or a kink keeps its moments rather than its values, if the mesh holds it.
[[nodiscard]] std::vector<double> weights_of(const InitialLaw& law, const Mesh& mesh);

/// The L1 error of weights that lie at this L1 distance from their twin's.
[[nodiscard]] double twin_error(double distance, double leaked);

/// Whether states have weights on the twins of their meshes, and so an error estimate.
enum class Twins { kept, none };

/// Moves a `GridState` on, and moves, grows and refines its meshes as the density asks.
class GridSteps {
 public:
  GridSteps(const FilterProblem& problem, Twins twins);
  GridSteps(const GridSteps&) = delete;
  GridSteps& operator=(const GridSteps&) = delete;
  ~GridSteps() = default;

  [[nodiscard]] GridState start(const MeshTargets& targets);
  void predict(GridState& state, double t, const MeshTargets& targets);

  /// @return by how much the log-evidence falls short of the largest log-likelihood
  double correct(GridState& state, const Datum& datum, const MeshTargets& targets);

  /// The L1 error of `state.fine`, from its distance to the twin.
  [[nodiscard]] double error_estimate(const GridState& state);

  /// Makes the survey of a state that lacks it.
  void complete(GridState& state, const MeshTargets& targets);

  /// Interpolates the state to other meshes.
  void move_to(GridState& state, const Extents& extents);

  /// Copy the pointer to use it beyond the next call.
  [[nodiscard]] const std::shared_ptr<MeshPair>& meshes(const GridState& state) {
    return store_.find(state.extents);
  }
  [[nodiscard]] const std::shared_ptr<MeshPair>& meshes(const Extents& extents) {
    return store_.find(extents);
  }
  [[nodiscard]] bool has_twins() const { return has_twins_; }
  [[nodiscard]] const Model& model() const { return model_; }

 private:
  [[nodiscard]] std::vector<double> weights_on(const GridState& state, const Mesh& mesh, bool twin);
  [[nodiscard]] GridState start_from(const InitialLaw& law, double t, const MeshTargets& targets);

  /// Equal cells for a datum. It may have narrow peaks that graded ones would step over.
  [[nodiscard]] Extents extents_for_datum(const GridState& state, const Datum& datum,
                                          const MeshTargets& targets);

  /// For a stage whose `end` has leaked or is too rough. It renews the stage's cores.
  [[nodiscard]] Extents retry_extents(const GridState& state, const MeshedDensity& end,
                                      double most_at_edge, GridStage& stage,
                                      const MeshTargets& targets);

  /// Widens each core whose graded cells are too long for the `start` of the stage, as when a datum
  /// has left fine detail in the tails. Returns whether there was one.
  bool widen_cores(const GridState& state, const Mesh& mesh, std::span<const double> start,
                   GridStage& stage, const MeshTargets& targets);

  /// Takes the stage, or changes it and returns false.
  bool try_stage(GridState& state, GridStage& stage, double end, bool last_try,
                 const MeshTargets& targets);

  Model model_;
  std::size_t channels_;
  bool has_twins_;
  bool start_is_smooth_;
  StagePlanner planner_;
  Likelihood likelihood_;
  MeshStore store_;
  std::vector<double> logs_;
};

}  // namespace fisherflow
