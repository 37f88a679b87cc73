#include "finance/grid_law.hpp"

#include <algorithm>

#include <cmath>
#include <numeric>

#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

/// Exact for the interpolants, which have degree 9.
constexpr std::size_t cell_order = 5;

/// Calls `visit(number, position, weight)` at each Gauss point of an interval.
template <class Visit>
void for_each_gauss_point(double from, double to, Visit visit) {
  static const Rule gauss = gauss_legendre(cell_order);
  for (std::size_t g = 0; g < cell_order; ++g) {
    visit(g, std::lerp(from, to, (gauss.nodes(0, g) + 1.0) / 2.0),
          gauss.weights[g] * (to - from) / 2.0);
  }
}

std::vector<double> cell_edges(const Axis& axis) {
  std::vector<double> edges;
  for (int i = -1; i <= axis.size(); ++i)
    edges.push_back(std::clamp<double>(i, axis.end_position(0), axis.end_position(1)));
  sort_and_deduplicate(edges);
  return edges;
}

}  // namespace

GridLaw::GridLaw(const GridSolver& solver, const AssetModel& asset)
    : axis_(solver.layout().axis(asset.leading_state)),
      state_(asset.leading_state),
      asset_({asset.asset}),
      time_(solver.time()),
      edges_(cell_edges(axis_)) {
  gather_lines(solver, asset.asset);
  std::vector<double> states;
  for (int i = 0; i < axis_.size(); ++i) states.push_back(axis_.node(i)[0]);
  for (std::size_t cell = 0; cell + 1 < edges_.size(); ++cell) {
    for_each_gauss_point(edges_[cell], edges_[cell + 1], [&](std::size_t, double position, double) {
      states.push_back(axis_.state_at(position));
      inner_weights_.push_back(axis_.interpolation(position));
    });
  }
  double most = 0.0;
  for (Line& line : lines_) {
    line.prices = values_along(asset_, {line.point, state_, time_}, states);
    line.inner_prices.assign(line.prices.begin() + axis_.size(), line.prices.end());
    line.prices.resize(axis_.size());
    const double mass = std::reduce(line.masses.begin(), line.masses.end());
    mass_ += mass;
    integral_ +=
        std::inner_product(line.masses.begin(), line.masses.end(), line.prices.begin(), 0.0);
    if (mass > most) heaviest_ = &line - lines_.data();
    most = std::max(most, mass);
  }
}

void GridLaw::gather_lines(const GridSolver& solver, const Expr& asset) {
  const Layout& layout = solver.layout();
  Box kept = layout.whole();
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    if (!asset.depends_on(i)) kept.upper[layout.slot(i)] = 1;
  }
  Addressing address = packed(kept);
  std::vector<double> sums(kept.size(), 0.0);
  layout.owned().for_each_row([&](Index row) {
    const double* const masses = solver.masses().data() + layout.address()(row);
    for (const int slot : {0, 1, 2}) row[slot] = std::min(row[slot], kept.upper[slot] - 1);
    double* const to = &sums[address(row)];
    const int stride = kept.extent(2) > 1 ? 1 : 0;
    for (int k = 0; k < layout.owned().extent(2); ++k) to[stride * k] += masses[k];
  });
  layout.comm().sum_in_place(sums);
  const int slot = layout.slot(state_);
  kept.with(slot, 0, 1).for_each([&](Index node) {
    Line& line = lines_.emplace_back();
    for (std::size_t i = 0; i < layout.dimension(); ++i)
      line.point.push_back(layout.axis(i).node(node[layout.slot(i)])[0]);
    for (; node[slot] < axis_.size(); ++node[slot]) line.masses.push_back(sums[address(node)]);
  });
  std::size_t stride = lines_.size();
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    const Axis& across = layout.axis(i);
    if (i == state_ || !asset.depends_on(i)) continue;
    stride /= across.size();
    if (!across.has(is_wall) && !across.has(has_sink)) split_lines(across, i, stride);
  }
}

/// @param stride  between lines at neighbouring nodes of `across`
void GridLaw::split_lines(const Axis& across, std::size_t state, std::size_t stride) {
  const std::vector<double> edges = cell_edges(across);
  std::vector<Line> split;
  const auto add = [&](std::size_t first, double position, double weight) {
    const NodeWeights near = across.interpolation(position);
    Line& line = split.emplace_back(Line{lines_[first].point, std::vector(axis_.size(), 0.0)});
    line.point[state] = across.state_at(position);
    for (int k = 0; k < near.count; ++k) {
      const std::vector<double>& masses =
          lines_[first + stride * across.node_at(near.first + k)].masses;
      for (std::size_t i = 0; i < masses.size(); ++i)
        line.masses[i] += weight * near.weights[k] * masses[i];
    }
  };
  for (std::size_t block = 0; block < lines_.size(); block += stride * across.size()) {
    for (std::size_t cell = 0; cell + 1 < edges.size(); ++cell) {
      for_each_gauss_point(edges[cell], edges[cell + 1],
                           [&](std::size_t, double position, double weight) {
                             for (std::size_t k = 0; k < stride; ++k)
                               add(block + k, position, weight);
                           });
    }
  }
  lines_ = std::move(split);
}

