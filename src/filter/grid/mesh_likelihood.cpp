#include "filter/grid/mesh_likelihood.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace fisherflow {
namespace {

using moment::width;

constexpr std::size_t most_kept = 512;

bool is_free_of_time(const ObservationModel& observation) {
  const auto [varying, constant] = likelihood_formula(observation, observation.all_channels());
  return !observation.is_continuous() && !varying.depends_on_time() && !constant.depends_on_time();
}

}  // namespace

MeshLikelihood::MeshLikelihood(const ObservationModel& observation, const MeshPair& pair,
                               std::size_t samples)
    : sensing_(observation),
      is_free_of_time_(is_free_of_time(observation)),
      count_(moment::round_up(pair.fine.size() + pair.twin.size(), width)),
      samples_(samples),
      points_(1, samples * count_) {
  std::fill_n(points_[0], samples * count_, pair.fine.points()(0, 0));
  for (std::size_t j = 0; j < samples; ++j) {
    double* to = points_[0] + j * count_;
    for (const Mesh* mesh : {&pair.fine, &pair.twin}) {
      const std::span<double> own(std::exchange(to, to + mesh->size()), mesh->size());
      std::ranges::copy(mesh->points().row(0), own.begin());
      if (samples == 1) continue;
      std::iota(own.begin(), own.end(),
                (static_cast<double>(j) + 0.5) / static_cast<double>(samples));
      mesh->to_states(0, own);
      const auto& [lower, upper] = mesh->domain()[0];
      for (double& x : own) x = std::clamp(x, lower.at, upper.at);
    }
  }
}

const MeshLikelihood::Factors& MeshLikelihood::operator()(const Datum& datum) {
  const auto is_whole = [](double value) { return value == std::rint(value); };
  const bool recurs = is_free_of_time_ && std::ranges::all_of(datum.values, is_whole);
  if (recurs) {
    key_.assign(datum.values.begin(), datum.values.end());
    if (const auto found = kept_.find(key_); found != kept_.end()) return found->second;
  }
  Factors& factors = recurs && kept_.size() < most_kept ? kept_[key_] : latest_;
  const std::size_t all = samples_ * count_;
  logs_.resize(all);
  sensing_.evaluate(datum, std::array<const double*, 1>{points_[0]}, all, logs_.data());
  moment::Lanes top(moment::log_zero);
  for (std::size_t n = 0; n < all; n += width) top = xsimd::max(top, moment::load(&logs_[n]));
  const double peak = factors.log_scale = moment::largest(top);
  const double share = 1.0 / static_cast<double>(samples_);
  factors.values.resize(count_);
  for (std::size_t n = 0; n < count_; n += width) {
    moment::Lanes sum(0.0);
    for (std::size_t k = n; k < all; k += count_)
      sum += moment::bounded_exp(moment::load(&logs_[k]) - peak);
    moment::store(&factors.values[n], share * sum);
  }
  return factors;
}

}  // namespace fisherflow
