#include "family/tensor/product_table.hpp"

#include <algorithm>

#include "family/affine_frame.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// The products of each column of one table with each of another.
class ColumnPairs {
 public:
  ColumnPairs(const MatrixView& left, const MatrixView& right)
      : is_symmetric_(left.data() == right.data()),
        width_(right.cols()),
        values_(left.rows(), column(left.cols() - 1, width_ - 1) + 1) {
    for (Index j = 0; j < left.cols(); ++j) {
      for (Index k = 0; k < (is_symmetric_ ? j + 1 : width_); ++k) {
        values_.col(column(j, k)) = left.col(j).cwiseProduct(right.col(k));
      }
    }
  }

  [[nodiscard]] Index column(Index j, Index k) const {
    return is_symmetric_ ? std::max(j, k) * (std::max(j, k) + 1) / 2 + std::min(j, k)
                         : j * width_ + k;
  }

  [[nodiscard]] const MatrixXd& values() const { return values_; }

 private:
  bool is_symmetric_;
  Index width_;
  MatrixXd values_;
};

/// second grid first, in the cheaper order.
MatrixXd sum_over(const MatrixView& grid, const MatrixXd& first, const MatrixXd& second) {
  if (second.rows() < first.cols()) return product(product(second, grid), first);
  return product(second, product(grid, first));
}

}  // namespace

ProductTable::ProductTable(const Basis& basis, const std::array<Matrix, 2>& nodes)
    : size_(static_cast<Index>(basis.size())) {
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::array<Matrix, 2> factors = basis.factors(axis, nodes[axis]);
    std::array<MatrixXd, 2>& own = axis == 0 ? first_ : second_;
    for (std::size_t order = 0; order < 2; ++order)
      own[order] = as_matrix(factors[order]).transpose();
  }
  const auto n = static_cast<Index>(basis.degree);
  groups_ = {Group{{n, 0}, {n, 1}}, Group{{0, n}, {1, n}}, Group{{1, 1}, {n - 1, n - 1}}};
  for (Index total = 1, place = 0; total <= n; ++total) {
    groups_[0].entries.push_back({place++, {total - 1, 0}});
    for (Index b = 1; b < total; ++b)
      groups_[2].entries.push_back({place++, {total - b - 1, b - 1}});
    groups_[1].entries.push_back({place++, {0, total - 1}});
  }
}

Eigen::Map<const MatrixXd> ProductTable::as_grid(const VectorXd& field) const {
  return {field.data(), second_[0].rows(), first_[0].rows()};
}

void ProductTable::combine(TablePart part, const VectorXd& theta, const VectorXd& /*wanted*/,
                           VectorXd& result) const {
  MatrixXd coefficients = MatrixXd::Zero(second(part).cols(), first(part).cols());
  for (const auto& [starts, counts, entries] : groups_) {
    for (const auto& [place, factors] : entries)
      coefficients(starts[1] + factors[1], starts[0] + factors[0]) = theta[place];
  }
  const MatrixXd grid = outer(product(second(part), coefficients), first(part));
  result.head(grid.size()) = Eigen::Map<const VectorXd>(grid.data(), grid.size());
}

VectorXd ProductTable::sums(TablePart part, const VectorXd& field) const {
  const MatrixXd all = product(second(part).transpose(), product(as_grid(field), first(part)));
  VectorXd result(size_);
  for (const auto& [starts, counts, entries] : groups_) {
    for (const auto& [place, factors] : entries)
      result[place] = all(starts[1] + factors[1], starts[0] + factors[0]);
  }
  return result;
}

ProductTable::Block ProductTable::make_block(TablePart left, const Group& rows, TablePart right,
                                             const Group& columns) const {
  const auto pairs = [&](const MatrixXd& lefts, const MatrixXd& rights, std::size_t axis) {
    return ColumnPairs(lefts.middleCols(rows.starts[axis], rows.counts[axis]),
                       rights.middleCols(columns.starts[axis], columns.counts[axis]));
  };
  const ColumnPairs firsts = pairs(first(left), first(right), 0);
  const ColumnPairs seconds = pairs(second(left), second(right), 1);
  Block block{firsts.values(), seconds.values().transpose()};
  for (const Entry& column : columns.entries) {
    for (const Entry& row : rows.entries) {
      const Index from = seconds.column(row.factors[1], column.factors[1]) +
                         block.seconds.rows() * firsts.column(row.factors[0], column.factors[0]);
      block.moves.push_back({from, row.place + size_ * column.place});
      if (left == right && &columns != &rows)
        block.moves.push_back({from, column.place + size_ * row.place});
    }
  }
  return block;
}

MatrixXd ProductTable::products(TablePart left, TablePart right, const VectorXd& field) const {
  std::vector<Block>& blocks =
      blocks_[static_cast<std::size_t>(left)][static_cast<std::size_t>(right)];
  if (blocks.empty()) {
    for (const Group& rows : groups_) {
      for (const Group& columns : groups_) {
        if (left != right || &columns <= &rows)
          blocks.push_back(make_block(left, rows, right, columns));
      }
    }
  }
  MatrixXd result(size_, size_);
  for (const Block& block : blocks) {
    const MatrixXd all = sum_over(as_grid(field), block.firsts, block.seconds);
    for (const auto& [from, to] : block.moves) result(to) = all(from);
  }
  return result;
}

}  // namespace fisherflow
