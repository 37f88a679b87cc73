#include "filter/smoothing/node_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "filter/marginal.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/sampling/step_plan.hpp"

namespace fisherflow {
namespace {

constexpr int most_taps = 6;

/// What can be afforded with a given number of states.
struct Effort {
  double depth;       ///< Nodes with less than exp(-depth) of the largest weight are left out.
  double cell;        ///< In widths of the density's finest detail.
  double most_nodes;  ///< On an axis.
  int taps;           ///< Of the interpolation.
};
constexpr std::array<Effort, max_filter_dimension> efforts{
    {{25.0, 0.25, 4000.0, 6}, {18.0, 0.55, 128.0, 4}, {13.0, 0.9, 32.0, 4}, {11.0, 1.15, 16.0, 4}}};

struct Stencil {
  std::size_t stride = 1;
  int first = 0;
  int count = 0;
  std::array<double, most_taps> weights{};
};

/// Lagrange's weights. Beyond the nodes they are those of the line through the outermost two.
void place_stencil(const Rule& axis, int taps, double z, Stencil& stencil) {
  constexpr std::array<double, most_taps> over_factorial{1,       1,        1 / 2.0,
                                                         1 / 6.0, 1 / 24.0, 1 / 120.0};
  const auto n = static_cast<int>(axis.weights.size());
  const double position = (z - axis.nodes(0, 0)) / axis.weights[0];
  const bool is_inside = position >= 0.0 && position <= n - 1;
  const int count = stencil.count = is_inside ? taps : 2;
  stencil.first = is_inside ? std::clamp(static_cast<int>(position) - (taps - 1) / 2, 0, n - taps)
                            : (position > 0.0 ? n - 2 : 0);
  const double u = position - stencil.first;
  double product = 1.0;
  for (int k = 0; k < count; product *= u - k++) stencil.weights[k] = product * over_factorial[k];
  product = 1.0;
  for (int k = count - 1; k >= 0; product *= k-- - u) {
    stencil.weights[k] *= product * over_factorial[count - 1 - k];
  }
}

template <std::size_t Axes>
double sum_over(const Stencil* stencil, const double* values) {
  if constexpr (Axes == 0) {
    return *values;
  } else {
    values += stencil->first * stencil->stride;
    double sum = 0.0;
    for (int k = 0; k < stencil->count; ++k, values += stencil->stride) {
      sum += stencil->weights[k] * sum_over<Axes - 1>(stencil + 1, values);
    }
    return sum;
  }
}

/// A bounded state keeps an axis of its own, so that its nodes can end on the bounds.
Whitening frame_of(std::span<const Range> domain, Moments moments, const Matrix& blur) {
  const auto is_bounded = [&](std::size_t i) {
    return std::isfinite(domain[i].lower.at) || std::isfinite(domain[i].upper.at);
  };
  for (std::size_t i = 0; i < domain.size(); ++i) {
    for (std::size_t j = 0; j < domain.size(); ++j) {
      double& entry = moments.covariance(i, j);
      entry = i != j && (is_bounded(i) || is_bounded(j)) ? 0.0 : entry + blur(i, j);
    }
  }
  return {moments.mean, covariance_root(moments.covariance)};
}

}  // namespace

void Whitening::apply(std::span<const Range> domain, Matrix& points) const {
  for (std::size_t i = 0; i < points.rows(); ++i) {
    for (std::size_t k = 0; k < points.columns(); ++k) {
      double& z = points(i, k);
      z = shortest_difference(domain[i], z - centre[i]);
      for (std::size_t j = 0; j < i; ++j) z -= root(i, j) * points(j, k);
      z /= root(i, i);
    }
  }
}

std::vector<double> Whitening::variances(const Matrix& covariance) const {
  std::vector<double> sums(centre.size());
  Matrix columns = covariance_root(covariance);
  Whitening{sums, root}.apply(std::vector<Range>(sums.size()), columns);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (const double entry : columns.row(i)) sums[i] += entry * entry;
  }
  return sums;
}

