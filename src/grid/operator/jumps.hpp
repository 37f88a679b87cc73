#pragma once

#include <map>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/layout.hpp"
#include "fisherflow/numerics/quadrature.hpp"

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
  void average(const Box& box, double t, Matrix& values);

 private:
  /// A cell that a surface crosses, with a rule over `states_` that is split along it.
  struct Crossing {
    Index cell;
    Rule rule;
  };

  [[nodiscard]] const std::array<double, 2>& faces(const Index& node, std::size_t j) const;
  [[nodiscard]] std::vector<Crossing> crossings(const Box& box, double t) const;

  /// @param inside  the program's results, with those on the rule's nodes from the column `first`
  void average_cell(const Rule& rule, const Matrix& inside, std::size_t first, std::size_t column,
                    Matrix& values) const;

  const Layout& layout_;
  Program program_;
  std::vector<std::size_t> states_;  ///< Those that the surfaces depend on. No other is averaged.
  Program surfaces_;                 ///< Its variables are `states_`.
  bool surfaces_move_ = false;

  /// Each of those states' values at each cell's faces.
  std::vector<std::vector<std::array<double, 2>>> cells_;
  std::map<std::pair<Index, Index>, std::vector<Crossing>> crossings_;  ///< By box.
};

}  // namespace fisherflow
