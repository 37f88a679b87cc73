// How the nodes of a NodePosterior find a posterior that is narrow, or far from the prior's centre.
#include <fmt/format.h>

#include "filter/moment/posterior.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow::moment {
namespace {

/// The mass that may lie in the outer shell of the ball: of a Gaussian that is to be exact, and of
/// a posterior that only shows the nodes where to go.
constexpr double gaussian_rim = 1e-6;

constexpr double locating_rim = 2e-2;

/// Moments that only place the nodes may be this much rougher. A node counts for at most
/// `locating_cap`, so that a few nodes between two jumps are enough.
constexpr double locating_roughness = 2.5;
constexpr double locating_cap = 8.0;

/// Tempering goes on with the same level while it raises the power by this factor a round.
constexpr double good_progress = 1.5;

constexpr int most_rounds = 400;  ///< A round moves the nodes by about 6 standard deviations.
constexpr int most_leaps = 6;
constexpr int most_widenings = 3;
constexpr double widening = 1.5;

}  // namespace

bool NodePosterior::is_resolved() {
  state_.roughness = density_.roughness(nodes());
  return state_.roughness <= allowed_roughness() && density_.shift > impossible &&
         density_.mean_of(nodes(), nodes().rim[0]) <= (is_gaussian_ ? gaussian_rim : allowed_rim);
}

NodePosterior::Misfit NodePosterior::misfit(double power) {
  temper(power);
  if (density_.shift <= impossible) return Misfit::rough;
  if (density_.mean_of(nodes(), nodes().rim[0]) > locating_rim) return Misfit::outside;
  const double limit = std::max(locating_roughness, 2.0 * allowed_roughness_);
  return density_.roughness(nodes(), locating_cap) > limit ? Misfit::rough : Misfit::none;
}

std::pair<double, NodePosterior::Misfit> NodePosterior::highest_power(double known) {
  constexpr double least_power = 1e-40;
  constexpr int bisections = 14;
  double high = 1.0;
  Misfit cause = misfit(high);
  if (cause == Misfit::none) return {high, cause};
  double low = known;
  for (int k = 0; k<bisections; k += low> 0.0 ? 1 : 0) {
    if (high < least_power || (cause == Misfit::rough && high < 1.2 * low)) break;
    const double power = low > 0.0 ? std::sqrt(low * high) : high / 16.0;
    if (const Misfit found = misfit(power); found == Misfit::none) {
      low = power;
    } else {
      high = power;
      cause = found;
    }
  }
  return {low, cause};
}

void NodePosterior::follow_density() {
  MeanAndCovariance z = weighted_moments(states_, nodes().z, density_.mass[0], nodes().count);
  // Nodes cannot see a width far below their spacing.
  const double least = 0.02 * nodes().spacing * nodes().spacing;
  for (std::size_t i = 0; i < states_; ++i) z.covariance[i][i] += least;
  state_.nodes.frame = frame_of(states_, state_.nodes.frame.carry(states_, z));
}

FilterFlags NodePosterior::resolve() {
  const std::size_t top = statistics_.ladder().levels() - 1;
  const std::size_t first_level = state_.nodes.level;
  NodePlace& place = state_.nodes;
  state_.on_member_nodes = false;
  double power = 0.0;  // The frame is that of the posterior with this power of the likelihood.
  int leaps = 0;
  int widenings = 0;
  for (int round = 0;; ++round) {
    evaluate_on_nodes();
    temper(1.0);
    if (is_resolved()) return 0;
    if (round == most_rounds) break;
    const bool is_possible = density_.shift > impossible;
    const bool is_rough = state_.roughness > allowed_roughness();

    if (power == 1.0 && misfit(1.0) == Misfit::none) {
      if (is_rough && place.level < top) {
        ++place.level;
      } else if (!is_rough && widenings++ < most_widenings) {
        const SmallMatrix wider =
            matrix_of(states_, [](auto i, auto j) { return i == j ? widening * widening : 0.0; });
        place.frame = frame_of(states_, place.frame.carry(states_, {.covariance = wider}));
      } else {
        return 0;  // Only a jump, or a heavy tail, is left.
      }
      continue;
    }

    const auto [reached, cause] = highest_power(power);
    const bool advances = cause == Misfit::none || reached > good_progress * power ||
                          (cause == Misfit::outside && reached > power);
    if (reached > power || cause == Misfit::none) {
      temper(power = reached);
      follow_density();
    }
    if (advances) continue;
    if (place.level < top && (cause == Misfit::rough || !is_possible)) {
      ++place.level;
    } else if (is_possible && leaps++ < most_leaps) {
      // No power helps, as with a likelihood that is 0 outside a window: go where the mass is seen.
      evaluate_on_nodes();
      temper(power = 1.0);
      follow_density();
      place.level = first_level;
    } else {
      break;
    }
  }
  evaluate_on_nodes();
  temper(1.0);
  if (density_.shift <= impossible) {
    throw NumericalError(fmt::format(
        "the datum at t = {:.6g} is impossible wherever the state may be", state_.data_time));
  }
  return is_resolved() ? 0 : bit(FilterFlag::unresolved);
}

}  // namespace fisherflow::moment
