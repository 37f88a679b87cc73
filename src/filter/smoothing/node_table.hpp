#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// The coordinates z of x = centre + root z, with `root` lower triangular.
struct Whitening {
  std::vector<double> centre;
  Matrix root;

  /// Turns points into z. Around a periodic state it takes the shorter way.
  void apply(std::span<const Range> domain, Matrix& points) const;

  /// The variance of each z under a covariance of x.
  [[nodiscard]] std::vector<double> variances(const Matrix& covariance) const;
};

/// A smooth function's values on a box of equal cells in whitened coordinates.
class NodeTable {
 public:
  NodeTable() = default;

  /// Lays nodes, with values of zero, for a cloud that is blurred by a Gaussian.
  ///
  /// @param blur         the covariance of that Gaussian
  /// @param information  Fisher's, of the cloud's density along each z
  /// @param cell_share   of the usual size
  /// @throws NumericalError if the cloud has no width.
  NodeTable(std::span<const Range> domain, Matrix points, std::span<const double> weights,
            const Matrix& blur, std::span<const double> information, double cell_share);

  [[nodiscard]] const Whitening& frame() const { return frame_; }

  /// Periodic states are not wrapped.
  [[nodiscard]] const Matrix& nodes() const { return nodes_; }

  /// The weights of the nodes in an integral of a density, which may have a power law at a bound.
  [[nodiscard]] std::vector<double> volumes() const;

  /// Of the density that has these weights on the nodes, along each z.
  [[nodiscard]] std::vector<double> information(std::span<const double> weights) const;

  /// Adds the function at `points` to `sums`. Beyond the nodes it goes on in straight lines.
  /// @param guarded  the points at which it may not rise beyond an open end, nor above every node
  void add_interpolated(Matrix points, std::span<double> sums,
                        std::span<const std::size_t> guarded = {}) const;

  std::vector<double> values;

 private:
  /// Equal cells from `lower` to `upper` in z, within the domain.
  [[nodiscard]] Rule lay_axis(std::size_t state, double lower, double upper, double cell,
                              double most_nodes) const;

  void interpolate(const Matrix& z, std::span<double> sums) const;

  std::span<const Range> domain_;
  Whitening frame_;
  std::vector<Rule> axes_;
  std::vector<std::array<double, 2>> slacks_;  ///< In cells, at the ends of each axis.
  Matrix nodes_;
};

}  // namespace fisherflow
