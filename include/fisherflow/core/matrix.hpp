#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fisherflow {

/// A dense row-major table of numbers, with no algebra: sources that need some map it with Eigen.
/// A set of points has one row for each coordinate, so that SIMD loops run along the rows.
class Matrix {
 public:
  Matrix() = default;
  Matrix(std::size_t rows, std::size_t columns, double fill = 0.0)
      : rows_(rows), columns_(columns), values_(rows * columns, fill) {}

  /// Changes the shape and reuses the storage. The contents are unspecified afterwards.
  void reshape(std::size_t rows, std::size_t columns) {
    rows_ = rows;
    columns_ = columns;
    values_.resize(rows * columns);
  }

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }
  [[nodiscard]] std::span<double> values() { return values_; }
  [[nodiscard]] std::span<const double> values() const { return values_; }
  [[nodiscard]] std::span<double> row(std::size_t i) {
    return values().subspan(i * columns_, columns_);
  }
  [[nodiscard]] std::span<const double> row(std::size_t i) const {
    return values().subspan(i * columns_, columns_);
  }
  double& operator()(std::size_t i, std::size_t j) { return values_[i * columns_ + j]; }
  double operator()(std::size_t i, std::size_t j) const { return values_[i * columns_ + j]; }

 private:
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::vector<double> values_;
};

}  // namespace fisherflow
