#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"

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
  /// What has become of one state of one close path.
  enum class Move : unsigned char { kept, coupled, drawn };

  struct Edge {
    Bound bound;
    double opposite;  ///< The distance to the other end of the range.
    std::vector<std::size_t> coupled_states;
  };

  void select_close_paths(const Step& step, const Paths& paths, const Matrix& drift);
  [[nodiscard]] bool is_close(const Paths& paths, std::size_t edge, std::size_t lane) const;
  void evaluate_at_middle(const Step& step, const Paths& paths, const Matrix& drift);
  void draw(const Step& step, const Paths& paths, std::size_t edge, std::size_t slot, Exits& exits);
  void move_coupled_states(const Step& step, const Paths& paths, const Matrix& drift);
  [[nodiscard]] double noise(std::size_t state, std::size_t column, std::size_t slot) const;

  std::vector<Range> domain_;
  std::size_t dimension_;
  std::size_t columns_;
  std::vector<Edge> edges_;
  Program variances_;     ///< The squared noise of each edge's state.
  Program coefficients_;  ///< The drift, the noise by rows, and each edge's inflow.
  Program drift_;

  Matrix margins_;                  ///< For each edge and path: positive if a step cannot reach it.
  std::vector<std::size_t> lanes_;  ///< The close paths. What follows has a column for each.
  Matrix middle_;
  Matrix values_;
  Matrix increments_;
  Matrix end_;
  Matrix drift_at_end_;
  std::vector<Move> moves_;
};

}  // namespace fisherflow
