#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampling/outputs.hpp"
#include "sampling/schedule.hpp"

namespace fisherflow {

/// A path that became NaN or huge.
struct LostPath {
  std::uint64_t path = 0;
  std::size_t segment = 0;
};

/// What some paths add up to.
struct Tally {
  std::size_t paths = 0;
  Sums terms;        ///< From the short steps.
  Sums differences;  ///< The terms from the long steps, less those from the short ones.
  std::optional<LostPath> lost{};  ///< If set, the sums mean nothing.

  [[nodiscard]] std::string to_bytes() const;

  /// Adds another tally, given as bytes. The first lost path stays.
  void add(std::string_view bytes);
};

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

  [[nodiscard]] Tally empty_tally() const;

  /// @param compare  whether to take the long steps as well
  [[nodiscard]] Tally run(std::uint64_t first, std::size_t count, bool compare);

  /// The outputs at one time, from the short steps or from the long ones.
  [[nodiscard]] std::vector<double> estimate(const Tally& tally, std::size_t time,
                                             bool long_steps = false) const;

  /// Follows a lost path again with far shorter steps, on the same Brownian motion.
  /// @return the time at which it explodes all the same, if it does
  /// @throws InputError if it meets a coefficient that is not finite.
  [[nodiscard]] std::optional<double> explosion_time(const LostPath& lost);

 private:
  struct LastSeen {
    Step step;
    Paths paths;
    Matrix increments;
  };

  template <class Visit>
  std::optional<LostPath> march(std::uint64_t first, std::size_t count, bool compare,
                                const Visit& visit);
  std::optional<LastSeen> follow_closely(const LostPath& lost, bool implicit);

  const Problem& problem_;
  std::uint64_t seed_;
  StartSampler start_;
  Stepper stepper_;
  Outputs outputs_;
  Schedule schedule_;
  Matrix centres_;  ///< A row for each output time.
};

}  // namespace fisherflow
