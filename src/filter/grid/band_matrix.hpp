#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "filter/moment/rows.hpp"
#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// A matrix whose entries lie near a line, packed for products with vectors. Each block of rows
/// keeps only the columns in which it has an entry, and a product skips those where the vector is
/// too small to matter.
class BandMatrix {
 public:
  enum class Form { plain, transposed };

  BandMatrix() = default;

  /// @param dense  with at least a set of lanes of columns
  /// @param least  entries, and terms of a product, of at most this size may be left out
  explicit BandMatrix(const Matrix& dense, double least = 0.0, Form form = Form::plain);

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t bytes() const { return values_.stride() * sizeof(double); }

  /// `out` has a number for each row, and must not overlap `in`.
  void apply(std::span<const double> in, std::span<double> out) const;

 private:
  struct Columns {
    std::size_t first = 0;
    std::size_t end = 0;
  };

  std::size_t rows_ = 0;
  double least_ = 0.0;
  std::vector<Columns> blocks_;
  moment::Rows values_;  ///< One block after another.
};

}  // namespace fisherflow
