#include "model/edges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/normal.hpp"
#include "model/bumps.hpp"
#include "model/divisors.hpp"

namespace fisherflow {
namespace {

/// A start that has more mass than this beyond an edge lies on both sides of it.
constexpr double unseen_mass = 1e-9;

/// Unless the equation has no value there: then a tail of up to this mass is cut off.
constexpr double cut_mass = 1e-3;

/// With more than this, the start is taken to lie on both sides on purpose.
constexpr double tail_mass = 0.4;

/// With distance s from an edge, the squared noise a goes as s^power, and the inward drift is f.
struct Behaviour {
  double power = 0.0;
  double pull = 0.0;  ///< The limit of 2 f s / a.
  int drift = 0;      ///< The sign of f on the edge.

  /// With no flux, a p is proportional to exp(integral of 2 f / a).
  [[nodiscard]] double shape() const { return 1.0 - power + pull; }
};

double rounded(double value) { return std::round(value * 1e5) / 1e5; }

/// Looks at one end of one state's range.
class EdgeProbe {
 public:
  EdgeProbe(const Model& model, std::size_t axis, double inward, const std::vector<double>& times)
      : model_(model),
        axis_(axis),
        inward_(inward),
        noise_({model.diffusion[axis][axis]}),
        drift_({inward * model.drift[axis]}) {
    // The start, and a point beside it in case the start is special, as v = 0 is.
    std::vector<double> beside = model.initial.moments.mean;
    for (std::size_t j = 0; j < beside.size(); ++j) {
      const double room = model.domain[j].upper.at - beside[j];
      beside[j] += std::min(0.0731 * scale_of(j, 0.0), room > 0.0 ? room / 3.0 : -1e-3 * beside[j]);
    }
    for (const double t : times) {
      lines_.push_back({model.initial.moments.mean, axis, t});
      lines_.push_back({beside, axis, t});
    }
  }

  /// One for each line on which there is noise.
  [[nodiscard]] std::vector<Behaviour> behaviours(double edge) const {
    const double s = std::max(1e-7 * scale_of(axis_, edge), 1e-9 * std::abs(edge));
    const std::vector<double> x{edge, edge + inward_ * s, edge + inward_ * 2.0 * s};
    std::vector<Behaviour> all;
    for (const Line& line : lines_) {
      const std::vector<double> a = values_along(noise_, line, x);
      const std::vector<double> f = values_along(drift_, line, x);
      if (!(a[1] > 0.0) || !(a[2] > 0.0) || !std::isfinite(f[1])) continue;
      const double near = 2.0 * f[1] * s / a[1];
      const double far = 4.0 * f[2] * s / a[2];
      Behaviour behaviour{std::max(0.0, std::round(1e3 * std::log2(a[2] / a[1])) / 1e3)};
      if (std::abs(f[1]) > 2.0 * std::abs(f[2] - f[1]) || std::abs(f[1]) > std::abs(f[2])) {
        behaviour.drift = f[1] > 0.0 ? 1 : -1;
      }
      // The ratio tends to zero, to a number, or to infinity.
      const double order = std::log2(std::abs(far / near));
      if (order < -0.01) behaviour.pull = std::copysign(1e3, near);
      if (std::abs(order) <= 0.01) behaviour.pull = rounded(2.0 * near - far);
      all.push_back(behaviour);
    }
    return all;
  }

  /// The nearest place, outward from the start, that paths cannot cross and that bounds the start.
  /// Sets `stray_tail` if it passes one beyond which the start has only a tail.
  [[nodiscard]] std::optional<double> implied_edge(std::string& stray_tail) const {
    std::vector<double> marks = landmarks(model_.diffusion[axis_][axis_], lines_[1]);
    std::ranges::copy(poles(), std::back_inserter(marks));
    sort_and_deduplicate(marks);
    if (inward_ > 0.0) std::ranges::reverse(marks);
    const Range& range = model_.domain[axis_];
    for (const double edge : marks) {
      const double depth = inward_ * (model_.initial.moments.mean[axis_] - edge);
      if (depth < 0.0 || edge <= range.lower.at || edge >= range.upper.at) continue;
      const std::vector<Behaviour> all = behaviours(edge);
      const auto holds = [&](const Behaviour& b) {
        // Without a zero of the noise, it takes a drift as singular as Bessel's in two dimensions.
        return b.power > 0.0 ? b.drift >= (depth > 0.0 ? 0 : 1) : b.pull >= 1.0 && depth > 0.0;
      };
      if (all.empty() || !std::ranges::all_of(all, holds)) continue;
      const double mass = mass_beyond(edge);
      if (mass < (may_cut_start_at(edge) ? cut_mass : unseen_mass)) return edge;
      if (mass > tail_mass || !stray_tail.empty()) continue;
      stray_tail = fmt::format(
          "; a mass of {0:.2g} starts {1} {2} = {3:g}, which paths cannot cross, and a bound under "
          "[domain.{2}] would cut it off",
          mass, inward_ > 0.0 ? "below" : "above", model_.state[axis_], edge);
    }
    return std::nullopt;
  }

