// A tamed family's frame follows the density by itself. It is laid out anew only when the density
// meets or leaves a wall, or Feller's ratio changes.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "projection/tensor/fitter.hpp"
#include "projection/tensor/layout.hpp"

namespace fisherflow {
namespace {

/// So much probability, within this fraction of the way from a wall to the mean.
struct Nearness {
  double depth;
  double mass;
};

// A Gaussian meets these at 7, 8.5 and 14 deviations from a wall. The gaps prevent dithering.
constexpr Nearness touching{0.1, 1e-9};
constexpr Nearness nearby{0.25, 1e-10};
constexpr Nearness clear{0.5, 1e-12};

/// Beside a second state, a frame that is fastened to an absorbing edge loses its shear, and the
/// bulk is narrow in it. So such an edge is ignored until a thousand times the usual mass is near.
BySide<double> felt_mass(const Chart& chart, const Rule& law, double depth) {
  constexpr double discount = 1e-3;
  BySide<double> masses = mass_near_walls(chart, law, depth);
  for (std::size_t k = 0; chart.domain.size() == 2 && k < masses.size(); ++k) {
    const Side& side = k % 2 == 0 ? chart.domain[k / 2].lower : chart.domain[k / 2].upper;
    if (side.boundary == Boundary::absorbing && !side.is_wall()) masses[k] *= discount;
  }
  return masses;
}

BySide<bool> nearby_walls(const Chart& chart, const Rule& law) {
  BySide<bool> contacts{};
  std::ranges::transform(felt_mass(chart, law, nearby.depth), contacts.begin(),
                         [](double mass) { return mass > nearby.mass; });
  return contacts;
}

class TamedFitter final : public Fitter {
 public:
  TamedFitter(const ChartCoefficients& coefficients, const FamilyOptions& options)
      : coefficients_(coefficients),
        chart_(coefficients.chart()),
        varies_in_time_(coefficients.model().depends_on_time()),
        penalty_(options.penalty.value_or(penalty_weight)),
        may_compact_(options.coordinates == FamilyCoordinates::natural &&
                     !coefficients.surfaces(coefficients.model().start)),
        has_walls_(std::ranges::any_of(chart_->domain, [](const Range& range) {
          return std::isfinite(range.lower.at) || std::isfinite(range.upper.at);
        })) {}

  Placement fit(Start start, const Resolution& resolution) override {
    contacts_ = nearby_walls(*chart_, start.law);
    return fit_to_walls(start, resolution);
  }

  Placement place(const Start& /*start*/, const Resolution& /*resolution*/) override {
    throw std::invalid_argument("the parameters of a tamed family mean nothing without a frame");
  }

  Placement refit(const TensorMember& density, const VectorXd& theta, double t,
                  const Resolution& resolution) override {
    Start start{t, density.rule()};
    start.law.nodes = density.frame().to_chart(start.law.nodes);
    const BySide<bool> wanted = wanted_contacts(density.frame(), theta);
    contacts_ = nearby_walls(*chart_, start.law);
    for (std::size_t side = 0; side < contacts_.size(); ++side) contacts_[side] |= wanted[side];
    return fit_to_walls(start, resolution);
  }

  [[nodiscard]] bool is_outgrown(double t, const MovingFrame& frame,
                                 const VectorXd& theta) const override {
    const std::vector<BasisAxis>& axes = now_.family->basis().axes;
    return wanted_contacts(frame, theta) != contacts_ || with_powers_at(t, frame, axes) != axes;
  }

 private:
  /// Where Feller's ratio has changed, the background's power follows it in small steps. The power
  /// that lets no probability through is the limit of push * distance / spread.
  [[nodiscard]] std::vector<BasisAxis> with_powers_at(double t, const MovingFrame& frame,
                                                      std::vector<BasisAxis> axes) const {
    constexpr double distance = 1e-7;
    constexpr double least_change = 0.01;
    constexpr double least_power = -0.99;
    // The density at the very time of a jump still has the old power.
    const double before = t - 1e-9 * (t - coefficients_.model().start);
    for (std::size_t i = 0; varies_in_time_ && i < axes.size(); ++i) {
      for (BasisEnd* end : {&axes[i].lower, &axes[i].upper}) {
        if (!end->is_singular || end->absorbs) continue;
        const double step = end == &axes[i].lower ? distance : -distance;
        Matrix z(axes.size(), 1, 0.5);
        z(i, 0) = end->at + step;
        const FrameCoefficients local = coefficients_.at(before, frame, z);
        const double power = std::max(local.push(0, i) * step / local.spread(i, i)[0], least_power);
        if (std::isfinite(power) && std::abs(power - end->power) > least_change * (1.0 + power))
          end->power = power;
      }
    }
    return axes;
  }

