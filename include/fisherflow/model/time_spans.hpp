#pragma once

#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// Increasing times, the last being `to`, that cut (from, to) into spans in which the coefficients
/// are smooth and hold no surprise. An adaptive method that stops at each of them cannot step over
/// a jump or a short pulse.
[[nodiscard]] std::vector<double> time_spans(const Model& model, double from, double to);

/// Whether the coefficients change in time, and only by jumps at the model's breaks.
[[nodiscard]] bool is_stepwise(const Model& model);

/// The breaks inside (from, to), and then `to`.
[[nodiscard]] std::vector<double> spans_between_breaks(const Model& model, double from, double to);

/// No method can step through a pole in time, and each would take long to find that out.
/// @throws InputError if a coefficient has one after the start, up to and including `end`.
void refuse_poles(const Model& model, double end);

}  // namespace fisherflow
