#pragma once

#include "fisherflow/model/chart.hpp"
#include "projection/engine.hpp"
#include "projection/tensor/fitter.hpp"

// What the record of an exponential family in one or two states has beyond that of any family.
namespace fisherflow {

[[nodiscard]] Chart chart_of(const Problem& problem, const FamilyOptions& family);

void add_chart(Record& record, const Chart& chart);

void annotate_exponential(Record& record, const Chart& chart, const Resolution& resolution,
                          std::span<const FlowState> states);

/// After `annotate_exponential`.
void annotate_fixed(Record& record, const Model& model, const FixedFamily& family,
                    std::span<const FlowState> states);

[[nodiscard]] Densities read_exponential(const Problem& problem, const FamilyOptions& family,
                                         const Record& record);

}  // namespace fisherflow