  [[nodiscard]] Rule law(const MovingFrame& frame, const VectorXd& theta) const {
    const VectorXd masses = now_.family->nodes().weigh(theta).masses;
    return {frame.to_chart(now_.family->nodes().z), {masses.begin(), masses.end()}};
  }

  [[nodiscard]] BySide<bool> wanted_contacts(const MovingFrame& frame,
                                             const VectorXd& theta) const {
    if (!has_walls_) return contacts_;
    const Rule now = law(frame, theta);
    const BySide<double> near = felt_mass(*chart_, now, touching.depth);
    const BySide<double> wide = mass_near_walls(*chart_, now, clear.depth);
    BySide<bool> wanted{};
    for (std::size_t side = 0; side < wanted.size(); ++side) {
      wanted[side] =
          contacts_[side] ? wide[side] >= release_mass_[side] : near[side] > touching.mass;
    }
    return wanted;
  }

  // The fit can have longer tails than the law, and so touch more walls.
  Placement fit_to_walls(Start& start, const Resolution& resolution) {
    release_mass_ = {};
    for (fit_once(start, resolution); wanted_contacts(now_.frame, now_.theta) != contacts_;
         fit_once(start, resolution)) {
      contacts_ = wanted_contacts(now_.frame, now_.theta);
    }
    if (has_walls_) {
      std::ranges::transform(mass_near_walls(*chart_, law(now_.frame, now_.theta), clear.depth),
                             release_mass_.begin(),
                             [](double mass) { return std::min(clear.mass, 1e-3 * mass); });
    }
    return now_;
  }

  void fit_once(Start& start, const Resolution& resolution) {
    const FrameLayout layout = lay_out(*chart_, start.law, contacts_, resolution.reach);
    const Basis basis{with_powers_at(start.time, layout.frame, layout.axes), resolution.degree,
                      resolution.reach, resolution.linear_tails};
    // A filter starts again after each observation, mostly with the same tables.
    if (!now_.family || now_.family->basis() != basis ||
        now_.family->nodes_per_axis() != resolution.nodes) {
      now_.family = std::make_shared<TensorFamily>(basis, resolution.nodes, penalty_, may_compact_);
      now_.setting = std::make_shared<TensorSetting>(chart_, basis, resolution.fine_nodes());
    }
    now_.frame = layout.frame;
    now_.leader = layout.leader;
    now_.theta = now_.family->reference();
    if (start.is_gaussian && contacts_ == BySide<bool>{}) return;
    const VectorXd means = means_in_box(basis, layout.frame, start.law, start.time);
    try {
      now_.theta = now_.family->fit(means);
    } catch (const NumericalError& error) {
      // A density that has only just met an edge can be narrower than the spacing of the nodes.
      if (std::ranges::none_of(basis.axes, &BasisAxis::is_singular)) throw;
      throw TooCoarse(error.what());
    }
  }

  const ChartCoefficients& coefficients_;
  std::shared_ptr<const Chart> chart_;
  bool varies_in_time_;
  double penalty_;
  bool may_compact_;
  bool has_walls_;
  Placement now_;
  BySide<bool> contacts_{};
  BySide<double> release_mass_{};
};

}  // namespace

std::unique_ptr<Fitter> make_tamed_fitter(const ChartCoefficients& coefficients,
                                          const FamilyOptions& options) {
  return std::make_unique<TamedFitter>(coefficients, options);
}

VectorXd means_in_box(const Basis& basis, const MovingFrame& frame, const Rule& law, double t) {
  constexpr std::size_t batch = 1024;
  const Matrix z = frame.from_chart(law.nodes);
  VectorXd sums = VectorXd::Zero(static_cast<Eigen::Index>(basis.size()));
  double mass = 0.0;
  for (std::size_t n = 0; n < z.columns();) {
    Matrix points(z.rows(), batch);
    VectorXd weights = VectorXd::Zero(batch);
    for (std::size_t k = 0; k < batch && n < z.columns(); ++n) {
      if (law.weights[n] < negligible_mass || !basis.contains(z, n)) continue;
      for (std::size_t i = 0; i < z.rows(); ++i) points(i, k) = z(i, n);
      weights[k++] = law.weights[n];
    }
    const Matrix values = basis.values(points);
    for (std::size_t k = 0; k < values.rows(); ++k)
      sums[k] += as_vector(values.row(k)).dot(weights);
    mass += weights.sum();
  }
  if (mass < 1.0 - most_rim_mass) {
    throw TooNarrow(fmt::format("at t = {:.6g} the tails are too heavy for the family's box", t));
  }
  return sums / mass;
}

}  // namespace fisherflow
