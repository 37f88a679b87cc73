#pragma once

#include <cstddef>

#include "numerics/dense.hpp"

namespace fisherflow {

/// What a table holds of each statistic: its value, or its slope along one coordinate.
enum class TablePart { value, first_slope, second_slope };

[[nodiscard]] inline TablePart slope_along(std::size_t axis) {
  return axis == 0 ? TablePart::first_slope : TablePart::second_slope;
}

/// The statistics on a product of two rules, stored so that sums over them are cheaper than over a
/// column for each node. A field has an entry for each node, in the order of `tensor_product`; any
/// further entries are left alone. Values are measured from `origin`.
class CompactTable {
 public:
  virtual ~CompactTable() = default;

  [[nodiscard]] virtual Eigen::Index nodes() const = 0;
  [[nodiscard]] virtual VectorXd origin() const = 0;

  /// theta . c at each node. Where the field `wanted` is zero, it may be left as zero.
  virtual void combine(TablePart part, const VectorXd& theta, const VectorXd& wanted,
                       VectorXd& result) const = 0;

  /// The sum of `field` times each statistic.
  [[nodiscard]] virtual VectorXd sums(TablePart part, const VectorXd& field) const = 0;

  /// The sum of `field` times the `left` part of one statistic and the `right` part of another.
  [[nodiscard]] virtual MatrixXd products(TablePart left, TablePart right,
                                          const VectorXd& field) const = 0;

  /// Replaces the statistics c by `mixing` c. Returns false if this table cannot hold those.
  [[nodiscard]] virtual bool mix(const MatrixXd& mixing) = 0;
};

}  // namespace fisherflow
