#include "grid/operator/upwind.hpp"

#include <algorithm>
#include <cmath>

#include "grid/operator/assembly.hpp"
#include "grid/operator/coefficients.hpp"

namespace fisherflow {
namespace {

/// The share of the dropped fill that goes onto the diagonal. With all of it a pivot could vanish.
constexpr double kept_fill = 0.97;

double value_at(const Coefficient& coefficient, const Index& node) {
  return coefficient.is_zero() ? 0.0 : *coefficient.at(node);
}

/// Of the jumps from `node` along a state: down, and up.
std::array<double, 2> jump_rates(const NodeCoefficients& coefficients, const Index& node,
                                 std::size_t state) {
  double diffusion = value_at(coefficients.along(state).diffusion, node);
  for (const CrossTerm& term : coefficients.cross_terms()) {
    if (term.diagonal != 0 && (term.first == state || term.second == state))
      diffusion += value_at(term.coefficient, node);
  }
  const double half = 0.5 * value_at(coefficients.along(state).velocity, node);
  const double mean = std::max(diffusion, std::abs(half));
  return {mean - half, mean + half};
}

}  // namespace

// With the pivots d, the factors are (D + below) D^-1 (D + above). Their product has, in column k,
// the terms down_t[k] up_s[k - t] / d[k - t]: on the diagonal for s = t, and else as fill.
UpwindFactors::UpwindFactors(const Generator& generator, double decay)
    : box_(generator.layout().owned()),
      strides_(packed(box_).strides),
      inverse_pivots_(box_.size()) {
  const Layout& layout = generator.layout();
  for (Rates* rates : {&from_below_, &from_above_}) rates->fill(inverse_pivots_);
  Rates up = from_below_;
  std::vector<bool> drains(box_.size());
  for (const Index& node : draining_nodes(generator)) drains[box_.place(node)] = true;
  box_.for_each([&](const Index& node) {
    const std::size_t k = box_.place(node);
    double pivot = decay + std::max(0.0, value_at(generator.coefficients().killing(), node));
    for (std::size_t state = 0; state < layout.dimension(); ++state) {
      const int slot = layout.slot(state);
      const Axis& axis = layout.axis(state);
      const std::array rates = jump_rates(generator.coefficients(), node, state);
      for (const int side : {0, 1}) {
        if (axis.node_at(node[slot] + 2 * side - 1) >= 0 || axis.end(side) == End::far)
          pivot += rates[side];
      }
      if (node[slot] + 1 < box_.upper[slot]) up[slot][k] = static_cast<float>(rates[1]);
      if (node[slot] == box_.lower[slot]) continue;
      const std::size_t below = k - strides_[slot];
      from_above_[slot][below] = static_cast<float>(rates[0] * inverse_pivots_[below]);
      const double fill = 1.0 * up[(slot + 1) % 3][below] + up[(slot + 2) % 3][below];
      pivot -= from_above_[slot][below] * (up[slot][below] + kept_fill * fill);
    }
    if (drains[k]) return;
    inverse_pivots_[k] = static_cast<float>(1.0 / std::max(pivot, 1e-9 * generator.radius()));
    for (int slot = 0; slot < 3; ++slot) {
      if (node[slot] > box_.lower[slot])
        from_below_[slot][k] = up[slot][k - strides_[slot]] * inverse_pivots_[k];
    }
  });
}

template <int way>
void UpwindFactors::sweep(const Rates& inflows, std::span<double> values) const {
  const std::ptrdiff_t size = std::ssize(values);
  const int length = box_.extent(2);
  for (std::ptrdiff_t done = 0; done < size; done += length) {
    const std::ptrdiff_t first = way > 0 ? done : size - length - done;
    double* const row = &values[first];
    for (const int slot : {0, 1}) {
      if (done < strides_[slot]) continue;
      const float* const rates = &inflows[slot][first];
      const double* const source = row - way * strides_[slot];
#pragma omp simd
      for (int k = 0; k < length; ++k) row[k] += rates[k] * source[k];
    }
    const float* const rates = &inflows[2][first];
    double last = 0.0;
    for (int n = 0; n < length; ++n) {
      const int k = way > 0 ? n : length - 1 - n;
      last = row[k] += rates[k] * last;
    }
  }
}

void UpwindFactors::solve(std::span<const double> right, std::span<double> result) const {
#pragma omp simd
  for (std::size_t k = 0; k < result.size(); ++k) result[k] = -inverse_pivots_[k] * right[k];
  sweep<1>(from_below_, result);
  sweep<-1>(from_above_, result);
}

}  // namespace fisherflow
