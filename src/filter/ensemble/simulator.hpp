#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fisherflow/filter/ensemble.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "fisherflow/sampling/start.hpp"
#include "fisherflow/sampling/step_plan.hpp"
#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {

/// A path of the state, and what was observed of it.
struct SimulatedPath {
  std::uint64_t number = 0;
  Matrix states{};  ///< A row for each datum.
  Observations data{};

  /// How many data came before it was absorbed, or exploded. The others are missing.
  std::size_t length = 0;
  std::string failure{};  ///< Empty unless the simulation failed.
};

/// Simulates blocks of paths, with SIMD across each block.
class PathSimulator {
 public:
  PathSimulator(const FilterProblem& truth, const EnsembleOptions& options);

  [[nodiscard]] const std::vector<double>& times() const { return times_; }
  [[nodiscard]] std::size_t steps() const { return plan_.steps.size(); }

  /// Paths number `first` and on. They last until the next call.
  [[nodiscard]] std::span<const SimulatedPath> simulate(std::uint64_t first, std::size_t count);

 private:
  void advance_to_datum(std::size_t k, Paths& paths, NormalStreams& normals);
  void add_increment(double t, const Step& step, const Paths& paths);
  void store(std::size_t k, const Paths& paths);
  void end_early(SimulatedPath& path) const;

  ObservationModel observation_;
  std::uint64_t seed_;
  std::vector<double> times_;
  std::vector<double> intervals_;  ///< Empty for discrete observations.
  StartSampler start_;
  Stepper stepper_;
  StepPlan plan_;
  DatumSampler sampler_;

  Matrix brownian_;
  Matrix datum_;
  Matrix increment_;
  std::vector<SimulatedPath> paths_;
};

}  // namespace fisherflow
