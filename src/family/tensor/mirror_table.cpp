#include "family/tensor/mirror_table.hpp"

#include <algorithm>
#include <cmath>

#include "family/affine_frame.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// The bit of a statistic's parity that its slope turns over.
std::size_t turned(TablePart part) { return static_cast<std::size_t>(part); }

/// From the values at the four images to their signed sums by parity, or from the parts of each
/// parity to the values.
std::array<double, 4> hadamard(double a, double b, double c, double d) {
  return {(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)};
}

/// Rounds a number of rows up to whole cache lines, so that columns start on one, and sums along
/// them fill all the lanes of a register.
Index whole_lines(Index rows) {
  constexpr Index line = 8;
  return (rows + line - 1) / line * line;
}

}  // namespace

MirrorTable::MirrorTable(const Basis& basis, const Matrix& line)
    : nodes_(std::ssize(line.values()) * std::ssize(line.values())),
      origin_(VectorXd::Zero(static_cast<Index>(basis.size()))) {
  const Index side = std::ssize(line.values());
  for (Index i = side / 2; i < side; ++i) {
    for (Index j = side / 2; j < side; ++j) {
      const Index across = (side - 1 - i) * side;
      images_.push_back({i * side + j, across + j, i * side + side - 1 - j, across + side - 1 - j});
    }
  }
  const auto coordinate = [&](const auto& images, std::size_t axis) {
    return line(0, axis == 0 ? images[0] / side : images[0] % side);
  };
  std::ranges::stable_sort(images_, {}, [&](const auto& images) {
    return std::pow(coordinate(images, 0), 2) + std::pow(coordinate(images, 1), 2);
  });
  Matrix z(2, whole_lines(std::ssize(images_)));
  for (std::size_t n = 0; n < images_.size(); ++n) {
    for (std::size_t axis = 0; axis < 2; ++axis) z(axis, n) = coordinate(images_[n], axis);
    shares_.push_back(1.0 / static_cast<double>(std::ranges::count(images_[n], images_[n][0])));
  }
  for (std::size_t parity = 0; parity < parities; ++parity) {
    Index place = 0;
    for (std::size_t total = 1; total <= basis.degree; ++total) {
      for (std::size_t b = 0; b <= total; ++b, ++place) {
        if ((total - b) % 2 + 2 * (b % 2) == parity) places_.push_back(place);
      }
    }
    starts_[parity + 1] = std::ssize(places_);
  }
  const std::vector<Matrix> parts = basis.values_and_slopes(z);
  for (std::size_t k = 0; k < tables_.size(); ++k)
    tables_[k] = as_matrix(parts[k])(places_, Eigen::indexing::all).transpose();
}

// Mixing leaves large constants in the even statistics, which would cost their products digits.
bool MirrorTable::mix(const MatrixXd& mixing) {
  for (std::size_t parity = 0; parity < parities; ++parity) {
    const std::vector<Index> own(places_.begin() + starts_[parity],
                                 places_.begin() + starts_[parity + 1]);
    const MatrixXd block = mixing(own, own);
    for (MatrixXd& table : tables_) {
      auto columns = table.middleCols(starts_[parity], block.cols());
      columns = outer(columns, block);
    }
  }
  for (Index k = 0; k < starts_[1]; ++k) {
    origin_[places_[k]] = tables_[0](0, k);
    tables_[0].col(k).array() -= origin_[places_[k]];
  }
  return true;
}

Index MirrorTable::extent(const VectorXd& field) const {
  const auto is_empty = [&](const auto& at) {
    return std::abs(field[at[0]]) + std::abs(field[at[1]]) + std::abs(field[at[2]]) +
               std::abs(field[at[3]]) ==
           0.0;
  };
  Index count = std::ssize(images_);
  while (count > 1 && is_empty(images_[count - 1])) --count;
  return std::min(whole_lines(count), std::ssize(images_));
}

Eigen::MatrixX4d MirrorTable::fold(const VectorXd& field) const {
  const Index count = extent(field);
  Eigen::MatrixX4d folded(count, 4);
  for (Index n = 0; n < count; ++n) {
    const auto& [a, b, c, d] = images_[n];
    const std::array<double, 4> signed_sums = hadamard(field[a], field[b], field[c], field[d]);
    for (std::size_t parity = 0; parity < parities; ++parity)
      folded(n, parity) = shares_[n] * signed_sums[parity];
  }
  return folded;
}

void MirrorTable::combine(TablePart part, const VectorXd& theta, const VectorXd& wanted,
                          VectorXd& result) const {
  const VectorXd ordered = theta(places_);
  Eigen::MatrixX4d parts(extent(wanted), 4);
  if (parts.rows() < std::ssize(images_)) result.head(nodes_).setZero();
  for (std::size_t parity = 0; parity < parities; ++parity) {
    const auto own = columns(part, parity).topRows(parts.rows());
    parts.col(parity ^ turned(part)).noalias() = own * ordered.segment(starts_[parity], own.cols());
  }
  for (Index n = 0; n < parts.rows(); ++n) {
    const std::array<double, 4> values =
        hadamard(parts(n, 0), parts(n, 1), parts(n, 2), parts(n, 3));
    for (std::size_t image = 0; image < parities; ++image)
      result[images_[n][image]] = values[image];
  }
}

VectorXd MirrorTable::sums(TablePart part, const VectorXd& field) const {
  const Eigen::MatrixX4d folded = fold(field);
  VectorXd ordered(origin_.size());
  for (std::size_t parity = 0; parity < parities; ++parity) {
    const auto own = columns(part, parity).topRows(folded.rows());
    ordered.segment(starts_[parity], own.cols()).noalias() =
        own.transpose() * folded.col(parity ^ turned(part));
  }
  VectorXd result(ordered.size());
  result(places_) = ordered;
  return result;
}

MatrixXd MirrorTable::products(TablePart left, TablePart right, const VectorXd& field) const {
  const Eigen::MatrixX4d folded = fold(field);
  const Index size = origin_.size();
  MatrixXd ordered(size, size);
  for (std::size_t column = 0; column < parities; ++column) {
    for (std::size_t row = left == right ? column : 0; row < parities; ++row) {
      const auto weights = folded.col(row ^ turned(left) ^ column ^ turned(right));
      const MatrixXd block = weighted_product(columns(left, row).topRows(folded.rows()),
                                              {weights.data(), weights.data() + weights.size()},
                                              columns(right, column).topRows(folded.rows()));
      ordered.block(starts_[row], starts_[column], block.rows(), block.cols()) = block;
    }
  }
  if (left == right) ordered.triangularView<Eigen::StrictlyUpper>() = ordered.transpose();
  MatrixXd result(size, size);
  result(places_, places_) = ordered;
  return result;
}

}  // namespace fisherflow
