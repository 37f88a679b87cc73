#pragma once

#include <tuple>

#include "fisherflow/finite/master.hpp"

// What the study of a master equation keeps, and how that is written.
namespace fisherflow {

/// Each pair of spins or one spin, the mass, and the terms of the expectations.
[[nodiscard]] std::vector<Mask> observed_sets(const MasterProblem& problem);

/// One method's results so far, time after time.
struct MasterHistory {
  std::vector<std::vector<double>> moments{};  ///< Of `observed_sets`.
  std::vector<double> theta{}, eta{}, residual{}, kl{}, best_kl{}, hellinger{}, error_estimate{};
  double seconds = 0.0;
  std::string failure{};
};

inline auto members_of(MasterHistory& h) {
  return std::tie(h.moments, h.theta, h.eta, h.residual, h.kl, h.best_kl, h.hellinger,
                  h.error_estimate, h.seconds, h.failure);
}

/// @param laws  the full law at each time in turn, or nothing
[[nodiscard]] std::vector<MasterScore> write_master_study(const MasterProblem& problem,
                                                          const MasterHistory& truth,
                                                          const std::vector<MasterHistory>& members,
                                                          const std::vector<double>& laws,
                                                          Sink& sink);

}  // namespace fisherflow
