// What one datum costs the projection filter of degree 4, in steps of one particle of a plain
// bootstrap filter. An ensemble's step also simulates the path and scores the posterior.

#include <fmt/format.h>

#include "fisherflow/filter/ensemble.hpp"
#include "fisherflow/run/runtime.hpp"
#include "peers/bootstrap.hpp"
#include "support/tracking.hpp"
#include "timing.hpp"

namespace {

using namespace fisherflow;

constexpr double interval = 0.01;

class NoSink final : public Sink {
 public:
  void write(const std::string& /*parent*/, const Record& /*record*/) override {}
  void write(const std::string& /*group*/, const Block& /*block*/) override {}
};

/// The data of some paths, and what a filter made of them.
struct Batch {
  Batch(const FilterProblem& problem, Filter& filter, std::size_t paths) : tracks(paths) {
    filter.restart(0);
    const Cloud start = tracking::cloud_of(filter);
    for (std::size_t path = 0; path < paths; ++path)
      data.push_back(tracking::draw_data(problem, start, path, 1));
    for (const Observations& path : data) inputs.push_back({inputs.size(), &path});
  }

  void run(Filter& filter) { filter.run(inputs, {}, {}, tracks); }
  [[nodiscard]] double steps() const { return static_cast<double>(data.size() * data[0].size()); }

  std::vector<Observations> data;
  std::vector<FilterInput> inputs;
  std::vector<FilterTrack> tracks;
};

/// Prints a row, and returns whether both sides solved the same problem.
template <class Signal>
bool race(const std::string& name, std::size_t paths, double target) {
  const FilterProblem problem = tracking::shipped(name, interval);
  const FilterMethod method{.family = {.degree = 4}};
  const auto filter = make_filter(problem, method);
  Batch batch(problem, *filter, paths / 20);
  const std::vector<Observations>& data = batch.data;
  const auto steps = static_cast<double>(data[0].size());

  constexpr std::size_t particles = 1000;
  constexpr int rounds = 3;  // Taking turns gives each side the same state of the machine.
  std::vector<double> means;
  NoSink sink;
  const Experiment experiment{problem, problem, {method}, {.paths = paths, .interval = interval}};
  double particle = HUGE_VAL;
  double alone = HUGE_VAL;
  double whole = HUGE_VAL;
  for (int round = 0; round < rounds; ++round) {
    const auto time = [](double& best, double count, const std::function<void()>& work) {
      best = std::min(best, best_seconds(work, 0.3) / count);
    };
    time(particle, steps * particles,
         [&] { means = bootstrap_means<Signal>(data[0].values.values(), interval, particles); });
    time(alone, batch.steps(), [&] { batch.run(*filter); });
    time(whole, steps * static_cast<double>(paths),
         [&] { static_cast<void>(run_experiment(Communicator::self(), experiment, sink)); });
  }
  fmt::print("{:<14}{:>12.1f}{:>12.0f}{:>8.1f}{:>14.0f}{:>8.1f}{:>8}\n", name, 1e9 * particle,
             1e9 * alone, alone / particle, 1e9 * whole, whole / particle, target);
  constexpr double agreement = 0.2;  // A few standard errors of the particles' mean.
  return std::abs(means.back() - batch.tracks[0].means(data[0].size() - 1, 0)) < agreement;
}

/// The cheapest grid filter whose mean is as near the truth as that of degree 4.
void race_grid() {
  constexpr std::size_t paths = 16;
  const FilterProblem problem = tracking::shipped("cubic_sensor", interval);
  const auto ours = make_filter(problem, {.family = {.degree = 4}});
  Batch truth(problem, *ours, paths);
  truth.run(*tracking::grid_filter(problem, 1e-9));
  Batch batch(problem, *ours, paths);
  const auto measure = [&](const std::string& name, Filter& filter) {
    const double seconds = best_seconds([&] { batch.run(filter); }, 0.3) / batch.steps();
    double sum = 0.0;
    for (std::size_t path = 0; path < paths; ++path) {
      for (std::size_t k = 0; k < batch.data[path].size(); ++k) {
        sum += std::pow(batch.tracks[path].means(k, 0) - truth.tracks[path].means(k, 0), 2);
      }
    }
    const double error = std::sqrt(sum / batch.steps());
    fmt::print("{:<26}{:>14.1e}{:>12.0f}\n", name, error, 1e9 * seconds);
    return std::pair{error, seconds};
  };
  fmt::print("\n{:<26}{:>14}{:>12}\n", "cubic_sensor", "error of mean", "ns a step");
  const auto [error, seconds] = measure("degree 4", *ours);
  for (const double tolerance : {1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6}) {
    const auto [grid_error, grid_seconds] =
        measure(fmt::format("grid, tolerance {:.0e}", tolerance),
                *tracking::grid_filter(problem, tolerance));
    if (grid_error > error) continue;
    fmt::print("At equal error the grid filter costs {:.1f} times as much.\n",
               grid_seconds / seconds);
    return;
  }
}

}  // namespace

int main(int argc, char** argv) {
  Runtime runtime;
  runtime.start_petsc({argv + 1, argv + argc});
  fmt::print("{:<14}{:>12}{:>12}{:>8}{:>14}{:>8}{:>8}\n", "ns a step", "a particle", "the filter",
             "ratio", "the ensemble", "ratio", "target");
  const bool cubic = race<CubicSensor>("cubic_sensor", 16000, 15.0);
  const bool oscillator = race<VanDerPol>("van_der_pol", 160, 300.0);
  race_grid();

  if (!cubic || !oscillator) fmt::print("The two filters disagree.\n");
  return cubic && oscillator ? 0 : 1;
}
