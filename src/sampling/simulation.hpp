#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <vector>

#include "sampling/outputs.hpp"
#include "sampling/schedule.hpp"
#include "sampling/tally.hpp"

namespace fisherflow {

/// Runs paths through a schedule, on one rank.
class Simulation {
 public:
  Simulation(const Problem& problem, std::uint64_t seed, std::optional<double> step);

  [[nodiscard]] Schedule& schedule() { return schedule_; }
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] const Outputs& outputs() const { return outputs_; }

  /// The output times that the schedule reaches.
  [[nodiscard]] std::size_t times() const;

  /// Sets the outputs' centres from one block of paths. Call it after each change of the schedule.
  [[nodiscard]] std::optional<LostPath> find_centres();

  /// Those of that block at one time, or at the last before it when enough of its paths survived.
  [[nodiscard]] Moments rough_moments(std::size_t time) const;

  [[nodiscard]] Tally empty_tally() const;

  /// @param compare  whether to take the long steps as well
  [[nodiscard]] Tally run(std::uint64_t first, std::size_t count, bool compare);

  /// The outputs at one time, from the short steps or from the long ones.
  [[nodiscard]] std::vector<double> estimate(const Tally& tally, std::size_t time,
                                             bool long_steps = false) const;

  /// See `effective_paths`.
  [[nodiscard]] double survivors(const Tally& tally, std::size_t time) const;

  /// For each output at one time, how many times its error exceeds what the terms' spread shows.
  /// That is 1 unless their tail is heavy, and infinite if it is too heavy to have a mean.
  [[nodiscard]] std::vector<double> error_factors(const Tally& tally, std::size_t time) const;

  /// See the function of this name in explosion.hpp.
  [[nodiscard]] std::optional<double> explosion_time(const LostPath& lost);

 private:
  template <class Visit>
  std::optional<LostPath> march(std::uint64_t first, std::size_t count, bool compare,
                                const Visit& visit);

  const Problem& problem_;
  std::uint64_t seed_;
  StartSampler start_;
  Stepper stepper_;
  Outputs outputs_;
  Schedule schedule_;
  Matrix centres_;  ///< A row for each output time.
};

}  // namespace fisherflow
