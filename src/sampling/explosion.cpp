#include "sampling/explosion.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "sampling/scheme.hpp"

namespace fisherflow {
namespace {

/// Cuts one path's increments over a time `h` into equal parts, with a column for each, by the
/// Brownian bridge.
Matrix bridge(const Matrix& increments, double h, std::size_t parts, const Paths& path,
              std::size_t step) {
  const auto count = static_cast<double>(parts);
  RandomStream random(path.stream(0, Purpose::bridge), static_cast<std::uint32_t>(step));
  std::normal_distribution<double> normal(0.0, std::sqrt(h / count));
  Matrix result(increments.rows(), parts);
  for (std::size_t j = 0; j < result.rows(); ++j) {
    const std::span<double> row = result.row(j);
    std::ranges::generate(row, [&] { return normal(random); });
    const double shift = (increments(j, 0) - std::reduce(row.begin(), row.end())) / count;
    for (double& part : row) part += shift;
  }
  return result;
}

/// Blames a coefficient if one is not finite where a step began or where Euler's step would end.
/// Overflow, except at the very start, is left to count as an explosion.
void check_coefficients(const Model& model, const Step& step, const Paths& path,
                        const Matrix& increments) {
  const std::size_t d = model.dimension();
  const Program coefficients(coefficients_of(model));
  const std::size_t columns = model.noise.front().size();

  Paths probe = path;
  for (const bool at_start : {true, false}) {
    const std::vector<double> point = probe.point(0);
    const std::vector<double> values = coefficients.at(step.middle, point);
    const bool moderate = std::ranges::all_of(point, [](double x) { return std::abs(x) < 1e50; });
    const bool undefined = std::ranges::any_of(values, [&](double value) {
      return std::isnan(value) || (std::isinf(value) && at_start && step.number == 0);
    });
    if (moderate && undefined) model.reject_coefficients_at(step.middle, point);
    for (std::size_t i = 0; i < d; ++i) {
      probe.state(i, 0) += step.length * values[i];
      for (std::size_t j = 0; j < columns; ++j) {
        probe.state(i, 0) += values[d + i * columns + j] * increments(j, 0);
      }
    }
    fold_into(model.domain, probe.state);
  }
}

/// The step in which a path was lost, and the path before it.
struct LastSeen {
  Step step;
  Paths paths;
  Matrix increments;
};

std::optional<LastSeen> follow_closely(const Schedule& schedule, Stepper& stepper, Paths path,
                                       std::size_t last_segment, bool implicit) {
  constexpr std::size_t budget = 200'000;
  NormalStreams normals(path.stream(0, Purpose::brownian), 1);
  Matrix increments(stepper.channels(), 1);
  LastSeen last{{}, path, increments};
  std::size_t number = 0;
  std::size_t small_number = 0;
  for (std::size_t s = 0; s <= last_segment; ++s) {
    const Segment& segment = schedule.segments[s];
    const std::size_t steps = segment.steps * schedule.cuts;
    // An instability may grow through several segments before it overflows, so all are cut.
    const std::size_t parts = std::max<std::size_t>(budget / (steps * (last_segment + 1)), 4);
    for (std::size_t index = 0; index < steps; ++index) {
      const double h = segment.step(index, schedule.cuts, 0).length;
      draw_increments(normals, h, increments);
      const Matrix pieces = bridge(increments, h, parts, path, number++);
      for (std::size_t part = 0; part < parts; ++part) {
        last.step = segment.step(index * parts + part, schedule.cuts * parts, small_number++);
        last.step.implicit = last.step.implicit || implicit;
        last.paths = path;
        for (std::size_t j = 0; j < pieces.rows(); ++j) last.increments(j, 0) = pieces(j, part);
        stepper.advance(last.step, last.increments, path);
        if (first_lost(path)) return last;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> explosion_time(const Model& model, const Schedule& schedule, Stepper& stepper,
                                     const Paths& path, std::size_t last_segment) {
  const auto follow = [&](bool implicit) {
    return follow_closely(schedule, stepper, path, last_segment, implicit);
  };
  const std::optional<LastSeen> last = follow(false);
  if (!last || (stepper.allows_implicit() && !follow(true))) return std::nullopt;
  check_coefficients(model, last->step, last->paths, last->increments);
  return last->step.middle;
}

}  // namespace fisherflow
