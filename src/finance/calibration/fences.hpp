#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "fisherflow/model/free_parameters.hpp"

namespace fisherflow {

/// Bounds that keep a search a little way from the edges of the valid models that it has met, such
/// as a correlation of -1. A search slides along a bound, but creeps ever closer to an edge that it
/// does not know, and models are dear to solve there.
class Fences {
 public:
  using Test = std::function<bool(std::span<const double> point)>;

  Fences(const FreeParameters& free, Test is_valid);

  /// Looks for an edge along each parameter, from a valid point toward a trial that has failed.
  void learn(std::span<const double> point, std::span<const double> trial);

  /// Whether an edge has been found since the bounds were last asked for.
  [[nodiscard]] bool have_news() const { return have_news_; }

  /// The lower and the upper bounds, the user's included, for parameters of these sizes.
  [[nodiscard]] std::array<std::vector<double>, 2> bounds(std::span<const double> scales);

  /// Takes down each fence that `point` rests on. It goes up closer to its edge if that is met
  /// again.
  /// @return whether there was any
  /// @throws NumericalError if the point is as good as on the edge.
  bool give_way(std::span<const double> point);

 private:
  struct Fence {
    std::optional<double> edge{};
    double margin = 0.2;         ///< From the edge, in the parameter's scale.
    std::optional<double> at{};  ///< Unset if the user's bound is the tighter.
  };

  const FreeParameters& free_;
  Test is_valid_;
  std::vector<std::array<Fence, 2>> fences_;  ///< For each parameter, the lower and the upper one.
  bool have_news_ = false;
};

}  // namespace fisherflow
