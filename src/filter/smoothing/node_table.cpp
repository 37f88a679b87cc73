#include "filter/smoothing/node_table.hpp"

#include <algorithm>
#include <array>

#include <cmath>
#include <xsimd/xsimd.hpp>

#include "filter/cloud.hpp"
#include "filter/even_cells.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/sampling/step_plan.hpp"

namespace fisherflow {
namespace {

using Batch = xsimd::batch<double>;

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

/// Towards a square-root edge the polynomial serves for so many cells past the last node. A kink at
/// that node would act as a drift, and much of the mass may lie there. At a wall, where the noise
/// is strong, it would be unstable.
constexpr double bound_slack = 1.0;

/// Points are interpolated in blocks of this many, so that their weights are found with SIMD.
constexpr std::size_t block = 64;

/// For each point of a block: where its nodes start along one axis, and their weights.
struct Stencils {
  std::size_t stride = 1;
  std::array<double, block> first;
  std::array<std::array<double, block>, most_taps> weights;
};

/// Lagrange's weights. Further than `slack` cells beyond the nodes, they go on with the slope of
/// the outermost two.
template <int Taps>
void place_stencils(const Rule& axis, std::array<double, 2> slack, std::span<const double> z,
                    Stencils& stencils) {
  constexpr std::array<double, most_taps> over_factorial{1,       1,        1 / 2.0,
                                                         1 / 6.0, 1 / 24.0, 1 / 120.0};
  constexpr int lead = (Taps - 1) / 2;  // Of the nodes before a point's cell.
  const auto last = static_cast<double>(axis.weights.size() - 1);
  const double origin = axis.nodes(0, 0);
  const double scale = 1.0 / axis.weights[0];
  // The padding, and a position that is NaN, get the first nodes.
  std::array<double, block> padded{};
  std::ranges::copy(z, padded.begin());
  const Batch zero(0.0);
  for (std::size_t n = 0; n < z.size(); n += Batch::size) {
    const Batch position = (Batch::load_unaligned(&padded[n]) - origin) * scale;
    const Batch lowest(-slack[0]);
    const Batch inside =
        xsimd::min(xsimd::select(position > lowest, position, lowest), Batch(last + slack[1]));
    const Batch first =
        xsimd::clip(xsimd::floor(inside) - Batch(lead), zero, Batch(last + 1 - Taps));
    first.store_unaligned(&stencils.first[n]);
    const Batch u = inside - first;
    const Batch below = xsimd::select(position < lowest, position - lowest, zero);
    const Batch beyond = position - inside - below;
#pragma GCC unroll 6
    for (int k = 0; k < Taps; ++k) {
      Batch weight(over_factorial[k] * over_factorial[Taps - 1 - k]);
#pragma GCC unroll 6
      for (int j = 0; j < Taps; ++j) {
        if (j != k) weight *= j < k ? u - Batch(j) : Batch(j) - u;
      }
      if (k <= 1) weight += k == 0 ? -below : below;
      if (k >= Taps - 2) weight += k == Taps - 2 ? -beyond : beyond;
      weight.store_unaligned(&stencils.weights[k][n]);
    }
  }
}

template <std::size_t Axes, int Taps>
double sum_over(const Stencils* stencils, std::size_t n, const double* values) {
  if constexpr (Axes == 0) {
    return *values;
  } else {
    values += static_cast<std::ptrdiff_t>(stencils->first[n]) * stencils->stride;
    double sum = 0.0;
#pragma GCC unroll 6
    for (int k = 0; k < Taps; ++k) {
      sum += stencils->weights[k][n] *
             sum_over<Axes - 1, Taps>(stencils + 1, n, values + k * stencils->stride);
    }
    return sum;
  }
}

template <std::size_t Axes>
void interpolate_on(std::span<const Rule> axes, std::span<const std::array<double, 2>> slacks,
                    const Matrix& z, const double* values, std::span<double> sums) {
  constexpr int taps = efforts[Axes - 1].taps;
  std::array<Stencils, Axes> stencils;
  for (std::size_t i = Axes - 1; i > 0; --i)
    stencils[i - 1].stride = stencils[i].stride * axes[i].weights.size();
  for (std::size_t first = 0; first < sums.size(); first += block) {
    const std::size_t count = std::min(block, sums.size() - first);
    for (std::size_t i = 0; i < Axes; ++i)
      place_stencils<taps>(axes[i], slacks[i], z.row(i).subspan(first, count), stencils[i]);
    for (std::size_t n = 0; n < count; ++n)
      sums[first + n] += sum_over<Axes, taps>(stencils.data(), n, values);
  }
}

/// A bounded state keeps an axis of its own, so that its nodes can end on the bounds.
Whitening frame_of(std::span<const Range> domain, Moments moments, const Matrix& blur) {
  for (std::size_t i = 0; i < domain.size(); ++i) {
    for (std::size_t j = 0; j < domain.size(); ++j) {
      double& entry = moments.covariance(i, j);
      entry = i != j && (is_bounded(domain[i]) || is_bounded(domain[j])) ? 0.0 : entry + blur(i, j);
    }
  }
  return {moments.mean, covariance_root(moments.covariance)};
}

}  // namespace

void Whitening::apply(std::span<const Range> domain, Matrix& points) const {
  for (std::size_t i = 0; i < points.rows(); ++i) {
    const std::span<double> z = points.row(i);
    const double origin = centre[i];
    for (double& value : z) value -= origin;
    if (domain[i].is_periodic()) {
      for (double& value : z) value = shortest_difference(domain[i], value);
    }
    for (std::size_t j = 0; j < i; ++j) {
      const double share = root(i, j);
      for (std::size_t k = 0; k < z.size(); ++k) z[k] -= share * points(j, k);
    }
    const double scale = 1.0 / root(i, i);
    for (double& value : z) value *= scale;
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
                     const Matrix& blur, std::span<const double> information, double cell_share)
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
    const double cell = cell_share * effort.cell / std::sqrt(std::max(information[i], 1.0));
    const auto widened = [&](double end) {
      return std::sqrt(end * end + 2.0 * effort.depth * variances[i]) + 1.5 * cell;
    };
    axes_.push_back(lay_axis(i, -widened(lower), widened(upper), cell,
                             std::ceil(effort.most_nodes / cell_share)));
    const Rule& axis = axes_.back();
    const auto slack = [&](const Side& side, double z) {
      const double distance = std::abs((side.at - frame_.centre[i]) / frame_.root(i, i) - z);
      return is_root_edge(side) && distance < axis.weights[0] ? bound_slack : 0.0;
    };
    slacks_.push_back({slack(domain[i].lower, axis.nodes.row(0).front()),
                       slack(domain[i].upper, axis.nodes.row(0).back())});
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

Rule NodeTable::lay_axis(std::size_t state, double lower, double upper, double cell,
                         double most_nodes) const {
  const Range& range = domain_[state];
  const double scale = frame_.root(state, state);
  const double bottom = (range.lower.at - frame_.centre[state]) / scale;
  const double top = (range.upper.at - frame_.centre[state]) / scale;
  lower = std::max(lower, range.is_periodic() ? 0.5 * (bottom - top) : bottom);
  upper = std::min(upper, range.is_periodic() ? 0.5 * (top - bottom) : top);
  if (!(scale > 0.0 && upper > lower)) throw NumericalError("the density has no width");
  const double count = std::clamp(std::ceil((upper - lower) / cell), 8.0, most_nodes);
  cell = (upper - lower) / count;
  // A periodic state jumps at its seam, which should therefore lie between two cells.
  if (range.is_periodic())
    lower += std::remainder(std::remainder(bottom, top - bottom) - lower, cell);
  return equal_steps(lower + 0.5 * cell, lower + (count - 0.5) * cell,
                     static_cast<std::size_t>(count));
}

std::vector<double> NodeTable::volumes() const {
  std::vector<double> volumes{1.0};
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const double scale = frame_.root(i, i);
    std::vector<double> own = axes_[i].weights;
    correct_ends(domain_[i], frame_.centre[i], scale, axes_[i].nodes.row(0), own);
    std::vector<double> product;
    product.reserve(volumes.size() * own.size());
    for (const double volume : volumes) {
      for (const double weight : own) product.push_back(volume * scale * weight);
    }
    volumes = std::move(product);
  }
  return volumes;
}

/// It is 4 times the integral of M (d sqrt(p / M) / dz)^2. M is the power law of a reflecting
/// bound, which the weights of the nodes allow for, and whose own information may be infinite.
std::vector<double> NodeTable::information(std::span<const double> weights) const {
  std::vector<double> roots;
  for (const double weight : weights) roots.push_back(std::sqrt(weight));
  std::vector<double> sums(axes_.size());
  for (std::size_t i = axes_.size(), stride = 1; i-- > 0; stride *= axes_[i].weights.size()) {
    const std::vector<double>& cells = axes_[i].weights;
    // By how much the root of a weight grows from the node before, if p / M does not.
    std::vector<double> growth(cells.size(), 1.0);
    correct_ends(domain_[i], frame_.centre[i], frame_.root(i, i), axes_[i].nodes.row(0), growth);
    for (const Side& side : {domain_[i].lower, domain_[i].upper}) {
      for (std::size_t k = 0; has_rough_law(side) && k < cells.size(); ++k) {
        const double x = frame_.centre[i] + frame_.root(i, i) * axes_[i].nodes(0, k);
        growth[k] *= std::pow(std::abs(x - side.at), side.shape - 1.0);
      }
    }
    for (std::size_t k = cells.size(); --k > 0;)
      growth[k] = growth[k] == growth[k - 1] ? 1.0 : std::sqrt(growth[k] / growth[k - 1]);
    for (std::size_t first = 0; first < roots.size(); first += stride * cells.size()) {
      for (std::size_t place = 1; place < cells.size(); ++place) {
        const double* const own = &roots[first + place * stride];
        const double* const before = own - stride;
        const double factor = growth[place];
        double sum = 0.0;
        for (std::size_t k = 0; k < stride; ++k) sum += std::pow(own[k] - factor * before[k], 2);
        sums[i] += sum / std::max(factor * factor, 1.0);
      }
    }
    sums[i] *= 4.0 / (cells[0] * cells[0]);
  }
  return sums;
}

void NodeTable::interpolate(const Matrix& z, std::span<double> sums) const {
  constexpr std::array by_states{interpolate_on<1>, interpolate_on<2>, interpolate_on<3>,
                                 interpolate_on<4>};
  by_states.at(axes_.size() - 1)(axes_, slacks_, z, values.data(), sums);
}

void NodeTable::add_interpolated(Matrix points, std::span<double> sums,
                                 std::span<const std::size_t> guarded) const {
  frame_.apply(domain_, points);
  if (guarded.empty()) return interpolate(points, sums);
  std::vector<double> own(sums.size());
  interpolate(points, own);

  constexpr double between_nodes = 0.3;  // What a peak may rise above them.
  const double top = std::ranges::max(values) + between_nodes;
  const auto nearest = [&](std::size_t i, std::size_t k) {
    const std::span<const double> z = axes_[i].nodes.row(0);
    return is_bounded(domain_[i]) ? points(i, k) : std::clamp(points(i, k), z.front(), z.back());
  };
  std::vector<std::size_t> beyond;
  for (const std::size_t k : guarded) {
    own[k] = std::min(own[k], top);
    bool is_beyond = false;
    for (std::size_t i = 0; i < axes_.size(); ++i) is_beyond |= nearest(i, k) != points(i, k);
    if (is_beyond) beyond.push_back(k);
  }
  Matrix ends(axes_.size(), beyond.size());
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    for (std::size_t n = 0; n < beyond.size(); ++n) ends(i, n) = nearest(i, beyond[n]);
  }
  std::vector<double> at_ends(beyond.size());
  interpolate(ends, at_ends);
  for (std::size_t n = 0; n < beyond.size(); ++n)
    own[beyond[n]] = std::min(own[beyond[n]], at_ends[n]);
  std::ranges::transform(sums, own, sums.begin(), std::plus());
}

}  // namespace fisherflow