 private:
  /// Where a divisor in the drift is zero.
  [[nodiscard]] std::vector<double> poles() const {
    std::vector<double> found;
    for (const Expr& divisor : divisors_of(model_.drift[axis_])) {
      std::ranges::copy(landmarks(divisor, lines_[1]), std::back_inserter(found));
    }
    return found;
  }

  [[nodiscard]] double scale_of(std::size_t j, double from) const {
    const Moments& start = model_.initial.moments;
    const double size = std::abs(start.mean[j] - from) + std::sqrt(start.covariance(j, j));
    return size > 0.0 ? size : std::min(1.0, model_.domain[j].upper.at - model_.domain[j].lower.at);
  }

  [[nodiscard]] bool may_cut_start_at(double edge) const {
    if (model_.dimension() > max_density_dimension) return false;
    const std::vector<double> x{edge - inward_ * 1e-3 * scale_of(axis_, edge)};
    return std::ranges::any_of(model_.sources, [&](const Formula& source) {
      return std::isnan(values_along(Program({source.expr}), lines_[0], x)[0]);
    });
  }

  [[nodiscard]] double mass_beyond(double edge) const {
    const InitialLaw& law = model_.initial;
    if (law.kind == InitialLaw::Kind::point) return 0.0;
    if (law.kind == InitialLaw::Kind::gaussian) {
      const double depth = std::abs(law.moments.mean[axis_] - edge);
      return normal_cdf(-depth / std::sqrt(law.moments.covariance(axis_, axis_)));
    }
    const Rule rule = initial_rule(law);
    double mass = 0.0;
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      if (inward_ * (rule.nodes(axis_, k) - edge) < 0.0) mass += rule.weights[k];
    }
    return mass;
  }

  const Model& model_;
  std::size_t axis_;
  double inward_;
  Program noise_;
  Program drift_;
  std::vector<Line> lines_;
};

void describe(Side& side, const std::vector<Behaviour>& all, const std::string& place) {
  if (all.empty()) return;
  const Behaviour& first = all.front();
  const double power = std::ranges::min(all, {}, &Behaviour::power).power;
  const bool pushed_in = std::ranges::max(all, {}, &Behaviour::drift).drift > 0;
  if (power >= 2.0 && first.drift < 0) return;  // The drift alone reaches it, as it would a wall.
  side.noise_power = power;
  if (power >= 2.0 || first.pull >= 1.0) {
    side.boundary = Boundary::reflecting;  // Never reached, so nothing is absorbed.
  } else if (side.boundary == Boundary::open) {
    side.boundary = pushed_in ? Boundary::reflecting : Boundary::absorbing;
  }
  if (side.boundary != Boundary::reflecting || power >= 2.0) return;
  side.shape = std::ranges::max(all, {}, &Behaviour::pull).shape();
  if (first.shape() > 0.0) side.shape = first.shape();
  if (side.shape <= 0.0) {
    throw InputError(fmt::format(
        "{}: paths that reach {} stay there, since neither noise nor drift takes them back; make "
        "that boundary \"absorbing\"",
        place, side.at));
  }
}

}  // namespace

bool classify_edges(Model& model, const std::vector<RangeSpec>& given,
                    const std::vector<double>& times) {
  bool added = false;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (model.domain[i].is_periodic()) continue;
    const auto varies = [i](const Expr& formula) { return formula.depends_on(i); };
    const bool may_have_edge =
        varies(model.diffusion[i][i]) || std::ranges::any_of(divisors_of(model.drift[i]), varies);
    for (const double inward : {1.0, -1.0}) {
      Side& side = inward > 0.0 ? model.domain[i].lower : model.domain[i].upper;
      if (side.boundary == Boundary::open && !may_have_edge) continue;
      const EdgeProbe probe(model, i, inward, times);
      std::string place = model.sources.front().place;
      if (side.boundary != Boundary::open) {
        place = (inward > 0.0 ? given[i].lower : given[i].upper).at.value_or(Formula{}).place;
      } else if (const std::optional<double> edge = probe.implied_edge(model.stray_tail)) {
        side.at = *edge;
        added = true;
      } else {
        continue;
      }
      describe(side, probe.behaviours(side.at), place);
    }
  }
  return added;
}

}  // namespace fisherflow
