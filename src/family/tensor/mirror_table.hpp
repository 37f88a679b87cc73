#pragma once

#include <array>
#include <vector>

#include "family/tensor/basis.hpp"
#include "family/tensor/compact_table.hpp"

namespace fisherflow {

/// Statistics on two lines. Each is even or odd along each axis, and the nodes are their own mirror
/// image, so one quadrant is stored and every sum costs a quarter as much.
class MirrorTable final : public CompactTable {
 public:
  /// @param line  the nodes of either axis, as one increasing row
  MirrorTable(const Basis& basis, const Matrix& line);

  [[nodiscard]] Eigen::Index nodes() const override { return nodes_; }
  [[nodiscard]] VectorXd origin() const override { return origin_; }
  void combine(TablePart part, const VectorXd& theta, const VectorXd& wanted,
               VectorXd& result) const override;
  [[nodiscard]] VectorXd sums(TablePart part, const VectorXd& field) const override;
  [[nodiscard]] MatrixXd products(TablePart left, TablePart right,
                                  const VectorXd& field) const override;

  /// Entries that join statistics of different parities must be zero.
  [[nodiscard]] bool mix(const MatrixXd& mixing) override;

 private:
  /// A parity has bit i set if the function is odd along axis i. An image has it set if it is
  /// mirrored along that axis.
  static constexpr std::size_t parities = 4;

  /// The number of nodes of the quadrant beyond which the field is zero.
  [[nodiscard]] Eigen::Index extent(const VectorXd& field) const;

  /// With a row for each of those nodes: the field's sum over that node's images, with the signs of
  /// each parity.
  [[nodiscard]] Eigen::MatrixX4d fold(const VectorXd& field) const;

  /// The columns of the statistics whose values have one parity.
  [[nodiscard]] auto columns(TablePart part, std::size_t parity) const {
    return tables_[static_cast<std::size_t>(part)].middleCols(
        starts_[parity], starts_[parity + 1] - starts_[parity]);
  }

  Eigen::Index nodes_;

  // By node of the quadrant. They go outward, so that those without mass come last.
  std::vector<std::array<Eigen::Index, parities>> images_;
  std::vector<double> shares_;  ///< A node on a mirror is its own image, and counts half.

  std::vector<Eigen::Index> places_;  ///< In the basis, of the statistics in the order of parity.
  std::array<Eigen::Index, parities + 1> starts_{};
  std::array<MatrixXd, 3> tables_;  ///< By part, with a row for each node of the quadrant.
  VectorXd origin_;
};

}  // namespace fisherflow
