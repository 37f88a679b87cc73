#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/random.hpp"

namespace fisherflow {

/// What a path draws random numbers for. Each side of the domain adds its index to `boundary`.
enum class Purpose : std::uint32_t { start, brownian, bridge, boundary };

/// A block of paths. Every array has a column for each path.
struct Paths {
  std::uint64_t seed = 0;
  std::uint64_t first = 0;  ///< The number of the first path.

  Matrix state{};                     ///< An absorbed path keeps its last state inside.
  std::vector<double> weight{};       ///< Falls from 1 by killing, and to 0 by absorption.
  Matrix absorbed{};                  ///< The weight lost through each absorbing side.
  std::vector<double> time_inside{};  ///< The integral of the weight over time, if that can fall.

  /// Of each path's number from `first`. Empty if the numbers are consecutive.
  std::vector<std::size_t> offsets{};

  [[nodiscard]] std::size_t size() const { return weight.size(); }
  [[nodiscard]] std::size_t offset(std::size_t lane) const {
    return offsets.empty() ? lane : offsets[lane];
  }
  [[nodiscard]] std::vector<double> point(std::size_t lane) const;

  /// The stream of the path whose number lies `later` after `first`.
  [[nodiscard]] StreamName stream(std::size_t later, Purpose purpose, std::size_t side = 0) const {
    return {seed, first + later,
            static_cast<std::uint32_t>(static_cast<std::size_t>(purpose) + side)};
  }
};

/// One time step. Coefficients are taken at its middle time, which keeps weak order 2 as long as no
/// step straddles a break.
struct Step {
  double middle = 0.0;
  double length = 0.0;
  std::uint32_t number = 0;  ///< Names the random numbers that the step draws at boundaries.
  bool implicit = false;     ///< Whether the drift is too stiff for an explicit step.

  /// Whether the drift is followed to order 4. The noise must not depend on the state, and the
  /// domain must have no wall or edge.
  bool split = false;

  /// Whether the noise changes too abruptly for its derivatives to hold over the step, so that the
  /// step leaves them out.
  bool rough = false;
};

/// A bound of the domain that is not periodic.
struct Bound {
  Side side;
  std::size_t state = 0;
  double inward = 1.0;    ///< The sign of the direction into the domain.
  std::size_t index = 0;  ///< Among all bounds.
  std::size_t exit = 0;   ///< Among the absorbing ones, if it is one.

  [[nodiscard]] bool absorbs() const { return side.boundary == Boundary::absorbing; }
  [[nodiscard]] double distance(double x) const { return inward * (x - side.at); }
  [[nodiscard]] double position(double distance) const { return side.at + inward * distance; }
};

/// By state, and the lower one first.
[[nodiscard]] std::vector<Bound> bounds_of(const Model& model);

/// Brings points into the domain: around a periodic state, and mirrored in a bound.
void fold_into(std::span<const Range> domain, Matrix& points);

/// The first absorbing side that each path meets during a step.
struct Exits {
  static constexpr double never = 2.0;

  std::vector<double> fraction;  ///< Of the step; `never` for a path that stays inside.
  std::vector<std::size_t> side;
  std::vector<std::size_t> lanes;  ///< Of the paths that leave.

  void note(std::size_t lane, const Bound& bound, double when) {
    if (!(when < fraction[lane])) return;
    if (fraction[lane] == never) lanes.push_back(lane);
    fraction[lane] = when;
    side[lane] = bound.exit;
  }
};

}  // namespace fisherflow
