#include "fisherflow/formula/interpolation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {
namespace {

/// The slopes at the knots `x` of the not-a-knot spline through `y`: a tridiagonal system whose
/// inner rows make the second derivative continuous, and whose end rows do so for the third.
std::vector<double> spline_slopes(std::span<const double> x, std::span<const double> y) {
  const std::size_t n = x.size();
  if (n == 1) return {0.0};
  const auto width = [&](std::size_t i) { return x[i + 1] - x[i]; };
  const auto chord = [&](std::size_t i) { return (y[i + 1] - y[i]) / width(i); };
  if (n == 2) return {chord(0), chord(0)};

  std::vector<double> below(n);
  std::vector<double> diagonal(n);
  std::vector<double> above(n);
  std::vector<double> slope(n);
  for (std::size_t i = 1; i + 1 < n; ++i) {
    below[i] = width(i);
    above[i] = width(i - 1);
    diagonal[i] = 2.0 * (below[i] + above[i]);
    slope[i] = 3.0 * (width(i) * chord(i - 1) + width(i - 1) * chord(i));
  }
  const auto close = [&](std::size_t row, std::size_t outer, std::size_t inner, double& neighbour) {
    const double a = width(outer);
    const double b = width(inner);
    // Three knots give a parabola, whose slopes at the ends of an interval average to its chord.
    diagonal[row] = b;
    neighbour = n == 3 ? b : a + b;
    slope[row] = n == 3 ? 2.0 * b * chord(outer)
                        : ((3.0 * a + 2.0 * b) * b * chord(outer) + a * a * chord(inner)) / (a + b);
  };
  close(0, 0, 1, above[0]);
  close(n - 1, n - 2, n - 3, below[n - 1]);

  for (std::size_t i = 1; i < n; ++i) {
    const double factor = below[i] / diagonal[i - 1];
    diagonal[i] -= factor * above[i - 1];
    slope[i] -= factor * slope[i - 1];
  }
  slope[n - 1] /= diagonal[n - 1];
  for (std::size_t i = n - 1; i-- > 0;)
    slope[i] = (slope[i] - above[i] * slope[i + 1]) / diagonal[i];
  return slope;
}

/// Transposes `values`, whose rows run along `axis`, and puts each entry's spline slope below it.
Matrix transpose_with_slopes(const Matrix& values, std::span<const double> axis) {
  Matrix result(2 * axis.size(), values.rows());
  for (std::size_t i = 0; i < values.rows(); ++i) {
    const std::vector<double> slopes = spline_slopes(axis, values.row(i));
    for (std::size_t j = 0; j < axis.size(); ++j) {
      result(2 * j, i) = values(i, j);
      result(2 * j + 1, i) = slopes[j];
    }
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
std::array<double, 4> hermite_weights(double u, double width, int order) {
  const std::array<std::array<double, 4>, 4> derivatives_of_powers{{{1.0, u, u * u, u * u * u},
                                                                    {0.0, 1.0, 2 * u, 3 * u * u},
                                                                    {0.0, 0.0, 2.0, 6 * u},
                                                                    {0.0, 0.0, 0.0, 6.0}}};
  std::array<double, 4> p = derivatives_of_powers.at(static_cast<std::size_t>(order));
  for (int k = 0; k < order; ++k) {
    for (double& power : p) power /= width;
  }
  const double rise = 3.0 * p[2] - 2.0 * p[3];
  return {p[0] - rise, width * (p[1] - 2.0 * p[2] + p[3]), rise, width * (p[3] - p[2])};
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
    // On a grid an argument is often the same along a whole row, and time always is.
    Stencil rows;
    Stencil columns;
    for (std::size_t k = 0; k < values.size(); ++k) {
      const auto is_new = [&](std::size_t i) {
        return i < arity() && (k == 0 || arguments[i][k] != arguments[i][k - 1]);
      };
      if (is_new(0)) rows = stencil(0, arguments[0][k]);
      if (is_new(1)) columns = stencil(1, arguments[1][k]);
      if (!is_new(0) && !is_new(1)) {
        values[k] = values[k - 1];
        continue;
      }
      double sum = 0.0;
      for (std::size_t i = 0; i < rows.size; ++i) {
        for (std::size_t j = 0; j < columns.size; ++j) {
          sum += rows.weights[i] * columns.weights[j] *
                 data_->coefficients(rows.first + i, columns.first + j);
        }
      }
      values[k] = sum;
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

  [[nodiscard]] Stencil stencil(std::size_t argument, double x) const {
    const std::vector<double>& axis = data_->axes[argument];
    const int order = orders_[argument];
    if (std::isnan(x)) return {.weights = {x}};
    if (order > 0 && (x < axis.front() || x > axis.back())) return {.size = 0};
    x = std::clamp(x, axis.front(), axis.back());
    auto knot = static_cast<std::size_t>(std::ranges::upper_bound(axis, x) - axis.begin()) - 1;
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
    coefficients = transpose_with_slopes(transpose_with_slopes(coefficients, columns), axes[0]);
  }
  auto data = std::make_shared<const Data>(
      Data{std::move(name), std::move(axes), interpolation, std::move(coefficients)});
  return std::make_shared<Interpolant>(std::move(data), std::array{0, 0});
}

}  // namespace fisherflow