double GridLaw::price_at(const Line& line, double position) const {
  std::vector<double> point = line.point;
  point[state_] = axis_.state_at(position);
  return asset_.at(time_, point)[0];
}

double GridLaw::price_slope(const Line& line, double position) const {
  const double from = std::max(position - 1e-4, edges_.front());
  const double to = std::min(position + 1e-4, edges_.back());
  return std::abs(price_at(line, to) - price_at(line, from)) / (to - from);
}

std::vector<double> GridLaw::crossings(const Line& line, double strike) const {
  std::vector<double> positions;
  for (int i = 0; i + 1 < axis_.size(); ++i) {
    const double before = line.prices[i] - strike;
    const double after = line.prices[i + 1] - strike;
    if ((before > 0.0) == (after > 0.0)) continue;
    positions.push_back(
        root_between([&](double position) { return price_at(line, position) - strike; },
                     {std::max<double>(i, edges_.front()), std::min<double>(i + 1, edges_.back()),
                      before, after},
                     1e-9));
  }
  return positions;
}

void GridLaw::add_kinks(const Line& line, double strike, Claims& claims) const {
  const std::vector<double> cuts = crossings(line, strike);
  const bool walled = axis_.has(is_wall);
  const auto add = [&](const NodeWeights& near, double price, double weight) {
    const bool above = price > strike;
    double opposite = 0.0;
    for (int k = 0; k < near.count; ++k) {
      const int i = axis_.node_at(near.first + k);
      if ((line.prices[i] > strike) != above)
        opposite += near.weights[k] * line.masses[i] / (walled ? axis_.norm(i) : 1.0);
    }
    claims.call += weight * opposite * std::abs(price - strike);
    claims.put += weight * opposite * std::abs(price - strike);
    claims.above += weight * (above ? opposite : -opposite);
    claims.below -= weight * (above ? opposite : -opposite);
  };
  const double reach = walled ? NodeWeights::most : NodeWeights::most / 2.0;
  for (std::size_t cell = 0; cell + 1 < edges_.size(); ++cell) {
    const double from = edges_[cell];
    const double to = edges_[cell + 1];
    const auto cut = std::ranges::lower_bound(cuts, from);
    if (cut != cuts.end() && *cut < to) {
      for (const auto& [low, high] : {std::pair{from, *cut}, {*cut, to}}) {
        for_each_gauss_point(low, high, [&](std::size_t, double position, double weight) {
          add(axis_.interpolation(position), price_at(line, position), weight);
        });
      }
    } else if ((cut != cuts.end() && *cut < to + reach) ||
               (cut != cuts.begin() && *(cut - 1) > from - reach)) {
      for_each_gauss_point(from, to, [&](std::size_t g, double, double weight) {
        add(inner_weights_[cell * cell_order + g], line.inner_prices[cell * cell_order + g],
            weight);
      });
    }
  }
}

std::vector<Claims> GridLaw::claims(std::span<const double> strikes) const {
  std::vector<Claims> result;
  for (const double strike : strikes) {
    Claims& claims = result.emplace_back();
    for (const Line& line : lines_) {
      for (std::size_t i = 0; i < line.masses.size(); ++i) {
        const double gain = line.prices[i] - strike;
        (gain > 0.0 ? claims.call : claims.put) += line.masses[i] * std::abs(gain);
        (gain > 0.0 ? claims.above : claims.below) += line.masses[i];
      }
      add_kinks(line, strike, claims);
    }
  }
  return result;
}

std::vector<double> GridLaw::density(std::span<const double> levels) const {
  std::vector<double> result;
  for (const double level : levels) {
    double& sum = result.emplace_back(0.0);
    for (const Line& line : lines_) {
      for (const double position : crossings(line, level)) {
        const NodeWeights near = axis_.density_weights(position);
        const double slope = price_slope(line, position);
        for (int k = 0; k < near.count; ++k)
          sum += near.weights[k] * line.masses[axis_.node_at(near.first + k)] / slope;
      }
    }
  }
  return result;
}

std::pair<double, double> GridLaw::locate(double strike) const {
  const Line& line = lines_[heaviest_];
  const std::vector<double> positions = crossings(line, strike);
  if (!positions.empty())
    return {axis_.coordinate_at(positions[0]), price_slope(line, positions[0])};
  const bool past_last = (strike > line.prices[0]) == (line.prices.back() > line.prices[0]);
  return {past_last ? INFINITY : -INFINITY, 0.0};
}

}  // namespace fisherflow
