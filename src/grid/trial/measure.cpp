#include "grid/trial/measure.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "grid/mesh/cardinal.hpp"

namespace fisherflow {
namespace {

/// Nodes at an absorbing end whose quadrature weight is not 1.
constexpr int absorbing_rows = 5;

/// The product of the quadrature weights of the chosen states but the last, at a row.
double row_quadrature(const Layout& layout, const Index& row, std::uint64_t states) {
  double weight = 1.0;
  for (std::size_t i = 0; i + 1 < layout.dimension(); ++i) {
    if ((states >> i & 1U) != 0) weight *= layout.axis(i).quadrature(row[layout.slot(i)]);
  }
  return weight;
}

/// This rank's masses, integrated over all but the chosen states, on their reduced box.
std::vector<double> marginal_masses(const Layout& layout, const Field& masses,
                                    std::uint64_t states) {
  const Box box = reduced_box(layout, states);
  const Axis& last = layout.axis(layout.dimension() - 1);
  const bool keeps_last = (states >> (layout.dimension() - 1) & 1U) != 0;
  std::vector<double> marginal(box.size(), 0.0);
  layout.owned().for_each_row([&](const Index& row) {
    const double weight = row_quadrature(layout, row, ~states);
    const double* const m = masses.data() + layout.address()(row);
    double* const to = &marginal[box.place(
        {std::min(row[0], box.upper[0] - 1), std::min(row[1], box.upper[1] - 1), row[2]})];
    for (int k = 0; k < layout.owned().extent(2); ++k) {
      to[keeps_last ? k : 0] += weight * m[k] * (keeps_last ? 1.0 : last.quadrature(row[2] + k));
    }
  });
  return marginal;
}

}  // namespace

Gauge::Gauge(GridSolver& solver, const Problem& problem)
    : solver_(solver),
      layout_(solver.layout()),
      problem_(problem),
      positions_(zero_profiles(layout_)),
      spreads_(positions_),
      weights_(problem.expectations.size()) {
  for (std::size_t i = 0; i < layout_.dimension(); ++i) {
    const Axis& axis = layout_.axis(i);
    for (int k = 0; k < axis.size(); ++k) positions_[i][k] = axis.node(k)[0];
    if (!axis.is_periodic()) continue;
    const double centre = axis.node(0)[0];
    const std::vector<double> first = seam_weights(axis, centre, 1);
    const std::vector<double> second = seam_weights(axis, centre, 2);
    for (int k = 0; k < axis.size(); ++k) {
      positions_[i][k] = centre + first[k];
      spreads_[i][k] = second[k] - first[k] * first[k];
    }
  }
}

/// Leaves masses, not densities, in the report's marginals.
void Gauge::add_marginals(Measurement& result) const {
  Profiles& marginals = result.report.marginals = result.magnitudes = zero_profiles(layout_);
  const std::size_t last = layout_.dimension() - 1;
  const Axis& along = layout_.axis(last);
  const int length = layout_.owned().extent(2);
  double everything = 0.0;
  layout_.owned().for_each_row([&](const Index& row) {
    const double weight = row_quadrature(layout_, row, ~0ULL);
    const double* const m = solver_.masses().data() + layout_.address()(row);
    double* const signed_sum = &marginals[last][row[2]];
    double* const magnitude_sum = &result.magnitudes[last][row[2]];
    double sum = 0.0;
    double magnitude = 0.0;
    double plain = 0.0;
#pragma omp simd reduction(+ : sum, magnitude, plain)
    for (int k = 0; k < length; ++k) {
      const double mass = weight * along.quadrature(row[2] + k) * m[k];
      signed_sum[k] += mass;
      magnitude_sum[k] += std::abs(mass);
      sum += mass;
      magnitude += std::abs(mass);
      plain += m[k];
    }
    everything += plain;
    for (std::size_t i = 0; i < last; ++i) {
      marginals[i][row[layout_.slot(i)]] += sum;
      result.magnitudes[i][row[layout_.slot(i)]] += magnitude;
    }
  });
  sum_profiles(layout_, marginals);
  sum_profiles(layout_, result.magnitudes);
  GridReport& report = result.report;
  report.summary.mass = total(marginals[0]);
  report.negative_mass = std::max(0.0, (total(result.magnitudes[0]) - report.summary.mass) / 2.0);
  for (std::size_t i = 0; i <= last; ++i) {
    if (layout_.axis(i).end(0) == End::far) report.edge_mass += result.magnitudes[i].front();
    if (layout_.axis(i).end(1) == End::far) report.edge_mass += result.magnitudes[i].back();
  }
  // Killing hides the leak, and the mass at the edge must stand for it.
  result.leak = problem_.model.killing.is_zero() ? expected_ - layout_.comm().sum(everything)
                                                 : report.edge_mass;
  report.edge_mass += std::abs(result.leak);
}

void Gauge::add_moments(Measurement& result) const {
  const std::size_t d = layout_.dimension();
  const double mass = result.report.summary.mass;
  Moments moments{std::vector(d, 0.0), Matrix(d, d)};
  Profiles centred = positions_;
  for (std::size_t i = 0; i < d; ++i) {
    const std::vector<double>& marginal = result.report.marginals[i];
    const double peak = positions_[i][std::ranges::max_element(marginal) - marginal.begin()];
    for (double& x : centred[i]) x -= peak;
    const double shift =
        std::transform_reduce(marginal.begin(), marginal.end(), centred[i].begin(), 0.0) / mass;
    for (double& x : centred[i]) x -= shift;
    moments.mean[i] = peak + shift;

    Quantity variance{.shares = zero_profiles(layout_)};
    for (std::size_t k = 0; k < marginal.size(); ++k) {
      const double square = centred[i][k] * centred[i][k] + spreads_[i][k];
      variance.value += marginal[k] * square;
      variance.shares[i][k] = result.magnitudes[i][k] * std::abs(square);
    }
    // Few survivors need not be known any better than many.
    variance.scale = mass > 0.0 ? total(variance.shares[i]) / std::min(mass, 1.0) : 0.0;
    for (double& share : variance.shares[i])
      share = variance.scale > 0.0 ? share / variance.scale : 0.0;
    moments.covariance(i, i) = variance.value / mass;
    result.quantities.push_back(std::move(variance));
  }
  for (std::size_t j = 0; j < d; ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const std::uint64_t pair = 1ULL << i | 1ULL << j;
      const std::vector<double> marginal = marginal_masses(layout_, solver_.masses(), pair);
      const double* next = marginal.data();
      double sum = 0.0;
      reduced_box(layout_, pair).for_each([&](const Index& node) {
        const int a = node[layout_.slot(i)];
        const int b = node[layout_.slot(j)];
        sum += *next++ * centred[i][a] * centred[j][b] * layout_.axis(i).quadrature(a) *
               layout_.axis(j).quadrature(b);
      });
      moments.covariance(i, j) = moments.covariance(j, i) = layout_.comm().sum(sum) / mass;
    }
  }
  result.report.summary.moments = std::move(moments);
}

