#pragma once

#include <vector>

#include "fisherflow/model/spec.hpp"

namespace fisherflow {

/// Completes `model.domain`: measures how the noise and the drift behave at each given bound, and
/// bounds a state where its noise vanishes and the drift does not carry it across.
///
/// @param times  at which to look
/// @return       whether a bound was added
/// @throws InputError if a given boundary cannot hold.
bool classify_edges(Model& model, const std::vector<RangeSpec>& given,
                    const std::vector<double>& times);

}  // namespace fisherflow
