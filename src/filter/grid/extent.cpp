#include "filter/grid/extent.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/grid/coordinate.hpp"

namespace fisherflow {
namespace {

constexpr double least_points = 32.0;
constexpr double most_points = 1e9;
constexpr double flare_unit = 1.0 / 1024.0;

/// The map of a graded extent: y = centre + scale sinh(first + step place).
struct Grading {
  explicit Grading(const Extent& extent)
      : first(-flare_unit * extent.flare[0]),
        last(flare_unit * extent.flare[1]),
        step((last - first) / extent.points),
        scale((extent.upper - extent.lower) / (std::sinh(last) - std::sinh(first))),
        centre(extent.lower - scale * std::sinh(first)) {}

  double first;
  double last;
  double step;
  double scale;
  double centre;
};

std::uint16_t flare_of(double u) {
  return static_cast<std::uint16_t>(std::clamp(std::round(u / flare_unit), 1.0, 65535.0));
}

std::uint32_t count_of(double cells) {
  return static_cast<std::uint32_t>(std::clamp(std::round(cells), least_points, most_points));
}

}  // namespace

double Extent::cell() const {
  if (!is_graded()) return (upper - lower) / points;
  const Grading grading(*this);
  return grading.scale * grading.step;
}

double Extent::at(double place) const {
  if (!is_graded()) return lower + place * cell();
  const Grading grading(*this);
  return grading.centre + grading.scale * std::sinh(grading.first + grading.step * place);
}

double Extent::place_of(double y) const {
  if (!is_graded()) return (y - lower) / cell();
  const Grading grading(*this);
  return (std::asinh((y - grading.centre) / grading.scale) - grading.first) / grading.step;
}

std::vector<double> Extent::knots() const {
  constexpr double knots_in_unit = 3.0;  // Of u.
  const double segments = std::ceil(knots_in_unit * flare_unit * (flare[0] + flare[1]));
  std::vector<double> all{lower};
  for (int k = 1; k < segments; ++k) all.push_back(at(points / segments * k));
  all.push_back(upper);
  return all;
}

Extent Extent::part(double first, double last, double share) const {
  Extent result{at(first), last == points ? upper : at(last),
                static_cast<std::uint32_t>(std::lround(share * (last - first)))};
  if (is_graded()) {
    const Grading grading(*this);
    result.flare = {flare_of(-grading.first - grading.step * first),
                    flare_of(grading.first + grading.step * last)};
  }
  return result;
}

void Core::cover(const Core& other) {
  const double lower = std::min(centre - half_width, other.centre - other.half_width);
  const double upper = std::max(centre + half_width, other.centre + other.half_width);
  *this = {0.5 * (lower + upper), 0.5 * (upper - lower)};
}

bool is_far(const Range& range, const Extent& extent, int side) {
  if (side_of(range, side).boundary == Boundary::open) return true;
  return (side == 0 ? extent.lower : extent.upper) != Coordinate(range).end(side);
}

Extent lay_extent(const Range& range, double lower, double upper, double cell, double block) {
  constexpr double steps_in_octave = 4.0;
  cell = std::exp2(std::round(steps_in_octave * std::log2(cell)) / steps_in_octave);
  block *= cell;
  const Coordinate coordinate(range);
  lower = std::floor(lower / block) * block;
  upper = std::ceil(upper / block) * block;
  // A far end a few cells from a bound saves nothing, and may sit on a singularity.
  if (range.is_periodic() || lower < coordinate.end(0) + 4.0 * cell) lower = coordinate.end(0);
  if (range.is_periodic() || upper > coordinate.end(1) - 4.0 * cell) upper = coordinate.end(1);
  return {lower, upper, count_of((upper - lower) / cell)};
}

Extent lay_graded_extent(const Core& core, double lower, double upper, double cell) {
  constexpr double most_step = 0.15;  // Of u: each cell is at most 16% longer than the last.
  constexpr double spare_cells = 5.0;
  const double scale = std::max(core.half_width, cell / most_step);
  const double step = cell / scale;
  const auto flare_for = [&](double distance) {
    return flare_of(std::asinh(std::max(distance / scale, 1.0)) + spare_cells * step);
  };
  const std::array flare{flare_for(core.centre - lower), flare_for(upper - core.centre)};
  return {core.centre - scale * std::sinh(flare_unit * flare[0]),
          core.centre + scale * std::sinh(flare_unit * flare[1]),
          count_of(flare_unit * (flare[0] + flare[1]) / step), flare};
}

}  // namespace fisherflow
