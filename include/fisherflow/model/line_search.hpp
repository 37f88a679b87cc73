#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"

namespace fisherflow {

/// The line through `point` along `axis`, at time `t`.
struct Line {
  std::vector<double> point;
  std::size_t axis = 0;
  double t = 0.0;
};

/// Increasing positions around `centre`, at every scale from 1e-15 to 1e15, strictly between
/// `lower` and `upper`. A search on them needs no knowledge of the units.
[[nodiscard]] std::vector<double> ladder(double centre, double lower, double upper);

/// The program's first formula at each of `positions` on the line.
[[nodiscard]] std::vector<double> values_along(const Program& program, const Line& line,
                                               std::span<const double> positions);

/// Where the program's first formula is zero or changes sign among the increasing `positions`.
[[nodiscard]] std::vector<double> roots_along(const Program& program, const Line& line,
                                              std::span<const double> positions);

/// The sorted roots, on the line, of every part of `formula`: the places where it is likely to have
/// a centre, a kink or an end.
[[nodiscard]] std::vector<double> landmarks(const Expr& formula, const Line& line);

void sort_and_deduplicate(std::vector<double>& values);

}  // namespace fisherflow