Quantity Gauge::integrate(std::size_t expectation, double t, const std::vector<double>& marginal) {
  const Formula& formula = problem_.expectations[expectation].formula;
  std::vector<double>& weights = weights_[expectation];
  if (weights.empty() || formula.expr.depends_on_time()) {
    weights = integral_weights(layout_, formula.expr, t);
  }
  Quantity quantity{.shares = zero_profiles(layout_)};
  std::array<double, 4> sums{};
  auto& [value, magnitude, support, undefined] = sums;
  const Box box = reduced_box(layout_, formula.expr.node().variables);
  std::size_t k = 0;
  box.for_each([&](const Index& node) {
    const double weight = weights[k];
    const double mass = marginal[k++];
    if (weight == 0.0) return;
    if (!std::isfinite(weight)) {
      sums[3] += std::abs(mass);
      return;
    }
    sums[0] += weight * mass;
    sums[1] += std::abs(weight * mass);
    sums[2] += mass;
    for (std::size_t i = 0; i < layout_.dimension(); ++i) {
      if (formula.expr.depends_on(i))
        quantity.shares[i][node[layout_.slot(i)]] += std::abs(weight * mass);
    }
  });
  layout_.comm().sum_in_place(sums);
  sum_profiles(layout_, quantity.shares);
  // The formula is not defined on some of the density: that is no reason to lose the rest.
  quantity.value = undefined > 1e-7 ? std::nan("") : value;
  if (support > 1e-3 && undefined <= 1e-7) quantity.scale = magnitude / support;
  for (std::vector<double>& profile : quantity.shares) {
    for (double& share : profile) share = quantity.scale > 0.0 ? share / quantity.scale : 0.0;
  }
  return quantity;
}

