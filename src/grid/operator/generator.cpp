#include "fisherflow/grid/generator.hpp"

#include <algorithm>

#include "grid/mesh/closure.hpp"
#include "grid/operator/coefficients.hpp"
#include "grid/operator/stencil.hpp"

namespace fisherflow {
namespace {

constexpr std::array<double, 1> identity{1.0};
constexpr std::array<double, 6> fifth_difference{-1, 5, -10, 10, -5, 1};
constexpr std::array<double, 9> slope_taps{
    -first_difference[4], -first_difference[3], -first_difference[2], -first_difference[1], 0.0,
    first_difference[1],  first_difference[2],  first_difference[3],  first_difference[4]};

/// How far the interior's stencil throws mass past a mirror.
constexpr int overshoot = 4;

/// Nodes in each plane of a band, which is swept through all the planes. With its neighbours and
/// coefficients it should stay in the L2 cache.
constexpr int band_nodes = 8192;

/// Nodes in each plane of a tile, whose result should stay in the L1 cache from one axis to the
/// next.
constexpr int tile_nodes = 768;

}  // namespace

class Generator::Parts {
 public:
  Parts(const Layout& grid, const Model& model, const GridPlan& plan)
      : layout(grid), coefficients(grid, model, plan), region_(grid.owned()) {
    bool nested = false;
    for (const CrossTerm& term : coefficients.cross_terms()) nested |= term.diagonal == 0;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      for (const int side : {0, 1}) {
        if (!is_mirror(layout.axis(i).end(side)) || !layout.owns_end(i, side)) continue;
        // A sink node stands in the place of the first node past the mirror.
        const int beyond = has_sink(layout.axis(i).end(side)) ? overshoot - 1 : overshoot;
        (side == 0 ? region_.lower : region_.upper)[layout.slot(i)] += side == 0 ? -beyond : beyond;
        if (beyond != overshoot) unfused_ = layout.make_field();
      }
      if (nested || (plan[i].damped && !is_damped_in_tiles(i))) inner_ = layout.make_field();
      if (layout.axis(i).has(is_wall) && (nested || plan[i].damped)) product_ = layout.make_field();
    }
  }

  double apply(Field& in, Field& out, const Update& update) {
    layout.exchange(in);
    if (unfused_.size() == 0) return apply_fused(in, out, update);
    // Folding onto a sink needs the operator's own result, unmixed.
    apply_fused(in, unfused_, {});
    const double norm = blend(layout.owned(), operands(in, out), update);
    add_taps(layout.owned(), operands(unfused_, out), update.scale, {.weights = identity});
    return norm;
  }

  const Layout& layout;
  NodeCoefficients coefficients;

 private:
  [[nodiscard]] Operands operands(const Field& in, Field& out) const {
    return {layout.address(), in.data(), out.data()};
  }

  double apply_fused(const Field& in, Field& out, const Update& update) {
    const auto rows_for = [&](int nodes) {
      return rows_at_once * std::max(1, nodes / (rows_at_once * region_.extent(2)));
    };
    const int band_rows = rows_for(band_nodes);
    const int rows = rows_for(tile_nodes);
    Operands fields = operands(in, out);
    if (update.sum != nullptr) fields.later = update.sum->data();
    double norm = 0.0;
    for (int first = region_.lower[1]; first < region_.upper[1]; first += band_rows) {
      const int end = std::min(first + band_rows, region_.upper[1]);
      for (int plane = region_.lower[0]; plane < region_.upper[0]; plane += rows_at_once) {
        const Box slab = region_.with(0, plane, std::min(plane + rows_at_once, region_.upper[0]));
        for (int row = first; row < end; row += rows) {
          const bool ends_slab = row + rows >= end && slab.upper[0] < region_.upper[0];
          fields.next = ends_slab ? Direction{rows_at_once, first - row, 0} : Direction{0, rows, 0};
          norm += update_tile(slab.with(1, row, std::min(row + rows, end)), fields, update);
        }
      }
    }
    for (std::size_t i = 0; i < layout.dimension(); ++i) {
      const AxisTerms& terms = coefficients.along(i);
      if (layout.axis(i).has(is_wall)) {
        const WallClosure& closure = wall_closure();
        close_walls(i, region_, operands(in, out), {closure.diffusion, 1.0, &terms.diffusion},
                    update.scale);
        close_walls(i, region_, operands(in, out), {closure.transport, -1.0, &terms.velocity},
                    update.scale);
      }
      if (!terms.damping.is_zero() && !is_damped_in_tiles(i)) add_damping(i, in, out, update.scale);
    }
    for (const CrossTerm& term : coefficients.cross_terms()) {
      if (term.diagonal == 0) add_nested(term, in, out, update.scale);
    }
    fold(out);
    return norm;
  }

