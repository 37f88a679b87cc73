#pragma once

#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/layout.hpp"

namespace fisherflow {

/// Averages coefficients over the cells in which they jump or have a kink. Sampled at the nodes, a
/// jump would be misplaced by up to half a cell, an error of first order; averaged, it is of
/// second.
class JumpAverager {
 public:
  /// @param program  for each state its drift and diffusion, then the mixed terms, then the killing
  /// rate
  JumpAverager(const Layout& layout, const Model& model, Program program);

  /// Corrects `values`, the program's results at time `t` on the nodes of `box`.
  void average(const Box& box, double t, Matrix& values) const;

 private:
  [[nodiscard]] std::vector<bool> crossed_cells(const Box& box, double t) const;
  void average_cell(const Index& node, double t, std::size_t column, Matrix& values) const;

  const Layout& layout_;
  Program program_;
  Program surfaces_;
  std::vector<std::vector<std::array<double, 2>>> cells_;  ///< The states at each cell's two faces.
};

}  // namespace fisherflow
