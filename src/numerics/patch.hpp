#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

namespace fisherflow {

/// The tensor quadratic through a function's values at the ends and midpoints of a box's axes, in
/// Bernstein form. It lies between its least and greatest coefficients, and its slope between their
/// differences, so it finds surfaces that bulge into a box without passing a corner.
class Patch {
 public:
  static constexpr std::size_t max_axes = 3;

  /// `value(i)` is the function at the point whose steps along the axes, 0 to 2, are the digits of
  /// i in base 3. The first axis has the lowest digit.
  template <class Value>
  Patch(std::size_t axes, const Value& value) : size_(stride(axes)) {
    for (std::size_t i = 0; i < size_; ++i) coefficients_[i] = value(i);
    for (std::size_t step = 1; step < size_; step *= 3) {
      for (std::size_t block = 0; block < size_; block += 3 * step) {
        for (std::size_t i = block; i < block + step; ++i) {
          double& middle = coefficients_[i + step];
          middle = 2.0 * middle - 0.5 * (coefficients_[i] + coefficients_[i + 2 * step]);
        }
      }
    }
    for (std::size_t i = 0; i < size_; ++i) {
      least_ = std::min(least_, coefficients_[i]);
      greatest_ = std::max(greatest_, coefficients_[i]);
    }
  }

  [[nodiscard]] static std::size_t stride(std::size_t axis) {
    return std::array<std::size_t, max_axes + 1>{1, 3, 9, 27}[axis];
  }

  /// Whether it may take both signs. A surface that lies in a face does not count.
  [[nodiscard]] bool changes_sign() const { return least_ < -noise() && greatest_ > noise(); }

  [[nodiscard]] bool is_flat_along(std::size_t axis) const {
    const auto [low, high] = slopes(axis);
    return std::max(-low, high) <= noise();
  }

  /// The least slope along an axis over the greatest: 1 for a plane, and not positive unless each
  /// line along that axis meets the surface at most once.
  [[nodiscard]] double steadiness_along(std::size_t axis) const {
    const auto [low, high] = slopes(axis);
    return high > -low ? low / high : high / low;
  }

 private:
  /// Rounding in the values, which moves a surface by this fraction of the box.
  [[nodiscard]] double noise() const { return 1e-13 * (greatest_ - least_); }

  [[nodiscard]] std::array<double, 2> slopes(std::size_t axis) const {
    const std::size_t step = stride(axis);
    std::array<double, 2> range{infinity, -infinity};
    for (std::size_t block = 0; block < size_; block += 3 * step) {
      for (std::size_t i = block; i < block + 2 * step; ++i) {
        const double slope = coefficients_[i + step] - coefficients_[i];
        range = {std::min(range[0], slope), std::max(range[1], slope)};
      }
    }
    return range;
  }

  static constexpr double infinity = std::numeric_limits<double>::infinity();
  std::size_t size_;
  std::array<double, 27> coefficients_{};
  double least_ = infinity;
  double greatest_ = -infinity;
};

}  // namespace fisherflow
