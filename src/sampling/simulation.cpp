#include "sampling/simulation.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "sampling/arrays.hpp"

namespace fisherflow {
namespace {

/// A block's arrays stay in the first-level cache.
constexpr std::size_t block_paths = 256;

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
  std::vector<Expr> formulas = model.drift;
  for (const auto& row : model.noise) formulas.insert(formulas.end(), row.begin(), row.end());
  formulas.push_back(model.killing);
  const Program coefficients(formulas);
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

}  // namespace

std::string Tally::to_bytes() const {
  std::vector<double> numbers{static_cast<double>(paths)};
  for (const Matrix* sums :
       {&terms.plain, &terms.squares, &differences.plain, &differences.squares}) {
    numbers.insert(numbers.end(), sums->values().begin(), sums->values().end());
  }
  if (lost) numbers = {0.0, static_cast<double>(lost->path), static_cast<double>(lost->segment)};
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
}

void Tally::add(std::string_view bytes) {
  if (lost) return;
  std::vector<double> numbers(bytes.size() / sizeof(double));
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  std::span<const double> other = numbers;
  if (other[0] == 0.0) {
    lost = {static_cast<std::uint64_t>(other[1]), static_cast<std::size_t>(other[2])};
    return;
  }
  paths += static_cast<std::size_t>(other[0]);
  other = other.subspan(1);
  for (Matrix* sums : {&terms.plain, &terms.squares, &differences.plain, &differences.squares}) {
    add_scaled(sums->values(), 1.0, other);
    other = other.subspan(sums->values().size());
  }
}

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
  return {0, Sums(times(), outputs_.size()), Sums(times(), outputs_.size())};
}

/// Calls `visit(output, paths by short steps, paths by long steps)` at each output time.
template <class Visit>
std::optional<LostPath> Simulation::march(std::uint64_t first, std::size_t count, bool compare,
                                          const Visit& visit) {
  Paths fine = start_.draw(seed_, first, count);
  Paths coarse = compare ? fine : Paths{};
  NormalStreams normals(fine.stream(0, Purpose::brownian), count);
  Matrix increments(stepper_.channels(), count);
  Matrix total(stepper_.channels(), count);
  std::size_t number = 0;
  visit(0, fine, coarse);
  for (std::size_t s = 0; s < schedule_.segments.size(); ++s) {
    const Segment& segment = schedule_.segments[s];
    for (std::size_t index = 0; index < segment.steps * schedule_.cuts; ++index, ++number) {
      const Step step = segment.step(index, schedule_.cuts, number);
      draw_increments(normals, step.length, increments);
      stepper_.advance(step, increments, fine);
      if (!compare) continue;
      add_scaled(total.values(), 1.0, increments.values());
      if ((index + 1) % schedule_.cuts != 0) continue;
      stepper_.advance(segment.step(index / schedule_.cuts, 1, number), total, coarse);
      std::ranges::fill(total.values(), 0.0);
    }
    for (const Paths* paths : {&fine, &coarse}) {
      if (const auto lane = first_lost(*paths)) return LostPath{first + *lane, s};
    }
    if (segment.ends_at_output) visit(segment.output, fine, coarse);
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

Tally Simulation::run(std::uint64_t first, std::size_t count, bool compare) {
  Tally tally = empty_tally();
  Matrix terms;
  Matrix differences;
  const auto add = [&](std::size_t time, const Paths& fine, const Paths& coarse) {
    outputs_.terms(problem_.times[time], fine, centres_.row(time), terms);
    tally.terms.add(time, terms);
    if (!compare) return;
    outputs_.terms(problem_.times[time], coarse, centres_.row(time), differences);
    add_scaled(differences.values(), -1.0, terms.values());
    tally.differences.add(time, differences);
  };
  while (tally.paths < count && !tally.lost) {
    const std::size_t block = std::min(block_paths, count - tally.paths);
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

std::optional<Simulation::LastSeen> Simulation::follow_closely(const LostPath& lost,
                                                               bool implicit) {
  constexpr std::size_t budget = 200'000;
  Paths path = start_.draw(seed_, lost.path, 1);
  NormalStreams normals(path.stream(0, Purpose::brownian), 1);
  Matrix increments(stepper_.channels(), 1);
  LastSeen last{{}, path, increments};
  std::size_t number = 0;
  std::size_t small_number = 0;
  for (std::size_t s = 0; s <= lost.segment; ++s) {
    const Segment& segment = schedule_.segments[s];
    const std::size_t steps = segment.steps * schedule_.cuts;
    // An instability may grow through several segments before it overflows, so all are cut.
    const std::size_t parts = std::max<std::size_t>(budget / (steps * (lost.segment + 1)), 4);
    for (std::size_t index = 0; index < steps; ++index) {
      const double h = segment.step(index, schedule_.cuts, 0).length;
      draw_increments(normals, h, increments);
      const Matrix pieces = bridge(increments, h, parts, path, number++);
      for (std::size_t part = 0; part < parts; ++part) {
        last.step = segment.step(index * parts + part, schedule_.cuts * parts, small_number++);
        last.step.implicit = last.step.implicit || implicit;
        last.paths = path;
        for (std::size_t j = 0; j < pieces.rows(); ++j) last.increments(j, 0) = pieces(j, part);
        stepper_.advance(last.step, last.increments, path);
        if (first_lost(path)) return last;
      }
    }
  }
  return std::nullopt;
}

std::optional<double> Simulation::explosion_time(const LostPath& lost) {
  const std::optional<LastSeen> last = follow_closely(lost, false);
  if (!last || (stepper_.allows_implicit() && !follow_closely(lost, true))) return std::nullopt;
  check_coefficients(problem_.model, last->step, last->paths, last->increments);
  return last->step.middle;
}

}  // namespace fisherflow