Measurement Gauge::measure(double t) {
  Measurement result;
  GridReport& report = result.report;
  report.summary.time = t;
  add_marginals(result);
  add_moments(result);
  std::map<std::uint64_t, std::vector<double>> marginals;
  for (std::size_t k = 0; k < problem_.expectations.size(); ++k) {
    const std::uint64_t states = problem_.expectations[k].formula.expr.node().variables;
    if (!marginals.contains(states))
      marginals[states] = marginal_masses(layout_, solver_.masses(), states);
    result.quantities.push_back(integrate(k, t, marginals[states]));
    report.summary.expectations.push_back(result.quantities.back().value);
  }
  report.absorbed = absorbed_by_side(layout_, solver_.masses());
  if (!report.absorbed.empty()) report.flux = absorbed_by_side(layout_, solver_.rate());
  for (std::size_t i = 0; i < layout_.dimension(); ++i) {
    const Axis& axis = layout_.axis(i);
    for (int k = 0; k < axis.size(); ++k) {
      if (!axis.is_sink(k)) report.marginals[i][k] /= axis.weight(k);
    }
  }
  return result;
}

std::vector<double> absorbed_by_side(const Layout& layout, const Field& masses) {
  // What the quadrature leaves out at a node is 1 less the product of its weights. Where two sides
  // meet, each gets its part of the integral of that product's derivative, by Simpson's rule.
  const auto part = [&](std::size_t state, const Index& node) {
    double middle = 1.0;
    double end = 1.0;
    for (std::size_t j = 0; j < layout.dimension(); ++j) {
      const double weight = j == state ? 1.0 : layout.axis(j).quadrature(node[layout.slot(j)]);
      middle *= (1.0 + weight) / 2.0;
      end *= weight;
    }
    return (1.0 - layout.axis(state).quadrature(node[layout.slot(state)])) *
           (1.0 + 4.0 * middle + end) / 6.0;
  };
  std::vector<double> absorbed;
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    for (const int side : {0, 1}) {
      if (!layout.axis(i).absorbs(side)) continue;
      double& sum = absorbed.emplace_back(0.0);
      if (!layout.owns_end(i, side) || !has_sink(layout.axis(i).end(side))) continue;
      const int first = side == 0 ? 0 : layout.axis(i).size() - absorbing_rows;
      layout.owned()
          .with(layout.slot(i), first, first + absorbing_rows)
          .for_each(
              [&](const Index& node) { sum += part(i, node) * masses[layout.address()(node)]; });
    }
  }
  layout.comm().sum_in_place(absorbed);
  return absorbed;
}

Summary initial_summary(const Problem& problem) {
  const InitialLaw& law = problem.model.initial;
  Summary summary{.time = problem.model.start, .moments = law.moments};
  for (const Expectation& expectation : problem.expectations) {
    const Expr formula = at_time(expectation.formula.expr, summary.time);
    if (law.kind == InitialLaw::Kind::point) {
      summary.expectations.push_back(Program({formula}).at(0.0, law.moments.mean)[0]);
      continue;
    }
    const Expr integrand = formula * law.density;
    const Rule rule = piecewise_rule(law.panels, 8, surfaces_of(integrand));
    Matrix values;
    Program({integrand, law.density}).evaluate(0.0, rule.nodes, values);
    double sum = 0.0;
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      if (std::isfinite(values(0, k)) || rule.weights[k] * values(1, k) > 1e-9)
        sum += rule.weights[k] * values(0, k);
    }
    summary.expectations.push_back(sum);
  }
  return summary;
}

}  // namespace fisherflow
