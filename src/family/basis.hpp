#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// The range of one frame coordinate z. Result files hold these numbers.
enum class Span {
  line = 0,       ///< [-reach, reach]
  half_line = 1,  ///< [0, reach], with a wall at 0
  interval = 2,   ///< [-1, 1], between walls
  circle = 3      ///< [-1, 1], periodic
};

struct BasisAxis {
  Span span = Span::line;

  // At an absorbing end the background vanishes as the distance from it.
  bool absorbs_lower = false;
  bool absorbs_upper = false;

  [[nodiscard]] bool is_bounded() const { return span == Span::interval || span == Span::circle; }
  [[nodiscard]] double background(double z) const;
  [[nodiscard]] double log_background_slope(double z) const;
  [[nodiscard]] double log_background_bend(double z) const;

  friend bool operator==(const BasisAxis&, const BasisAxis&) = default;
};

/// The statistics and background of a family on a box, in one or two frame coordinates.
/// docs/projection.md gives the formulas. Points have a row for each coordinate.
struct Basis {
  std::vector<BasisAxis> axes;
  std::size_t degree = 2;
  double reach = 12.0;

  /// Whether the statistics above the quadratic ones grow no faster than |z|, in place of z^2.
  bool linear_tails = false;

  [[nodiscard]] std::size_t dimension() const { return axes.size(); }
  [[nodiscard]] std::size_t size() const { return count_statistics(dimension(), degree); }
  [[nodiscard]] static std::size_t count_statistics(std::size_t dimension, std::size_t degree);

  /// The place among the statistics of z_i, and of z_i z_j.
  [[nodiscard]] std::size_t linear(std::size_t i) const { return i; }
  [[nodiscard]] std::size_t quadratic(std::size_t i, std::size_t j) const {
    return dimension() + i + j;
  }

  [[nodiscard]] double lower(std::size_t axis) const;
  [[nodiscard]] double upper(std::size_t axis) const;
  [[nodiscard]] bool contains(const Matrix& z, std::size_t point) const;
  [[nodiscard]] double background(const Matrix& z, std::size_t point) const;

  /// Whether the point lies in the last tenth before an end of the box that is no wall.
  [[nodiscard]] bool on_rim(const Matrix& z, std::size_t point) const;

  /// A rule for one axis, without the background. A line gets `nodes` nodes, other spans more.
  [[nodiscard]] Rule axis_rule(std::size_t axis, std::size_t nodes) const;

  /// The product of those, or a composite rule of like size if there are `surfaces` to split at.
  [[nodiscard]] Rule rule(std::size_t nodes, const Surfaces& surfaces = {}) const;

  /// A row for each statistic.
  [[nodiscard]] Matrix values(const Matrix& z) const;

  /// The values, then their derivatives by each coordinate.
  [[nodiscard]] std::vector<Matrix> values_and_slopes(const Matrix& z) const;

  /// theta . c at each point.
  [[nodiscard]] std::vector<double> exponent(std::span<const double> theta, const Matrix& z) const;

  /// The gradient of theta . c.
  [[nodiscard]] Matrix exponent_slopes(std::span<const double> theta, const Matrix& z) const;

  /// The second derivatives of theta . c: row i + j holds that by z_i and z_j.
  [[nodiscard]] Matrix exponent_bends(std::span<const double> theta, const Matrix& z) const;

  friend bool operator==(const Basis&, const Basis&) = default;
};

}  // namespace fisherflow
