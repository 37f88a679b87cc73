#include "sampling/bias.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fisherflow {
namespace {

/// The short steps' bias is at most this share of their difference from the long ones.
constexpr double bias_share = 1.0 / 3.0;

/// With fewer survivors, the errors of their moments are too uncertain to judge by.
constexpr double enough_survivors = 50.0;

/// Two terms of one law hardly ever differ by this many of their standard deviations.
constexpr double far_beyond = 10.0;

/// For each output, a bias that is always small enough.
std::vector<double> negligible_bias(const Simulation& simulation, const Tally& tally) {
  const Outputs& outputs = simulation.outputs();
  const std::vector<double> start = simulation.estimate(tally, 0);
  std::vector<double> floors(outputs.size());
  for (std::size_t time = 0; time < simulation.times(); ++time) {
    const std::vector<double> values = simulation.estimate(tally, time);
    for (std::size_t k = 0; k < floors.size(); ++k) {
      floors[k] = std::max(floors[k], negligible_bias_share * std::abs(values[k] - start[k]) +
                                          1e-13 * std::abs(values[k]));
    }
  }
  for (std::size_t i = 0; i < outputs.dimension(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      floors[outputs.covariance(i, j)] += floors[Outputs::mean(i)] * floors[Outputs::mean(j)];
    }
  }
  return floors;
}

/// Whether a few paths, on which the two steps disagree, swamp a variance. Either step has then
/// gone unstable on them, and their noise would hide any bias. A long tail looks the same in a
/// small sample, so until all paths have run, only long steps that go far beyond the short ones
/// count.
bool is_wild(const Tally& tally, std::size_t time, std::size_t output, double variance,
             double alive, bool is_complete) {
  const auto count = static_cast<double>(tally.paths);
  const double scatter = tally.differences.deviation(time, output, count);
  return scatter / std::sqrt(count) > variance * std::max(0.3, 10.0 / std::sqrt(alive)) &&
         (is_complete || scatter > far_beyond * tally.terms.deviation(time, output, count));
}

}  // namespace

BiasVerdict judge_bias(const Simulation& simulation, const Tally& tally, std::size_t paths) {
  const Outputs& outputs = simulation.outputs();
  const auto count = static_cast<double>(tally.paths);
  const std::vector<double> floors = negligible_bias(simulation, tally);
  // A verdict on few paths is one of many, and none should call for shorter steps by chance.
  const auto tests = static_cast<double>(simulation.times() * outputs.size());
  const double doubts = tally.paths == paths ? 3.0 : std::sqrt(2.0 * std::log(100.0 * tests));
  BiasVerdict verdict;
  std::vector<bool> biased(outputs.size());
  for (std::size_t time = 1; time < simulation.times(); ++time) {
    const std::vector<double> fine = simulation.estimate(tally, time);
    const std::vector<double> coarse = simulation.estimate(tally, time, true);
    const double mass = fine[Outputs::mass];
    const double alive = simulation.survivors(tally, time);
    const std::vector<double> factors = simulation.error_factors(tally, time);
    std::vector<bool> wild(outputs.size());
    for (std::size_t i = 0; i < outputs.dimension(); ++i) {
      const std::size_t k = outputs.covariance(i, i);
      wild[k] = is_wild(tally, time, k, fine[k] * mass, alive, tally.paths == paths);
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs.is_moment(k) && alive < std::min(enough_survivors, count)) continue;
      const double unit = outputs.is_moment(k) ? 1.0 / mass : 1.0;
      const double error =
          factors[k] * unit * tally.terms.deviation(time, k, count) / std::sqrt(paths);
      const double limit = std::max(0.5 * error, floors[k]);
      const double bias = bias_share * std::abs(coarse[k] - fine[k]);
      const double doubt =
          bias_share * unit * tally.differences.deviation(time, k, count) / std::sqrt(count);
      if (bias + doubt > limit) verdict.settled = false;
      if (bias - doubts * doubt > limit || (wild[k] && doubt > floors[k])) {
        if (verdict.excess == 0.0) verdict.first_time = time;
        biased[k] = true;
        verdict.last_time = time;
        verdict.excess = std::max({verdict.excess, (bias - doubt) / limit, 1.0});
      }
      // Later times have fewer survivors to show a bias, and each would cost a run of its own.
      if (biased[k] && bias - doubt > limit) verdict.last_time = time;
    }
  }
  return verdict;
}

}  // namespace fisherflow
