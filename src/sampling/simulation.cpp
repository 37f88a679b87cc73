#include "sampling/simulation.hpp"

#include <algorithm>
#include <cmath>

#include "sampling/arrays.hpp"
#include "sampling/explosion.hpp"

namespace fisherflow {
namespace {

/// A block's arrays stay in the first-level cache.
constexpr std::size_t block_paths = 256;

/// Under absorption a block shrinks, and a step of its last few paths costs as much as one of many.
constexpr std::size_t absorbed_block_paths = 1024;

/// How often a block looks for absorbed paths, in long steps, and how many must be left for it to
/// go on as it is.
constexpr std::size_t steps_between_counts = 4;
constexpr double least_live_share = 0.85;

/// A block of paths, of which only those that may still have weight take steps.
class ShrinkingBlock {
 public:
  explicit ShrinkingBlock(Paths paths) : moving(std::move(paths)) {}

  void keep_moving(std::span<const std::size_t> lanes) {
    if (moving.size() == 0) return;
    if (all_.size() == 0) all_ = moving;
    static_cast<void>(all());
    Paths kept{.seed = moving.seed,
               .first = moving.first,
               .weight = std::vector(lanes.size(), 0.0),
               .time_inside = std::vector(lanes.size(), 0.0)};
    gather(moving.state, lanes, kept.state);
    gather(moving.weight, lanes, kept.weight);
    gather(moving.absorbed, lanes, kept.absorbed);
    gather(moving.time_inside, lanes, kept.time_inside);
    for (const std::size_t lane : lanes) kept.offsets.push_back(moving.offset(lane));
    moving = std::move(kept);
  }

  [[nodiscard]] const Paths& all() {
    if (all_.size() == 0) return moving;
    scatter(moving.state, moving.offsets, all_.state);
    scatter(moving.weight, moving.offsets, all_.weight);
    scatter(moving.absorbed, moving.offsets, all_.absorbed);
    scatter(moving.time_inside, moving.offsets, all_.time_inside);
    return all_;
  }

  Paths moving;