NodeTable::NodeTable(std::span<const Range> domain, Matrix points, std::span<const double> weights,
                     const Matrix& blur, std::span<const double> information)
    : domain_(domain) {
  const std::size_t d = domain.size();
  const Effort& effort = efforts.at(d - 1);
  const std::size_t heaviest = std::ranges::max_element(weights) - weights.begin();
  for (std::size_t i = 0; i < d; ++i) {
    const double origin = points(i, heaviest);
    for (double& x : points.row(i)) x = origin + shortest_difference(domain[i], x - origin);
  }
  frame_ = frame_of(domain, cloud_moments(points, weights), blur);
  frame_.apply(domain, points);
  const std::vector<double> variances = frame_.variances(blur);
  const double least = weights[heaviest] * std::exp(-effort.depth);
  for (std::size_t i = 0; i < d; ++i) {
    double lower = 0.0;
    double upper = 0.0;
    for (std::size_t k = 0; k < weights.size(); ++k) {
      if (weights[k] < least) continue;
      lower = std::min(lower, points(i, k));
      upper = std::max(upper, points(i, k));
    }
    const double cell = effort.cell / std::sqrt(std::max(information[i], 1.0));
    const auto widened = [&](double end) {
      return std::sqrt(end * end + 2.0 * effort.depth * variances[i]) + 1.5 * cell;
    };
    axes_.push_back(lay_axis(i, -widened(lower), widened(upper), cell));
  }
  const Matrix z = tensor_product(axes_).nodes;
  nodes_ = Matrix(d, z.columns());
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t k = 0; k < z.columns(); ++k) {
      nodes_(i, k) = frame_.centre[i];
      for (std::size_t j = 0; j <= i; ++j) nodes_(i, k) += frame_.root(i, j) * z(j, k);
    }
  }
  values.assign(z.columns(), 0.0);
}

Rule NodeTable::lay_axis(std::size_t state, double lower, double upper, double cell) const {
  const Range& range = domain_[state];
  const double scale = frame_.root(state, state);
  const double bottom = (range.lower.at - frame_.centre[state]) / scale;
  const double top = (range.upper.at - frame_.centre[state]) / scale;
  lower = std::max(lower, range.is_periodic() ? 0.5 * (bottom - top) : bottom);
  upper = std::min(upper, range.is_periodic() ? 0.5 * (top - bottom) : top);
  if (!(scale > 0.0 && upper > lower)) throw NumericalError("the density has no width");
  const double count =
      std::clamp(std::ceil((upper - lower) / cell), 8.0, efforts.at(domain_.size() - 1).most_nodes);
  cell = (upper - lower) / count;
  // A periodic state jumps at its seam, which should therefore lie between two cells.
  if (range.is_periodic())
    lower += std::remainder(std::remainder(bottom, top - bottom) - lower, cell);
  return equal_steps(lower + 0.5 * cell, lower + (count - 0.5) * cell,
                     static_cast<std::size_t>(count));
}

double NodeTable::cell_volume() const {
  double volume = 1.0;
  for (std::size_t i = 0; i < axes_.size(); ++i) volume *= frame_.root(i, i) * axes_[i].weights[0];
  return volume;
}

/// It is 4 times the integral of (d sqrt(p) / dz)^2.
std::vector<double> NodeTable::information(std::span<const double> weights) const {
  std::vector<double> roots;
  for (const double weight : weights) roots.push_back(std::sqrt(weight));
  std::vector<double> sums(axes_.size());
  for (std::size_t i = axes_.size(), stride = 1; i-- > 0; stride *= axes_[i].weights.size()) {
    const std::vector<double>& cells = axes_[i].weights;
    for (std::size_t k = 0; k < roots.size(); ++k) {
      if (k / stride % cells.size() > 0) sums[i] += std::pow(roots[k] - roots[k - stride], 2);
    }
    sums[i] *= 4.0 / (cells[0] * cells[0]);
  }
  return sums;
}

void NodeTable::add_interpolated(Matrix points, std::span<double> sums) const {
  const std::size_t d = axes_.size();
  const auto sum = std::array{sum_over<1>, sum_over<2>, sum_over<3>, sum_over<4>}.at(d - 1);
  const int taps = efforts.at(d - 1).taps;
  frame_.apply(domain_, points);
  std::vector<Stencil> stencils(d);
  for (std::size_t i = d - 1; i > 0; --i) {
    stencils[i - 1].stride = stencils[i].stride * axes_[i].weights.size();
  }
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (std::size_t i = 0; i < d; ++i) place_stencil(axes_[i], taps, points(i, k), stencils[i]);
    sums[k] += sum(stencils.data(), values.data());
  }
}

}  // namespace fisherflow
