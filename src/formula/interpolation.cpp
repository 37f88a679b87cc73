#include "fisherflow/formula/interpolation.hpp"

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {
namespace {

/// `y`, with the slopes of the not-a-knot splines down its columns below each row. They solve a
/// tridiagonal system whose inner rows make the second derivative continuous at the knots `x`, and
/// whose end rows do so for the third.
Matrix with_slopes(std::span<const double> x, const Matrix& y) {
  const std::size_t n = x.size();
  Matrix result(2 * n, y.columns());
  for (std::size_t i = 0; i < n; ++i) std::ranges::copy(y.row(i), result.row(2 * i).begin());
  if (n == 1) return result;
  const auto width = [&](std::size_t i) { return x[i + 1] - x[i]; };
  // Makes the slopes of a row `own` times themselves plus `times` those of another.
  const auto mix = [&](std::size_t row, double own, std::size_t other, double times) {
    double* const to = result.row(2 * row + 1).data();
    const double* const from = result.row(2 * other + 1).data();
#pragma omp simd
    for (std::size_t j = 0; j < y.columns(); ++j) to[j] = own * to[j] + times * from[j];
  };
  const auto add_chord = [&](std::size_t row, std::size_t i, double times) {
    double* const to = result.row(2 * row + 1).data();
    const double* const first = y.row(i).data();
    const double* const second = y.row(i + 1).data();
    const double factor = times / width(i);
#pragma omp simd
    for (std::size_t j = 0; j < y.columns(); ++j) to[j] += factor * (second[j] - first[j]);
  };
  if (n == 2) {
    for (const std::size_t row : {0, 1}) add_chord(row, 0, 1.0);
    return result;
  }

  std::vector<double> below(n);
  std::vector<double> diagonal(n);
  std::vector<double> above(n);
  for (std::size_t i = 1; i + 1 < n; ++i) {
    below[i] = width(i);
    above[i] = width(i - 1);
    diagonal[i] = 2.0 * (below[i] + above[i]);
    add_chord(i, i - 1, 3.0 * width(i));
    add_chord(i, i, 3.0 * width(i - 1));
  }
  const auto close = [&](std::size_t row, std::size_t outer, std::size_t inner, double& neighbour) {
    const double a = width(outer);
    const double b = width(inner);
    // Three knots give a parabola, whose slopes at the ends of an interval average to its chord.
    diagonal[row] = b;
    neighbour = n == 3 ? b : a + b;
    add_chord(row, outer, n == 3 ? 2.0 * b : (3.0 * a + 2.0 * b) * b / (a + b));
    if (n > 3) add_chord(row, inner, a * a / (a + b));
  };
  close(0, 0, 1, above[0]);
  close(n - 1, n - 2, n - 3, below[n - 1]);

  for (std::size_t i = 1; i < n; ++i) {
    const double factor = below[i] / diagonal[i - 1];
    diagonal[i] -= factor * above[i - 1];
    mix(i, 1.0, i - 1, -factor);
  }
  mix(n - 1, 1.0 / diagonal[n - 1], n - 1, 0.0);
  for (std::size_t i = n - 1; i-- > 0;) mix(i, 1.0 / diagonal[i], i + 1, -above[i] / diagonal[i]);
  return result;
}

Matrix transposed(const Matrix& values) {
  Matrix result(values.columns(), values.rows());
  for (std::size_t j = 0; j < values.columns(); ++j) {
    for (std::size_t i = 0; i < values.rows(); ++i) result(j, i) = values(i, j);
  }
  return result;
}

/// The weights of up to four neighbouring coefficients along one axis.
struct Stencil {
  std::size_t first = 0;
  std::size_t size = 1;
  std::array<double, 4> weights{1.0};
};

/// Hermite's basis for value, slope, next value and next slope, or a derivative of it, at the
/// fraction `u` of an interval.
[[gnu::always_inline]] inline std::array<double, 4> hermite_weights(double u, double width,
                                                                    int order) {
  const double v = 1.0 - u;
  const double rate = 1.0 / width;
  const auto weights = [](double rise, double first, double second) {
    return std::array{-rise, first, rise, second};
  };
  if (order == 0) {
    const double rise = u * u * (3.0 - 2.0 * u);
    return {1.0 - rise, width * u * v * v, rise, -width * u * u * v};
  }
  if (order == 1) return weights(6.0 * u * v * rate, v * (v - 2.0 * u), u * (u - 2.0 * v));
  if (order == 2)
    return weights(6.0 * (v - u) * rate * rate, (6.0 * u - 4.0) * rate, (6.0 * u - 2.0) * rate);
  return weights(-12.0 * rate * rate * rate, 6.0 * rate * rate, 6.0 * rate * rate);
}

/// The last knot that is not beyond x, which is not before the first. `near` is a guess.
[[gnu::always_inline]] inline std::size_t knot_before(const std::vector<double>& axis, double x,
                                                      std::size_t near) {
  // Points mostly come in order, a few knots apart.
  constexpr std::size_t few = 4;
  if (near + few < axis.size() && axis[near] <= x && x < axis[near + few]) {
    for (std::size_t k = near + 1, end = near + few; k < end; ++k) near += axis[k] <= x ? 1 : 0;
    return near;
  }
  return static_cast<std::size_t>(std::ranges::upper_bound(axis, x) - axis.begin()) - 1;
}

struct Data {
  std::string name;
  std::vector<std::vector<double>> axes;
  Interpolation interpolation;
  Matrix coefficients;  ///< The values; for a cubic, values and slopes alternate along each axis.
};

class Interpolant final : public Table {
 public:
  Interpolant(std::shared_ptr<const Data> data, std::array<int, 2> orders)
      : data_(std::move(data)), orders_(orders) {}

  [[nodiscard]] std::string name() const override {
    if (orders_[0] + orders_[1] == 0) return data_->name;
    if (arity() == 1) return data_->name + std::string(static_cast<std::size_t>(orders_[0]), '\'');
    return fmt::format("{}'[{},{}]", data_->name, orders_[0], orders_[1]);
  }

  [[nodiscard]] std::size_t arity() const override { return data_->axes.size(); }

  void evaluate(std::span<const double* const> arguments, std::span<double> values) const override {
    std::array<std::size_t, 2> knots{};
    // On a grid an argument is often the same along a whole row, and time always is.
    Stencil rows;
    Stencil columns;
    for (std::size_t k = 0; k < values.size(); ++k) {
      const auto is_new = [&](std::size_t i) {
        return i < arity() && (k == 0 || arguments[i][k] != arguments[i][k - 1]);
      };
      if (is_new(0)) rows = stencil(0, arguments[0][k], knots[0]);
      if (is_new(1)) columns = stencil(1, arguments[1][k], knots[1]);
      values[k] = is_new(0) || is_new(1) ? weighted_sum(rows, columns) : values[k - 1];
    }
  }

  [[nodiscard]] std::shared_ptr<const Table> derivative(std::size_t argument) const override {
    std::array<int, 2> orders = orders_;
    if (++orders.at(argument) > degree() || data_->axes[argument].size() == 1) return nullptr;
    return std::make_shared<Interpolant>(data_, orders);
  }

  [[nodiscard]] std::vector<double> breaks(std::size_t argument) const override {
    const std::vector<double>& axis = data_->axes[argument];
    if (axis.size() == 1) return {};
    if (degree() == 3)
      return orders_.at(argument) < 2 ? std::vector{axis.front(), axis.back()} : axis;
    std::vector<double> result;
    for (std::size_t i = 0; i < axis.size(); ++i) {
      const bool changes_before = i > 0 && changes(argument, i - 1);
      const bool changes_after = i + 1 < axis.size() && changes(argument, i);
      if (changes_before || (degree() == 1 && changes_after)) result.push_back(axis[i]);
    }
    return result;
  }

 private:
  [[nodiscard]] int degree() const {
    if (data_->interpolation == Interpolation::cubic) return 3;
    return data_->interpolation == Interpolation::linear ? 1 : 0;
  }

  /// Whether any value differs between knots i and i + 1 of an axis.
  [[nodiscard]] bool changes(std::size_t argument, std::size_t i) const {
    const Matrix& values = data_->coefficients;
    if (argument == 0) return !std::ranges::equal(values.row(i), values.row(i + 1));
    for (std::size_t row = 0; row < values.rows(); ++row) {
      if (values(row, i) != values(row, i + 1)) return true;
    }
    return false;
  }

  [[nodiscard]] double weighted_sum(const Stencil& rows, const Stencil& columns) const {
    if (rows.size == 4 && columns.size == 4) {  // A bicubic's rows each fill a register.
      const auto row = [&](std::size_t i) {
        return rows.weights[i] *
               Eigen::Vector4d::Map(&data_->coefficients.row(rows.first + i)[columns.first]);
      };
      return ((row(0) + row(1)) + (row(2) + row(3)))
          .dot(Eigen::Vector4d(columns.weights[0], columns.weights[1], columns.weights[2],
                               columns.weights[3]));
    }
    double sum = 0.0;
    for (std::size_t i = 0; i < rows.size; ++i) {
      for (std::size_t j = 0; j < columns.size; ++j)
        sum += rows.weights[i] * columns.weights[j] *
               data_->coefficients(rows.first + i, columns.first + j);
    }
    return sum;
  }

  /// @param knot  that of the last point, and then that of this one
  [[nodiscard, gnu::always_inline]] Stencil stencil(std::size_t argument, double x,
                                                    std::size_t& knot) const {
    const std::vector<double>& axis = data_->axes[argument];
    const int order = orders_[argument];
    if (std::isnan(x)) return {.weights = {x}};
    if (order > 0 && (x < axis.front() || x > axis.back())) return {.size = 0};
    x = std::clamp(x, axis.front(), axis.back());
    knot = knot_before(axis, x, knot);
    if (degree() == 0 || axis.size() == 1) return {.first = knot};

    knot = std::min(knot, axis.size() - 2);
    const double width = axis[knot + 1] - axis[knot];
    const double u = (x - axis[knot]) / width;
    if (degree() == 3) return {2 * knot, 4, hermite_weights(u, width, order)};
    if (order == 0) return {knot, 2, {1.0 - u, u}};
    return {knot, 2, {-1.0 / width, 1.0 / width}};
  }

  std::shared_ptr<const Data> data_;
  std::array<int, 2> orders_;  ///< Of the derivative by each argument.
};

}  // namespace

std::shared_ptr<const Table> interpolate(std::string name, std::vector<std::vector<double>> axes,
                                         const std::vector<double>& values,
                                         Interpolation interpolation) {
  const std::vector<double> columns = axes.size() == 2 ? axes[1] : std::vector{0.0};
  Matrix coefficients(axes[0].size(), columns.size());
  std::ranges::copy(values, coefficients.values().begin());
  if (interpolation == Interpolation::cubic) {
    coefficients = with_slopes(axes[0], transposed(with_slopes(columns, transposed(coefficients))));
  }
  auto data = std::make_shared<const Data>(
      Data{std::move(name), std::move(axes), interpolation, std::move(coefficients)});
  return std::make_shared<Interpolant>(std::move(data), std::array{0, 0});
}

}  // namespace fisherflow
