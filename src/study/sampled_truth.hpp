#pragma once

#include "fisherflow/study/study.hpp"

namespace fisherflow {

/// Simulates the study's reference, and scores its members against it. Collective.
void score_against_paths(const Communicator& comm, const Problem& problem, Study& study,
                         const Progress& progress, const Checkpoint& checkpoint);

}  // namespace fisherflow
