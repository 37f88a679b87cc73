#include "filter/grid/mesh_likelihood.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

using moment::width;

constexpr std::size_t most_kept = 512;

bool is_free_of_time(const ObservationModel& observation) {
  const auto [varying, constant] = likelihood_formula(observation, observation.all_channels());
  return !observation.is_continuous() && !varying.depends_on_time() && !constant.depends_on_time();
}

}  // namespace

MeshLikelihood::MeshLikelihood(const ObservationModel& observation, const MeshPair& pair)
    : sensing_(observation),
      is_free_of_time_(is_free_of_time(observation)),
      count_(moment::round_up(pair.fine.size() + pair.twin.size(), width)),
      points_(1, count_) {
  std::fill_n(points_[0], count_, pair.fine.points()(0, 0));
  std::ranges::copy(pair.twin.points().row(0),
                    std::ranges::copy(pair.fine.points().row(0), points_[0]).out);
}

const MeshLikelihood::Factors& MeshLikelihood::operator()(const Datum& datum) {
  const auto is_whole = [](double value) { return value == std::rint(value); };
  const bool recurs = is_free_of_time_ && std::ranges::all_of(datum.values, is_whole);
  if (recurs) {
    key_.assign(datum.values.begin(), datum.values.end());
    if (const auto found = kept_.find(key_); found != kept_.end()) return found->second;
  }
  Factors& factors = recurs && kept_.size() < most_kept ? kept_[key_] : latest_;
  factors.values.resize(count_);
  double* const values = factors.values.data();
  sensing_.evaluate(datum, std::array<const double*, 1>{points_[0]}, count_, values);
  moment::Lanes top(moment::log_zero);
  for (std::size_t n = 0; n < count_; n += width) top = xsimd::max(top, moment::load(values + n));
  factors.log_scale = moment::largest(top);
  for (std::size_t n = 0; n < count_; n += width) {
    moment::store(values + n, moment::bounded_exp(moment::load(values + n) - factors.log_scale));
  }
  return factors;
}

}  // namespace fisherflow
