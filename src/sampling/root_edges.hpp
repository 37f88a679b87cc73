#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"
#include "sampling/root_process.hpp"

namespace fisherflow {

/// Whether the noise dies at a bound, but slowly enough that it can carry paths there; or whether
/// the drift is singular at a wall, as a radius's is.
[[nodiscard]] bool is_root_edge(const Model& model, const Bound& bound);

/// The step for paths close to a root edge, where Taylor's expansion fails.
///
/// If the squared noise goes as s^p at distance s, then q = s^(2 - p) is nearly a square-root
/// process, dq = (inflow - decay q) dt + sqrt(spread q) dW, and is drawn from that process's exact
/// law. The other states take the Brownian increment that this draw implies.
class RootEdges {
 public:
  RootEdges(const Model& model, const std::vector<Bound>& bounds);

  /// Replaces `next` for those paths. `drift` is that at the start of the step.
  void apply(const Step& step, const Paths& paths, const Matrix& drift, const Matrix& increments,
             Matrix& next, Exits& exits);

 private:
  struct Edge {
    Bound bound;
    double opposite;                          ///< The distance to the other end of the range.
    std::vector<std::size_t> coupled_states;  ///< The other states that feel this one.
    Program coefficients;                     ///< The inflow, the decay and the spread of q.
  };

  void select_close_paths(const Step& step, const Paths& paths, const Matrix& drift);
  void evaluate_at_middle(const Step& step);
  void keep_off_edges();
  void draw(const Step& step, const Paths& paths, std::size_t edge, Exits& exits);
  void move_coupled_states(const Step& step);
  [[nodiscard]] std::span<const double> noise(std::size_t state, std::size_t column) const;

  std::vector<Range> domain_;
  std::size_t dimension_;
  std::size_t columns_;
  std::vector<Edge> edges_;
  bool are_uncorrelated_ = true;  ///< Whether the edges' states are.
  Program variances_;             ///< The squared noise of each edge's state.
  Program noise_;                 ///< By rows.
  Program drift_;

  Matrix margins_;  ///< For each edge and path: positive if a step cannot reach it.
  std::vector<double> least_margins_;

  /// The paths that are close to any edge. What follows has a column, or slot, for each.
  std::vector<std::size_t> lanes_;
  Matrix start_;
  Matrix middle_;
  Matrix end_;
  Matrix drift_at_start_;
  Matrix drift_at_end_;
  Matrix noise_at_middle_;
  Matrix increments_;
  Matrix unused_;  ///< The part of the increments that no draw depends on.
  Matrix noise_on_the_way_;
  Matrix moves_;  ///< What has become of each state.

  // For one edge at a time.
  std::vector<std::size_t> slots_;
  Matrix values_;
  Matrix work_;
  RootProcesses processes_;
};

}  // namespace fisherflow