  /// Damping at a wall acts on the density, not the masses, and at a mirror it would reach past the
  /// padding.
  [[nodiscard]] bool is_damped_in_tiles(std::size_t state) const {
    return !coefficients.along(state).damping.is_zero() && !layout.axis(state).has(is_wall) &&
           !layout.axis(state).has(is_mirror);
  }

  [[nodiscard]] double update_tile(const Box& tile, const Operands& fields,
                                   const Update& update) const {
    const auto stencil = [&](std::size_t state) {
      return AxisStencil{layout.slot(state), coefficients.along(state), is_damped_in_tiles(state)};
    };
    const double scale = update.scale;
    const std::size_t last = layout.dimension() - 1;
    const double norm = update_along_rows(tile, fields, update, stencil(last));
    for (std::size_t i = last; i-- > 0;) add_across_rows(tile, fields, scale, stencil(i));
    for (const CrossTerm& term : coefficients.cross_terms()) {
      if (term.diagonal == 0) continue;
      Direction direction{};
      direction[layout.slot(term.first)] = 1;
      direction[layout.slot(term.second)] = term.diagonal;
      add_diagonal_term(tile, fields, scale, direction, term.coefficient);
    }
    if (!coefficients.killing().is_zero()) {
      add_taps(tile, fields, -scale, {.weights = identity, .coefficient = &coefficients.killing()});
    }
    return norm;
  }

  /// A closure matrix, its sign at the upper wall, and what multiplies the masses before it acts.
  struct Correction {
    const Matrix& matrix;
    double parity;
    const Coefficient* coefficient = nullptr;
  };

  void close_walls(std::size_t state, const Box& box, const Operands& fields,
                   const Correction& correction, double scale) const {
    const int slot = layout.slot(state);
    for (const int side : {0, 1}) {
      if (!is_wall(layout.axis(state).end(side)) || !layout.owns_end(state, side)) continue;
      const int wall = side == 0 ? 0 : layout.axis(state).size() - 1;
      Direction inward{};
      inward[slot] = side == 0 ? 1 : -1;
      add_wall_term(box.with(slot, wall, wall + 1), fields,
                    side == 0 ? scale : scale * correction.parity,
                    {inward, correction.matrix, correction.coefficient});
    }
  }

  /// The mixed term in weak form, -(D_i^T G_j + D_j^T G_i)(C m / 2), with G the closure's gradient.
  /// It puts no flux through a wall, however oblique the diffusion.
  void add_nested(const CrossTerm& term, const Field& in, Field& out, double scale) {
    const WallClosure& closure = wall_closure();
    add_taps(layout.with_halo(), operands(in, product_), 1.0,
             {.weights = identity, .coefficient = &term.coefficient, .overwrite = true});
    for (const auto& [outer, inner] :
         {std::pair{term.first, term.second}, std::pair{term.second, term.first}}) {
      const Box wide = region_.grown(layout.slot(outer), 4);
      add_taps(wide, operands(product_, inner_), 1.0,
               {layout.slot(inner), -4, slope_taps, nullptr, true});
      close_walls(inner, wide, operands(product_, inner_), {closure.gradient, -1.0}, 1.0);
      add_taps(region_, operands(inner_, out), scale, {layout.slot(outer), -4, slope_taps});
      close_walls(outer, region_, operands(inner_, out), {closure.transport, -1.0}, -scale);
    }
  }

