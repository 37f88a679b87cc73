#include "grid/operator/coefficients.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

/// Upper bounds on the symbols of the second and first differences, wall closures included.
constexpr double second_symbol = 6.56;
constexpr double first_symbol = 2.09;

/// Nodes whose formulas are evaluated together.
constexpr int batch_nodes = 2048;

std::uint64_t bit(std::size_t state) { return 1ULL << state; }

/// The weight of the tenth difference. Once drift outweighs diffusion within a cell it is 2.5 times
/// that of upwinding of order 9, so that the ripples from a point start die within some 20 cells.
double damping_of(double velocity, double diffusion) {
  const double square = velocity * velocity;
  return square / (504.0 * std::sqrt(square + 16.0 * diffusion * diffusion + 1e-300));
}

/// Whether the fifth difference on the nodes i - 2 to i + 3 keeps to the grid, and clear of the
/// power law at a mirror.
bool damping_fits(const Axis& axis, int i) {
  const auto margin = [&](int side) { return is_mirror(axis.end(side)) ? 3 : 0; };
  return axis.is_periodic() || (i - 2 >= margin(0) && i + 3 < axis.size() - margin(1));
}

}  // namespace

NodeCoefficients::NodeCoefficients(const Layout& layout, const Model& model, const GridPlan& plan)
    : layout_(layout), model_(model), axes_(plan.size()) {
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    damped_.push_back(plan[i].damped);
    formulas.insert(formulas.end(), {model.drift[i], model.diffusion[i][i]});
  }
  for (std::size_t j = 0; j < plan.size(); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const Expr& mixed = model.diffusion[i][j];
      if (mixed.is_zero()) continue;
      const bool walled = layout.axis(i).has(is_wall) || layout.axis(j).has(is_wall);
      cross_.push_back({i, j, walled ? 0 : orientation(mixed)});
      formulas.push_back(mixed);
    }
  }
  formulas.push_back(model.killing);
  program_ = Program(formulas);
  averager_.emplace(layout, model, program_);

  // Averages over cells differ a little from node to node, whatever the formula.
  std::uint64_t always_varying = jump_surfaces(model).empty() ? 0 : ~0ULL;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (layout.axis(i).has(has_sink)) always_varying |= bit(i);
  }
  allocate(always_varying);

  const Box box = layout.with_halo();
  const Axis& last = layout.axis(plan.size() - 1);
  for (int k = box.lower[2]; k < box.upper[2]; ++k) {
    inverse_slope_.push_back(1.0 / last.node(last.node_at(k))[1]);
    curvature_.push_back(last.node(last.node_at(k))[2]);
  }
  row_radius_.resize(curvature_.size());
}

/// Either diagonal is consistent and stable. The one along the correlation is the more accurate.
int NodeCoefficients::orientation(const Expr& correlation) const {
  constexpr int samples = 5;
  Box lattice{{0, 0, 0}, {1, 1, 1}};
  for (std::size_t i = 0; i < axes_.size(); ++i) lattice.upper[layout_.slot(i)] = samples;
  Matrix points(axes_.size(), lattice.size());
  lattice.for_each([&](const Index& index) {
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = layout_.axis(i);
      points(i, lattice.place(index)) =
          axis.node(axis.size() * (index[layout_.slot(i)] + 2) / (samples + 3))[0];
    }
  });
  Matrix values;
  Program({correlation}).evaluate(model_.start, points, values);
  const auto negative = std::ranges::count_if(values.values(), [](double c) { return c < 0.0; });
  const auto positive = std::ranges::count_if(values.values(), [](double c) { return c > 0.0; });
  return negative > positive ? -1 : 1;
}

