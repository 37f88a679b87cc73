#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "family/tensor/basis.hpp"
#include "family/tensor/compact_table.hpp"

namespace fisherflow {

/// Statistics F_a(z_1) G_b(z_2), with a + b up to the degree n, on a product of two rules.
///
/// Only the factors are stored, and every sum is taken one axis at a time. On N x N nodes a Gram
/// matrix then costs n^2 N^2 + n^4 N / 2 operations, in place of n^4 N^2 / 4.
class ProductTable final : public CompactTable {
 public:
  /// @param nodes  along each axis, as one row
  ProductTable(const Basis& basis, const std::array<Matrix, 2>& nodes);

  [[nodiscard]] Eigen::Index nodes() const override { return first_[0].rows() * second_[0].rows(); }
  [[nodiscard]] VectorXd origin() const override { return VectorXd::Zero(size_); }
  void combine(TablePart part, const VectorXd& theta, const VectorXd& wanted,
               VectorXd& result) const override;
  [[nodiscard]] VectorXd sums(TablePart part, const VectorXd& field) const override;
  [[nodiscard]] MatrixXd products(TablePart left, TablePart right,
                                  const VectorXd& field) const override;
  [[nodiscard]] bool mix(const MatrixXd& /*mixing*/) override { return false; }

 private:
  /// One statistic: its place in the basis, and its factors among those of its group.
  struct Entry {
    Eigen::Index place = 0;
    std::array<Eigen::Index, 2> factors{};
  };

  /// Statistics whose factors lie in one range of columns for each axis.
  struct Group {
    std::array<Eigen::Index, 2> starts{};
    std::array<Eigen::Index, 2> counts{};
    std::vector<Entry> entries{};
  };

  [[nodiscard]] const MatrixXd& first(TablePart part) const {
    return first_[part == TablePart::first_slope ? 1 : 0];
  }
  [[nodiscard]] const MatrixXd& second(TablePart part) const {
    return second_[part == TablePart::second_slope ? 1 : 0];
  }

  /// With a row for each node of the second axis.
  [[nodiscard]] Eigen::Map<const MatrixXd> as_grid(const VectorXd& field) const;

  /// What the entries of `products` need whose rows lie in one group and columns in another. Each
  /// is an entry of seconds grid firsts.
  struct Block {
    MatrixXd firsts;   ///< Products of two factors of the first axis, a column each.
    MatrixXd seconds;  ///< Those of the second axis, a row each.
    std::vector<std::array<Eigen::Index, 2>> moves{};  ///< From such an entry to one of the result.
  };

  [[nodiscard]] Block make_block(TablePart left, const Group& rows, TablePart right,
                                 const Group& columns) const;

  Eigen::Index size_;

  // The values, then the slopes. The columns are those of `Basis::factors`.
  std::array<MatrixXd, 2> first_;
  std::array<MatrixXd, 2> second_;

  std::array<Group, 3> groups_;  ///< Of z_1 alone, of z_2 alone, and of both.

  /// By the left and the right part. They are made when first needed.
  mutable std::array<std::array<std::vector<Block>, 3>, 3> blocks_;
};

}  // namespace fisherflow
