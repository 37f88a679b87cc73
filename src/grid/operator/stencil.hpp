#pragma once

#include <cstddef>
#include <span>

#include "fisherflow/grid/generator.hpp"
#include "grid/operator/coefficients.hpp"

// The SIMD loops of the operator. Each works on the rows of a box, and may read, though not use, a
// few values past a row's end.
namespace fisherflow {

/// Stencils across the rows are fastest on boxes with a multiple of this many rows and planes.
inline constexpr int rows_at_once = 4;

/// A step between nodes.
using Direction = Index;

/// The arrays that a loop reads and adds to.
struct Operands {
  const Addressing& address;
  const double* in;
  double* out;

  /// The step to the box that comes next, which the loops fetch meanwhile; and another array that
  /// it will need, or `out` again.
  Direction next{};
  const double* later = out;
};

/// The terms along one axis: the second difference of (diffusion in), less the first difference of
/// (velocity in), and if `damped`, -F^T damping F in with F the fifth difference.
struct AxisStencil {
  int slot = 2;
  const AxisTerms& terms;
  bool damped = false;
};

/// out = shift in + keep out + scale (the terms along the rows), and sum += weight in.
/// @return the L1 norm of `in`
double update_along_rows(const Box& box, const Operands& fields, const Update& update,
                         const AxisStencil& axis);

/// out += scale (the terms along another axis).
void add_across_rows(const Box& box, const Operands& fields, double scale, const AxisStencil& axis);

/// The first of these without any terms.
double blend(const Box& box, const Operands& fields, const Update& update);

/// out += scale (second difference of (coefficient in)).
void add_diagonal_term(const Box& box, const Operands& fields, double scale,
                       const Direction& direction, const Coefficient& coefficient);

/// out += scale coefficient (sum over k of taps[k] in[first + k]) along `slot`, for 1, 6 or 9 taps.
/// A null coefficient counts as 1. With `overwrite`, what `out` held is dropped.
struct Taps {
  int slot = 0;
  int first = 0;
  std::span<const double> weights;
  const Coefficient* coefficient = nullptr;
  bool overwrite = false;
};
void add_taps(const Box& box, const Operands& fields, double scale, const Taps& taps);

/// out += scale matrix (coefficient in), on the `wall_width` nodes that lie `inward` from each node
/// of a wall. A null coefficient counts as 1.
struct WallTerm {
  Direction inward;
  const Matrix& matrix;
  const Coefficient* coefficient = nullptr;
};
void add_wall_term(const Box& wall, const Operands& fields, double scale, const WallTerm& term);

/// While one exists, numbers below 1e-308 count as zero. A density's far tails pass through that
/// range, where arithmetic is many times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  [[maybe_unused]] unsigned previous_ = 0;
};

}  // namespace fisherflow
