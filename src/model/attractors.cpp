#include "fisherflow/model/attractors.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {
namespace {

using Point = std::vector<double>;

bool is_inside(const Model& model, std::span<const double> x) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Range& range = model.domain[i];
    if (!range.is_periodic() && !(x[i] > range.lower.at && x[i] < range.upper.at)) return false;
  }
  return true;
}

Attractor around(std::span<const double> x) {
  const Point point(x.begin(), x.end());
  return {point, point, point};
}

void extend(Attractor& set, std::span<const double> x) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    set.lower[i] = std::min(set.lower[i], x[i]);
    set.upper[i] = std::max(set.upper[i], x[i]);
  }
}

class Follower {
 public:
  Follower(const Model& model, const AttractorSearch& search)
      : model_(model), search_(search), drift_(model.drift) {}

  struct Fate {
    Attractor set;
    bool rests = false;  ///< Otherwise it goes round.
  };

  /// Unset if the path leaves the domain, or is still on its way.
  [[nodiscard]] std::optional<Fate> follow(const Point& from) const {
    constexpr int doublings = 50;
    constexpr std::size_t turn_evaluations = 60;
    Attractor swept = around(from);  // In the present span of time; each is twice the last.
    const OdeSystem system{
        .rate = [&](double /*t*/, std::span<const double> x, std::span<double> rate) {
          std::ranges::copy(drift_.at(search_.t, x), rate.begin());
          extend(swept, x);
          return is_inside(model_, x);
        }};
    OdeOptions options{.relative_tolerance = 1e-6, .max_evaluations = 4000};
    for (const double width : search_.widths) options.absolute_tolerance.push_back(1e-3 * width);
    try {
      OdeSolver solver(system, 0.0, from, options);
      Attractor before = swept;
      for (int doubling = -doublings; doubling <= 0; ++doubling) {
        const std::size_t spent = solver.evaluations();
        before = std::exchange(swept, around(solver.state()));
        solver.advance_to(std::ldexp(search_.duration, doubling));
        if (solver.evaluations() - spent > turn_evaluations && agree(before, swept))
          return Fate{swept};
      }
      const Attractor end = around(solver.state());
      if (agree(around(swept.point), end)) return Fate{end, true};
    } catch (const NumericalError&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  /// Periodic states do not count, as a path may go round them for ever.
  [[nodiscard]] bool agree(const Attractor& a, const Attractor& b) const {
    for (std::size_t i = 0; i < a.point.size(); ++i) {
      if (model_.domain[i].is_periodic()) continue;
      const double slack = 0.1 * search_.widths[i] + 0.02 * (a.upper[i] - a.lower[i]);
      if (!(std::abs(a.lower[i] - b.lower[i]) + std::abs(a.upper[i] - b.upper[i]) < 2.0 * slack))
        return false;
    }
    return true;
  }

 private:
  const Model& model_;
  const AttractorSearch& search_;
  Program drift_;
};

}  // namespace

std::vector<Attractor> find_attractors(const Model& model, const AttractorSearch& search) {
  const Follower follower(model, search);
  std::vector<Attractor> found;
  std::vector<std::pair<double, Attractor>> orbits;  // With the distances of their starts.
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (const double distance : {1000.0, 300.0, 70.0, 25.0, 8.0}) {
      for (const double way : {-1.0, 1.0}) {
        Point from(search.centre.begin(), search.centre.end());
        from[i] += way * distance * search.widths[i];
        const auto fate = is_inside(model, from) ? follower.follow(from) : std::nullopt;
        // A state on which no drift acts stays wherever it starts.
        if (!fate || std::abs(fate->set.point[i] - from[i]) < 0.1 * search.widths[i]) continue;
        // A wave that dies slowly looks like a cycle, but not the same one from two distances.
        const auto confirms = [&](const auto& orbit) {
          return orbit.first != distance && follower.agree(orbit.second, fate->set);
        };
        if (fate->rests || std::ranges::any_of(orbits, confirms)) found.push_back(fate->set);
        if (!fate->rests) orbits.emplace_back(distance, fate->set);
      }
    }
  }
  return found;
}

}  // namespace fisherflow
