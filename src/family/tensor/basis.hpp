#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

class FixedStatistics;

/// The range of one frame coordinate z. Result files hold these numbers.
enum class Span {
  line = 0,            ///< [-reach, reach]
  half_line = 1,       ///< [0, reach], with a wall at 0
  interval = 2,        ///< [-1, 1], between walls or singular edges
  circle = 3,          ///< [-1, 1], periodic
  root_half_line = 4,  ///< [0, reach^2], with a singular edge at 0
  window = 5           ///< Any interval, for listed statistics
};

/// One end of the box. A singular one is an edge of the domain where the squared noise vanishes in
/// proportion to the distance, or a wall where the drift has a pole.
struct BasisEnd {
  double at = 0.0;
  bool is_open = false;  ///< The domain goes on beyond it.
  bool is_singular = false;
  bool absorbs = false;
  double power = 0.0;  ///< The background has this power of the distance as a factor.

  friend bool operator==(const BasisEnd&, const BasisEnd&) = default;
};

struct BasisAxis {
  Span span = Span::line;
  BasisEnd lower{};
  BasisEnd upper{};

  /// Of the tamed family. Ends that are walls or edges keep their nature.
  [[nodiscard]] static BasisAxis spanning(Span span, double reach, BasisEnd lower, BasisEnd upper);

  [[nodiscard]] bool is_bounded() const { return span == Span::interval || span == Span::circle; }
  [[nodiscard]] bool is_singular() const { return lower.is_singular || upper.is_singular; }
  [[nodiscard]] bool has_background() const { return lower.power != 0.0 || upper.power != 0.0; }
  [[nodiscard]] double background(double z) const;
  [[nodiscard]] double log_background_slope(double z) const;
  [[nodiscard]] double log_background_bend(double z) const;

  /// Whether z lies in the last tenth before an open end.
  [[nodiscard]] bool on_rim(double z) const {
    const double share = span == Span::root_half_line ? 0.81 : 0.9;
    return (lower.is_open && z < share * lower.at) || (upper.is_open && z > share * upper.at);
  }

  /// A rule without the background, which it integrates well. A line gets `nodes` nodes, and other
  /// spans more.
  [[nodiscard]] Rule rule(std::size_t nodes) const;

  friend bool operator==(const BasisAxis&, const BasisAxis&) = default;
};

/// On a root half-line the statistics are those of a half-line in sqrt(z + root_softening^2) -
/// root_softening. Tails are then Gaussian in their argument, which is still smooth at the edge.
inline constexpr double root_softening = 0.25;

/// A composite rule of about the size of the axes' own, split at `surfaces`.
[[nodiscard]] Rule split_rule(const std::vector<BasisAxis>& axes, std::size_t nodes,
                              const Surfaces& surfaces);

/// The statistics and background of a family on a box, in one or two frame coordinates. They are
/// those of `fixed`, or else the tamed ones of docs/projection.md. Points have a row for each
/// coordinate.
struct Basis {
  std::vector<BasisAxis> axes;
  std::size_t degree = 2;
  double reach = 12.0;

  /// Whether the statistics above the quadratic ones grow no faster than |z|, in place of z^2.
  bool linear_tails = false;

  std::shared_ptr<const FixedStatistics> fixed{};

  [[nodiscard]] std::size_t dimension() const { return axes.size(); }
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] static std::size_t count_statistics(std::size_t dimension, std::size_t degree);

  /// Tamed statistics on two lines favour no direction. On other spans they are products of one
  /// factor for each axis.
  [[nodiscard]] bool is_radial() const {
    return dimension() == 2 && axes[0].span == Span::line && axes[1].span == Span::line;
  }
  [[nodiscard]] bool is_product() const { return !fixed && dimension() == 2 && !is_radial(); }

  /// The place among the tamed statistics of z_i, and of z_i z_j.
  [[nodiscard]] static std::size_t linear(std::size_t i) { return i; }
  [[nodiscard]] std::size_t quadratic(std::size_t i, std::size_t j) const {
    return dimension() + i + j;
  }

  [[nodiscard]] bool contains(const Matrix& z, std::size_t point) const;
  [[nodiscard]] bool on_rim(const Matrix& z, std::size_t point) const {
    return axes[0].on_rim(z(0, point)) || (dimension() == 2 && axes[1].on_rim(z(1, point)));
  }

  /// The axes' part of the background. The log of the rest is the offset of `fixed`.
  [[nodiscard]] double background(const Matrix& z, std::size_t point) const;

  /// The rule with that as a factor of its weights.
  [[nodiscard]] Rule with_background(Rule rule) const;

  /// The product of the axes' rules, unless there are `surfaces` or kinks to split at.
  [[nodiscard]] Rule rule(std::size_t nodes, const Surfaces& surfaces = {}) const;

  /// A row for each statistic.
  [[nodiscard]] Matrix values(const Matrix& z) const;

  /// The values, then their derivatives by each coordinate.
  [[nodiscard]] std::vector<Matrix> values_and_slopes(const Matrix& z) const;

  /// The values and the slopes of one axis's factors in a basis of products, at the points of one
  /// row. With n the degree, row 0 holds 1, the next n - 1 rows the factors that stand beside one
  /// of the other axis, and the last n those that stand alone.
  [[nodiscard]] std::array<Matrix, 2> factors(std::size_t axis, const Matrix& z) const;

  /// theta . c at each point.
  [[nodiscard]] std::vector<double> combination(std::span<const double> theta,
                                                const Matrix& z) const;

  /// The exponent, which is theta . c plus the offset.
  [[nodiscard]] std::vector<double> exponent(std::span<const double> theta, const Matrix& z) const;
  [[nodiscard]] Matrix exponent_slopes(std::span<const double> theta, const Matrix& z) const;

  /// Row i + j holds the second derivative by z_i and z_j.
  [[nodiscard]] Matrix exponent_bends(std::span<const double> theta, const Matrix& z) const;

  friend bool operator==(const Basis&, const Basis&) = default;
};

}  // namespace fisherflow