void NodeCoefficients::allocate(std::uint64_t extra_states) {
  const auto make = [&](std::uint64_t states) {
    const Addressing address = layout_.address_varying(states | extra_states);
    return Coefficient{address, Field(address.size),
                       ((states | extra_states) & bit(axes_.size() - 1)) != 0};
  };
  const auto states_in = [](const Expr& formula) { return formula.node().variables; };
  std::vector<std::uint64_t> from_diagonals(axes_.size(), 0);
  for (CrossTerm& term : cross_) {
    const std::uint64_t states =
        states_in(model_.diffusion[term.first][term.second]) | bit(term.first) | bit(term.second);
    term.coefficient = make(states);
    if (term.diagonal == 0) continue;
    from_diagonals[term.first] |= states;
    from_diagonals[term.second] |= states;
  }
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const std::uint64_t in_noise = states_in(model_.diffusion[i][i]) | bit(i);
    axes_[i].diffusion = make(in_noise | from_diagonals[i]);
    axes_[i].velocity = make(in_noise | states_in(model_.drift[i]));
    if (damped_[i]) axes_[i].damping = make(in_noise | states_in(model_.drift[i]));
  }
  if (!model_.killing.is_zero()) killing_ = make(states_in(model_.killing));
}

void NodeCoefficients::set_time(std::span<const Instant> instants) {
  if (!fill(instants) && !stored_in_full_) {
    // An invalid node zeroes every coefficient, so none is constant along any slot.
    stored_in_full_ = true;
    allocate(~0ULL);
    fill(instants);
  }
  radius_ = layout_.workers().value().max(radius_);
}

void NodeCoefficients::evaluate(const Box& box, std::span<const Instant> instants) {
  const Matrix points = layout_.points(box);
  program_.evaluate(instants[0].time, points, values_);
  averager_->average(box, instants[0].time, values_);
  if (instants[0].weight != 1.0) {
    for (double& value : values_.values()) value *= instants[0].weight;
  }
  for (const Instant& instant : instants.subspan(1)) {
    program_.evaluate(instant.time, points, addend_);
    averager_->average(box, instant.time, addend_);
    double* const sum = values_.values().data();
    const std::span<const double> addend = addend_.values();
#pragma omp simd
    for (std::size_t k = 0; k < addend.size(); ++k) sum[k] += instant.weight * addend[k];
  }
}

bool NodeCoefficients::fill(std::span<const Instant> instants) {
  const Box all = layout_.with_halo();
  const int rows_at_once = std::max(1, batch_nodes / all.extent(2));
  std::ranges::fill(row_radius_, 0.0);
  std::vector<double*> values(program_.outputs());
  bool valid = true;
  for (int plane = all.lower[0]; plane < all.upper[0]; ++plane) {
    for (int first = all.lower[1]; first < all.upper[1]; first += rows_at_once) {
      const Box box = all.with(0, plane, plane + 1)
                          .with(1, first, std::min(first + rows_at_once, all.upper[1]));
      evaluate(box, instants);
      box.for_each_row([&](const Index& row) {
        for (std::size_t k = 0; k < values.size(); ++k) values[k] = &values_(k, box.place(row));
        // A combination with a negative weight need not have a positive diffusion.
        valid &= zero_unusable(row, values, box.extent(2), instants[0].time, instants.size() == 1);
        store_row(row, values, box.extent(2));
      });
    }
  }
  radius_ = std::ranges::max(row_radius_);
  return valid;
}

bool NodeCoefficients::zero_unusable(const Index& row, std::span<double* const> values, int length,
                                     double t, bool must_be_positive) {
  const auto zero = [&](int from, int to) {
    for (double* value : values) std::fill(value + from, value + to, 0.0);
  };
  const std::size_t last = axes_.size() - 1;
  for (std::size_t i = 0; i < last; ++i) {
    if (layout_.axis(i).is_sink(row[layout_.slot(i)])) zero(0, length);
  }
  if (layout_.axis(last).is_sink(row[2])) zero(0, 1);
  if (layout_.axis(last).is_sink(row[2] + length - 1)) zero(length - 1, length);

  // Zero at a usable node; NaN or negative at any other.
  faults_.assign(length, 0.0);
  double* const fault = faults_.data();
  for (const double* value : values) {
#pragma omp simd
    for (int k = 0; k < length; ++k) fault[k] += 0.0 * value[k];
  }
  for (std::size_t i = 0; i <= last && must_be_positive; ++i) {
    const double* const a = values[2 * i + 1];
#pragma omp simd
    for (int k = 0; k < length; ++k) fault[k] += a[k] - std::abs(a[k]);
  }
  for (std::size_t c = 0; c < cross_.size() && must_be_positive; ++c) {
    const double* const mixed = values[2 * axes_.size() + c];
    const double* const a = values[2 * cross_[c].first + 1];
    const double* const b = values[2 * cross_[c].second + 1];
#pragma omp simd
    for (int k = 0; k < length; ++k) {
      const double margin = (1.0 + 1e-9) * a[k] * b[k] - mixed[k] * mixed[k];
      fault[k] += margin - std::abs(margin);
    }
  }
  bool valid = true;
  for (int k = 0; k < length; ++k) {
    if (fault[k] == 0.0) continue;
    valid = false;
    zero(k, k + 1);
    const Index node{row[0], row[1], row[2] + k};
    if (layout_.owned().contains(node) && known_invalid_.insert(node).second) {
      invalid_.emplace_back(node, t);
    }
  }
  return valid;
}

