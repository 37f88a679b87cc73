#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "family/tensor/basis.hpp"
#include "family/tensor/moving_frame.hpp"
#include "fisherflow/model/chart.hpp"

namespace fisherflow {

/// Side 2 i is the lower one of state i, and 2 i + 1 its upper one.
template <class Value>
using BySide = std::array<Value, 4>;

/// For each wall, the probability beyond the fraction `depth` of the way from it to the mean of
/// `law`, which is in chart coordinates. The walls of a circle stand opposite the mean.
[[nodiscard]] BySide<double> mass_near_walls(const Chart& chart, const Rule& law, double depth);

/// The box and frame of a family that suits a law.
struct FrameLayout {
  std::vector<BasisAxis> axes;
  MovingFrame frame;
  std::size_t leader = 0;  ///< The axis along which the frame is not sheared.
};

/// Fastens the frame to the walls in `contacts`, and lets it follow the law in every other way.
/// Moves the nodes of `law` by whole periods to the frame.
/// @throws NumericalError if the law has no density.
[[nodiscard]] FrameLayout lay_out(const Chart& chart, Rule& law, const BySide<bool>& contacts,
                                  double reach);

/// The frame of a fixed family's box, in which a law with these moments is standard. Along a circle
/// it spans one period.
/// @throws NumericalError if the law has no density.
[[nodiscard]] MovingFrame window_frame(const Chart& chart, const Moments& moments, bool may_shear);

}  // namespace fisherflow