 private:
  Paths all_;  ///< Empty while all of them move.
};

/// Stops the paths that both blocks have lost to absorption, once they are many.
void drop_absorbed(ShrinkingBlock& fine, ShrinkingBlock& coarse, NormalStreams& normals) {
  const std::vector<double>& weight = fine.moving.weight;
  const std::vector<double>& other = coarse.moving.size() > 0 ? coarse.moving.weight : weight;
  std::size_t live = 0;
#pragma omp simd reduction(+ : live)
  for (std::size_t k = 0; k < weight.size(); ++k) live += weight[k] + other[k] != 0.0 ? 1 : 0;
  if (static_cast<double>(live) >= least_live_share * static_cast<double>(weight.size())) return;
  std::vector<std::size_t> lanes;
  for (std::size_t k = 0; k < weight.size(); ++k) {
    if (weight[k] + other[k] != 0.0) lanes.push_back(k);
  }
  fine.keep_moving(lanes);
  coarse.keep_moving(lanes);
  normals.keep(lanes);
}

}  // namespace

Simulation::Simulation(const Problem& problem, std::uint64_t seed, std::optional<double> step)
    : problem_(problem),
      seed_(seed),
      start_(problem.model),
      stepper_(problem.model),
      outputs_(problem),
      schedule_(plan_schedule(problem, start_, stepper_, step)) {}

std::size_t Simulation::times() const {
  return schedule_.segments.empty() ? 1 : schedule_.segments.back().output + 1;
}

Tally Simulation::empty_tally() const {
  return {0, Sums(times(), outputs_.size()), Sums(times(), outputs_.size()),
          Tails(times() * outputs_.unbounded().size())};
}

/// Calls `visit(output, paths by short steps, paths by long steps)` at each output time.
template <class Visit>
std::optional<LostPath> Simulation::march(std::uint64_t first, std::size_t count, bool compare,
                                          const Visit& visit) {
  ShrinkingBlock fine(start_.draw(seed_, first, count));
  ShrinkingBlock coarse(compare ? fine.moving : Paths{});
  NormalStreams normals(fine.moving.stream(0, Purpose::brownian), count);
  const bool absorbs = problem_.model.absorbs();
  const std::size_t cuts = schedule_.cuts;
  Matrix increments;
  Matrix total;
  std::size_t number = 0;
  visit(0, fine.all(), coarse.all());
  for (std::size_t s = 0; s < schedule_.segments.size(); ++s) {
    const Segment& segment = schedule_.segments[s];
    const auto step_of = [&](std::size_t index, std::size_t parts, std::size_t name) {
      Step step = segment.step(index, parts, name);
      step.split = schedule_.splits;
      return step;
    };
    for (std::size_t index = 0; index < segment.steps && fine.moving.size() > 0; ++index) {
      increments.reshape(stepper_.channels(), fine.moving.size());
      for (std::size_t cut = 0; cut < cuts; ++cut) {
        const Step step = step_of(index * cuts + cut, cuts, number++);
        draw_increments(normals, step.length, increments);
        stepper_.advance(step, increments, fine.moving);
        if (compare && cut == 0) total = increments;
        if (compare && cut > 0) add_scaled(total.values(), 1.0, increments.values());
      }
      if (compare) stepper_.advance(step_of(index, 1, number - 1), total, coarse.moving);
      if (absorbs && number / cuts % steps_between_counts == 0)
        drop_absorbed(fine, coarse, normals);
    }
    for (const Paths* paths : {&fine.moving, &coarse.moving}) {
      if (const auto lane = first_lost(*paths)) return LostPath{first + paths->offset(*lane), s};
    }
    if (segment.ends_at_output) visit(segment.output, fine.all(), coarse.all());
  }
  return std::nullopt;
}

std::optional<LostPath> Simulation::find_centres() {
  constexpr std::size_t pilot_paths = 1024;
  centres_ = Matrix(times(), outputs_.size());
  return march(0, pilot_paths, false,
               [&](std::size_t time, const Paths& paths, const Paths& /*coarse*/) {
                 if (time > 0)
                   std::ranges::copy(centres_.row(time - 1), centres_.row(time).begin());
                 outputs_.recentre(problem_.times[time], paths, centres_.row(time));
               });
}

Moments Simulation::rough_moments(std::size_t time) const {
  return outputs_.unpack(problem_.times[time], centres_.row(time)).summary.moments;
}

Tally Simulation::run(std::uint64_t first, std::size_t count, bool compare) {
  Tally tally = empty_tally();
  Matrix terms;
  Matrix differences;
  const auto add = [&](std::size_t time, const Paths& fine, const Paths& coarse) {
    outputs_.terms(problem_.times[time], fine, centres_.row(time), terms);
    tally.terms.add(time, terms);
    const std::vector<std::size_t>& unbounded = outputs_.unbounded();
    for (std::size_t k = 0; k < unbounded.size(); ++k)
      tally.tails.add_terms(time * unbounded.size() + k, terms.row(unbounded[k]));
    if (!compare) return;
    outputs_.terms(problem_.times[time], coarse, centres_.row(time), differences);
    add_scaled(differences.values(), -1.0, terms.values());
    tally.differences.add(time, differences);
  };
  const std::size_t most = problem_.model.absorbs() ? absorbed_block_paths : block_paths;
  while (tally.paths < count && !tally.lost) {
    const std::size_t block = std::min(most, count - tally.paths);
    tally.lost = march(first + tally.paths, block, compare, add);
    tally.paths += block;
  }
  return tally;
}

std::vector<double> Simulation::estimate(const Tally& tally, std::size_t time,
                                         bool long_steps) const {
  const std::span<const double> fine = tally.terms.plain.row(time);
  std::vector<double> sums(fine.begin(), fine.end());
  if (long_steps) add_scaled(sums, 1.0, tally.differences.plain.row(time));
  return outputs_.estimate(centres_.row(time), sums, static_cast<double>(tally.paths));
}

double Simulation::survivors(const Tally& tally, std::size_t time) const {
  const auto count = static_cast<double>(tally.paths);
  const double mass =
      centres_(time, Outputs::mass) + tally.terms.plain(time, Outputs::mass) / count;
  return effective_paths(mass, tally.terms.deviation(time, Outputs::mass, count), count);
}

// The square of a state has twice the state's own exponent, and a product has the sum of two.
std::vector<double> Simulation::error_factors(const Tally& tally, std::size_t time) const {
  const std::vector<std::size_t>& unbounded = outputs_.unbounded();
  const double alive = survivors(tally, time);
  std::vector<double> exponents(outputs_.size(), 0.0);
  for (std::size_t k = 0; k < unbounded.size(); ++k) {
    exponents[unbounded[k]] =
        tally.tails.exponent(time * unbounded.size() + k, static_cast<std::size_t>(alive),
                             tally.terms.squares(time, unbounded[k]));
  }
  for (std::size_t i = 0; i < outputs_.dimension(); ++i) {
    exponents[Outputs::mean(i)] = exponents[outputs_.covariance(i, i)] / 2.0;
    for (std::size_t j = 0; j < i; ++j)
      exponents[outputs_.covariance(i, j)] =
          exponents[Outputs::mean(i)] + exponents[Outputs::mean(j)];
  }
  std::ranges::transform(exponents, exponents.begin(), heavy_tail_factor);
  return exponents;
}

std::optional<double> Simulation::explosion_time(const LostPath& lost) {
  return fisherflow::explosion_time(problem_.model, schedule_, stepper_,
                                    start_.draw(seed_, lost.path, 1), lost.segment);
}

}  // namespace fisherflow