  /// -F^T damping F, with F the fifth difference of the density.
  void add_damping(std::size_t state, const Field& in, Field& out, double scale) {
    const int slot = layout.slot(state);
    const Axis& axis = layout.axis(state);
    const Field* density = &in;
    if (axis.has(is_wall)) {
      density = &product_;
      product_.assign(in);
      const Box halo = layout.with_halo();
      for (int i = halo.lower[slot]; i < halo.upper[slot]; ++i) {
        if (axis.norm(i) == 1.0) continue;
        add_taps(halo.with(slot, i, i + 1), operands(in, product_),
                 axis.is_sink(i) ? 0.0 : 1.0 / axis.norm(i),
                 {.weights = identity, .overwrite = true});
      }
    }
    const Box& owned = layout.owned();
    add_taps(owned.with(slot, owned.lower[slot] - 3, owned.upper[slot] + 2),
             operands(*density, inner_), 1.0,
             {slot, -2, fifth_difference, &coefficients.along(state).damping, true});
    add_taps(owned, operands(inner_, out), scale, {slot, -3, fifth_difference});
  }

  /// Brings back what the stencil threw past a mirror. An absorbing one takes it from the image,
  /// and credits the sink with both.
  void fold(Field& out) const {
    const Addressing& address = layout.address();
    for (std::size_t state = 0; state < layout.dimension(); ++state) {
      const int slot = layout.slot(state);
      for (const int side : {0, 1}) {
        const End end = layout.axis(state).end(side);
        if (!is_mirror(end) || !layout.owns_end(state, side)) continue;
        const int outermost = side == 0 ? region_.lower[slot] : region_.upper[slot] - 1;
        const std::ptrdiff_t step = side == 0 ? address.strides[slot] : -address.strides[slot];
        const double sign = has_sink(end) ? -1.0 : 1.0;
        const int length = slot == 2 ? 1 : region_.extent(2);
        region_.with(slot, outermost, outermost + 1).for_each_row([&](const Index& row) {
          double* const first = &out[address(row)];
          for (double* line = first; line < first + length; ++line) {
            double thrown = 0.0;
#pragma GCC unroll 4
            for (int k = 0; k < overshoot; ++k) {
              thrown += line[k * step];
              line[(2 * overshoot - 1 - k) * step] += sign * std::exchange(line[k * step], 0.0);
            }
            line[(overshoot - 1) * step] = (1.0 - sign) * thrown;
          }
        });
      }
    }
  }

  Box region_;  ///< The owned nodes, and those past a mirror.
  Field unfused_;
  Field product_;
  Field inner_;
};

Generator::Generator(const Layout& layout, const Model& model, const GridPlan& plan)
    : parts_(std::make_unique<Parts>(layout, model, plan)) {
  set_time(model.start);
}

Generator::~Generator() = default;

void Generator::set_time(std::span<const Instant> instants) {
  parts_->coefficients.set_time(instants);
}

void Generator::set_time(double t) { set_time(std::array{Instant{t}}); }

double Generator::apply(Field& in, Field& out, const Update& update) {
  const FlushDenormals flush;
  return parts_->apply(in, out, update);
}

double Generator::radius() const { return parts_->coefficients.radius(); }

int Generator::reach(std::size_t state) const {
  if (layout().axis(state).has(is_wall)) return wall_width - 1;
  return parts_->coefficients.along(state).damping.is_zero() ? 4 : 5;
}

const std::vector<std::pair<Index, double>>& Generator::invalid_nodes() const {
  return parts_->coefficients.invalid();
}

const NodeCoefficients& Generator::coefficients() const { return parts_->coefficients; }

const Layout& Generator::layout() const { return parts_->layout; }

}  // namespace fisherflow
