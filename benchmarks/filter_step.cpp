// What one datum costs the projection filter of degree 4, in steps of one particle of a plain
// bootstrap filter. An ensemble's step also simulates the path and scores the posterior.

#include <fmt/format.h>
#include <mpi.h>

#include "fisherflow/filter/ensemble.hpp"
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

/// Prints a row, and returns whether both sides solved the same problem.
template <class Signal>
bool race(const std::string& name, std::size_t paths, double target) {
  const FilterProblem problem = tracking::shipped(name, interval);
  const FilterMethod method{.family = {.degree = 4}};
  const auto filter = make_filter(problem, method);
  const Cloud start = tracking::cloud_of(*filter);
  std::vector<Observations> data;
  for (std::size_t path = 0; path < paths / 10; ++path) {
    data.push_back(tracking::draw_data(problem, start, path, 1));
  }
  std::vector<FilterInput> inputs;
  for (const Observations& path : data) inputs.push_back({inputs.size(), &path});
  std::vector<FilterTrack> tracks(inputs.size());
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
    time(alone, steps * static_cast<double>(inputs.size()), [&] { filter->run(inputs, {}, {}, tracks); });
    time(whole, steps * static_cast<double>(paths),
         [&] { static_cast<void>(run_experiment(Communicator::self(), experiment, sink)); });
  }
  fmt::print("{:<14}{:>12.1f}{:>12.0f}{:>8.1f}{:>14.0f}{:>8.1f}{:>8}\n", name, 1e9 * particle,
             1e9 * alone, alone / particle, 1e9 * whole, whole / particle, target);
  constexpr double agreement = 0.2;  // A few standard errors of the particles' mean.
  return std::abs(means.back() - tracks[0].means(data[0].size() - 1, 0)) < agreement;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fmt::print("{:<14}{:>12}{:>12}{:>8}{:>14}{:>8}{:>8}\n", "ns a step", "a particle", "the filter",
             "ratio", "the ensemble", "ratio", "target");
  const bool cubic = race<CubicSensor>("cubic_sensor", 4000, 15.0);
  const bool oscillator = race<VanDerPol>("van_der_pol", 40, 300.0);
  MPI_Finalize();
  if (!cubic || !oscillator) fmt::print("The two filters disagree.\n");
  return cubic && oscillator ? 0 : 1;
}