void NodeCoefficients::store_row(const Index& row, std::span<double* const> values, int length) {
  const std::size_t last = axes_.size() - 1;
  const auto target = [&](Coefficient& coefficient) {
    return &coefficient.values[coefficient.address(row)];
  };
  // 1 / X' and X'' of each state along the row.
  metrics_.reshape(2 * axes_.size(), length);
  for (std::size_t i = 0; i < last; ++i) {
    const Axis& axis = layout_.axis(i);
    const Jet& x = axis.node(axis.node_at(row[layout_.slot(i)]));
    std::ranges::fill(metrics_.row(2 * i), 1.0 / x[1]);
    std::ranges::fill(metrics_.row(2 * i + 1), x[2]);
  }
  std::ranges::copy(inverse_slope_, metrics_.row(2 * last).begin());
  std::ranges::copy(curvature_, metrics_.row(2 * last + 1).begin());

  double* const bound = values.back();  // Starts as the killing rate.
  if (!killing_.is_zero()) std::copy_n(bound, length, target(killing_));
  for (std::size_t i = 0; i <= last; ++i) {
    const double* const drift = values[2 * i];
    const double* const noise = values[2 * i + 1];
    const double* const scale = metrics_.row(2 * i).data();
    const double* const bend = metrics_.row(2 * i + 1).data();
    double* const diffusion = target(axes_[i].diffusion);
    double* const velocity = target(axes_[i].velocity);
#pragma omp simd
    for (int k = 0; k < length; ++k) {
      diffusion[k] = 0.5 * noise[k] * scale[k] * scale[k];
      velocity[k] = (drift[k] - diffusion[k] * bend[k]) * scale[k];
      bound[k] = std::abs(bound[k]) + first_symbol * std::abs(velocity[k]);
    }
    if (!damped_[i]) continue;
    double* const damping = target(axes_[i].damping);
#pragma omp simd
    for (int k = 0; k < length; ++k) damping[k] = damping_of(velocity[k], diffusion[k]);
    for (int k = 0; k < length; ++k) {
      if (!damping_fits(layout_.axis(i), row[layout_.slot(i)] + (i == last ? k : 0)))
        damping[k] = 0.0;
    }
  }
  for (std::size_t c = 0; c < cross_.size(); ++c) {
    CrossTerm& term = cross_[c];
    const double* const mixed = values[2 * axes_.size() + c];
    const double* const scale_first = metrics_.row(2 * term.first).data();
    const double* const scale_second = metrics_.row(2 * term.second).data();
    double* const first = target(axes_[term.first].diffusion);
    double* const second = target(axes_[term.second].diffusion);
    double* const coefficient = target(term.coefficient);
    const double half = term.diagonal < 0 ? -0.5 : 0.5;
    const double carried = term.diagonal == 0 ? 0.0 : 1.0;
#pragma omp simd
    for (int k = 0; k < length; ++k) {
      coefficient[k] = half * mixed[k] * scale_first[k] * scale_second[k];
      first[k] -= carried * coefficient[k];
      second[k] -= carried * coefficient[k];
      bound[k] += 0.5 * second_symbol * (std::abs(coefficient[k]) + carried * coefficient[k]);
    }
  }
  for (AxisTerms& terms : axes_) {
    const double* const diffusion = target(terms.diffusion);
#pragma omp simd
    for (int k = 0; k < length; ++k) {
      bound[k] += 0.5 * second_symbol * (diffusion[k] + std::abs(diffusion[k]));
    }
  }
  for (int k = 0; k < length; ++k) row_radius_[k] = std::max(row_radius_[k], bound[k]);
}

}  // namespace fisherflow
