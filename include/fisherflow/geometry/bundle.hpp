#pragma once

#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"

// The statistical bundle of a finite space. A point q is a positive vector of sum 1. Its fibre
// holds the vectors v with E_q v = 0, under the inner product E_q[v w].
namespace fisherflow::bundle {

using Vector = std::vector<double>;
using View = std::span<const double>;

[[nodiscard]] double mean(View q, View v);
[[nodiscard]] double inner(View q, View v, View w);

/// v - E_q v. Of a functional's partial derivatives, this is its natural gradient.
[[nodiscard]] Vector centred(View q, View v);

[[nodiscard]] double entropy(View q);

/// D(p || q) = E_p log(p / q).
[[nodiscard]] double divergence(View p, View q);

/// K(u) = log E_p exp(u). Its derivatives are the cumulants under `from_exponential_chart(p, u)`.
[[nodiscard]] double cumulant(View p, View u);

/// The chart at p gives q the coordinate log(q / p), centred; q = p exp(u - K(u)).
[[nodiscard]] Vector exponential_chart(View p, View q);
[[nodiscard]] Vector from_exponential_chart(View p, View u);

/// The chart at p gives q the coordinate q / p - 1.
[[nodiscard]] Vector mixture_chart(View p, View q);
[[nodiscard]] Vector from_mixture_chart(View p, View u);

/// From any fibre to that of `to`. Moving one vector by each transport keeps their inner product.
[[nodiscard]] Vector exponential_transport(View to, View v);
[[nodiscard]] Vector mixture_transport(View from, View to, View w);

/// A curve at one time.
struct CurvePoint {
  Vector q;
  Vector velocity;  ///< dq/dt
  Vector bend{};    ///< d^2q/dt^2
};

/// d log q / dt.
[[nodiscard]] Vector score(const CurvePoint& curve);

/// The acceleration under the alpha-connection: mixture at -1, Levi-Civita at 0, exponential at 1.
[[nodiscard]] Vector acceleration(const CurvePoint& curve, double alpha);

/// The derivative under that connection of a section v along the curve, given dv/dt.
[[nodiscard]] Vector covariant_derivative(const CurvePoint& curve, View v, View rate, double alpha);

/// The law nearest to p, in D(. || p), under which each row of `statistics` has the given mean.
/// @throws NumericalError if no positive law has those means.
[[nodiscard]] Vector information_projection(View p, const Matrix& statistics, View means);

/// The means of the first few statistics of a basis, and the natural parameters of the others.
/// The basis has a row for each of N - 1 statistics that span all functions with the constant.
[[nodiscard]] Vector mixed_coordinates(View q, const Matrix& basis, std::size_t means);
[[nodiscard]] Vector from_mixed_coordinates(View coordinates, const Matrix& basis,
                                            std::size_t means);

}  // namespace fisherflow::bundle
