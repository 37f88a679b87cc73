#include "fisherflow/numerics/differences.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr int most_attempts = 4;
constexpr const char* undefined_nearby = "the function is undefined right beside the best point";

bool is_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

Matrix copies_of(std::span<const double> point, std::size_t count) {
  Matrix points(count, point.size());
  for (std::size_t k = 0; k < count; ++k) std::ranges::copy(point, points.row(k).begin());
  return points;
}

/// Two offsets from x within the bounds: one on each side if there is room.
std::array<double, 2> offsets_within(double x, double step, double lower, double upper) {
  const double h = std::min(std::abs(step), (upper - lower) / 4.0);
  if (x - h < lower) return {h, 2.0 * h};
  if (x + h > upper) return {-h, -2.0 * h};
  return {std::copysign(h, step), -std::copysign(h, step)};
}

std::vector<std::array<double, 2>> offsets_of(const Probe& probe, const SearchOptions& options) {
  std::vector<std::array<double, 2>> offsets;
  for (std::size_t i = 0; i < probe.point.size(); ++i) {
    offsets.push_back(
        offsets_within(probe.point[i], probe.steps[i], options.lower[i], options.upper[i]));
  }
  return offsets;
}

/// The row in which unknowns i >= j are both moved by their offset of this side.
std::size_t row_of(std::size_t i, std::size_t j, std::size_t side) {
  return i * (i + 1) + 2 * j + side;
}

}  // namespace

Slopes newton_slopes(const PointBatch& function, Probe probe, const SearchOptions& options) {
  const std::size_t n = probe.point.size();
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const auto offsets = offsets_of(probe, options);
    Matrix points = copies_of(probe.point, n * (n + 1));
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        for (const std::size_t side : {0U, 1U}) {
          for (const std::size_t k : {i, j})
            points(row_of(i, j, side), k) = probe.point[k] + offsets[k].at(side);
        }
      }
    }
    const Matrix values = function(points);
    if (!is_finite(values.values())) {
      for (double& step : probe.steps) step /= 10.0;
      continue;
    }
    const auto rise = [&](std::size_t i, std::size_t j, std::size_t side) {
      return values(row_of(i, j, side), 0) - probe.values[0];
    };
    Slopes slopes{std::vector(n, 0.0), Matrix(n, n)};
    for (std::size_t i = 0; i < n; ++i) {
      // The parabola through the offsets 0, a and b.
      const auto [a, b] = offsets[i];
      slopes.hessian(i, i) = 2.0 * (rise(i, i, 0) / a - rise(i, i, 1) / b) / (a - b);
      slopes.gradient[i] = rise(i, i, 0) / a - 0.5 * a * slopes.hessian(i, i);
      for (std::size_t j = 0; j < i; ++j) {
        for (const std::size_t side : {0U, 1U}) {
          slopes.hessian(i, j) += 0.5 * (rise(i, j, side) - rise(i, i, side) - rise(j, j, side)) /
                                  (offsets[i].at(side) * offsets[j].at(side));
        }
        slopes.hessian(j, i) = slopes.hessian(i, j);
      }
    }
    return slopes;
  }
  throw NumericalError(undefined_nearby);
}

Slopes gauss_newton_slopes(const PointBatch& function, Probe probe, const SearchOptions& options) {
  const std::size_t n = probe.point.size();
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const auto offsets = offsets_of(probe, options);
    Matrix points = copies_of(probe.point, n);
    for (std::size_t i = 0; i < n; ++i) points(i, i) += offsets[i][0];
    Matrix columns = function(points);
    if (!is_finite(columns.values())) {
      for (std::size_t i = 0; i < n; ++i) probe.steps[i] *= is_finite(columns.row(i)) ? 1.0 : -0.5;
      continue;
    }
    const auto twice_dot = [](std::span<const double> a, std::span<const double> b) {
      return 2.0 * std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    Slopes slopes{std::vector(n, 0.0), Matrix(n, n)};
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t k = 0; k < columns.columns(); ++k)
        columns(i, k) = (columns(i, k) - probe.values[k]) / offsets[i][0];
      slopes.gradient[i] = twice_dot(columns.row(i), probe.values);
      for (std::size_t j = 0; j <= i; ++j)
        slopes.hessian(i, j) = slopes.hessian(j, i) = twice_dot(columns.row(i), columns.row(j));
    }
    return slopes;
  }
  throw NumericalError(undefined_nearby);
}

}  // namespace fisherflow
