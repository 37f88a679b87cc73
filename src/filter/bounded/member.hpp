#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "filter/grid/mesh.hpp"
#include "filter/moment/rows.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

/// The tamed family of one bounded state, on the nodes of a mesh.
///
/// A member is M exp(u). The background M has the power of the distance that each bound gives every
/// density. The statistics in u depend on the bounds that the density touches, as in `project`.
class BoundedFamily {
 public:
  BoundedFamily(const Model& model, std::size_t degree);

  /// Replaces the weights by those of the member whose statistics have the same means. It has none
  /// beyond the outermost weights above `negligible`.
  /// @return whether the fit converged; if not, the member is the best that was reached
  bool project(const Mesh& mesh, std::span<double> weights, double negligible);

  /// For the weights of a member: the Fisher norm of the part of its true rate of change that the
  /// family cannot follow, in units of 1/time. It leaves out what happens on a wall.
  [[nodiscard]] double residual(const Mesh& mesh, std::span<const double> weights, double t);

 private:
  enum Row { state, base, target, measure, tie, exponent, mass, trial, shift, work, row_count };

  enum class Span { line, half_line, root_half_line, interval, circle };

  /// Sets the span, and the frame in which z = (x - centre) / deviation.
  void choose_frame(bool touches_lower, bool touches_upper);

  /// The variable of the polynomials, and the function that they multiply.
  [[nodiscard]] std::array<moment::Lanes, 2> variable_and_damping(const moment::Lanes& z) const;

  /// Fills the rows up to `tie` from the nodes that count, with room for `copies` of them.
  void gather(const Mesh& mesh, std::span<const double> weights, double negligible,
              std::size_t copies);

  /// Makes `basis_` span the statistics and the constant, orthonormal under `measure`. It leaves
  /// their variable in `trial`.
  void make_basis(std::size_t count);

  /// Writes the part of `values` that the first `terms` of the basis explain.
  void explain(const double* values, std::size_t terms, std::size_t count, double* out);

  /// Fills `mass` from a row of exponents, and returns what a fit minimises.
  double objective(Row exponents);
  bool descend();

  Range range_;
  std::array<double, 2> powers_{};  ///< Of the background, at each bound.
  std::size_t size_;                ///< Of the basis.
  std::size_t padded_;
  Program coefficients_;

  std::vector<std::size_t> nodes_;  ///< Those that count.
  std::size_t count_ = 0;           ///< Their number, padded with weightless ones.
  Span span_ = Span::line;
  double centre_ = 0.0;
  double deviation_ = 1.0;  ///< Negative on a half-line that has an upper bound.
  moment::Rows rows_;
  moment::Rows basis_;
  moment::Rows hessian_;
  moment::Rows vectors_;
  Matrix points_;
  Matrix values_;
};

}  // namespace fisherflow
