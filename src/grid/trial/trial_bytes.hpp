// What `pack_bytes` takes of a trial: all that is the same on every rank, less the axes, which
// follow from the plan.

#pragma once

#include "fisherflow/core/bytes.hpp"
#include "grid/trial/trial.hpp"

namespace fisherflow {

/// The name of an unfinished trial in its checkpoint.
inline constexpr std::string_view trial_state_name = "state";

inline auto members_of(GridReport& report) {
  Summary& summary = report.summary;
  return std::tie(summary.time, summary.mass, summary.moments.mean, summary.moments.covariance,
                  summary.expectations, report.error_estimate, report.negative_mass,
                  report.edge_mass, report.marginals, report.absorbed, report.flux);
}

inline auto members_of(Survey& survey) {
  return std::tie(survey.roughness, survey.fine_roughness, survey.coarse_roughness, survey.burden,
                  survey.estimate, survey.leak, survey.leak_history, survey.leak_time,
                  survey.quantity_error, survey.tails);
}

inline auto members_of(Mode& mode) { return std::tie(mode.rate); }

inline auto members_of(Trial& trial) {
  return std::tie(trial.reports, trial.survey, trial.modes, trial.mean_exit_time, trial.instability,
                  trial.seconds);
}

}  // namespace fisherflow
