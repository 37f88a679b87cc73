// log(p/q) is far smoother than either density, so that is what is differenced.
#include "fisherflow/study/hyvarinen.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "fisherflow/core/bytes.hpp"
#include "study/surroundings.hpp"

namespace fisherflow {
namespace {

constexpr long stencil = 7;

/// The truth counts where it is this many times its deepest ripple, and this share of its peak.
constexpr double ripple_margin = 30.0;
constexpr double least_height = 1e-12;

using Place = std::array<long, max_grid_dimension>;

struct Entry {
  Place place{};
  double value = 0.0;
};

/// Values on this rank's block of the grid, and as far around it as a stencil reaches. NaN marks a
/// node that has none.
class PaddedField {
 public:
  /// Collective.
  PaddedField(const Communicator& comm, const std::vector<Entry>& own, std::size_t states) {
    for (std::size_t i = 0; i < states && !own.empty(); ++i) {
      const auto along = [i](const Entry& entry) { return entry.place[i]; };
      const auto [first, last] = std::ranges::minmax(own, {}, along);
      lower_[i] = first.place[i] - stencil;
      upper_[i] = last.place[i] + 1 + stencil;
    }
    values_.assign(offset({upper_[0] - 1, upper_[1] - 1, upper_[2] - 1}) + 1, NAN);
    std::vector<Entry> near_faces;
    for (const Entry& entry : own) {
      values_[offset(entry.place)] = entry.value;
      bool is_near = false;
      for (std::size_t i = 0; i < states; ++i) {
        is_near |= std::min(entry.place[i] - lower_[i], upper_[i] - entry.place[i]) <= 2 * stencil;
      }
      if (is_near && comm.size() > 1) near_faces.push_back(entry);
    }
    for (const std::string& bytes : comm.all_gather(pack_bytes(near_faces))) {
      unpack_bytes(bytes, near_faces);
      for (const Entry& entry : near_faces) {
        if (holds(entry.place)) values_[offset(entry.place)] = entry.value;
      }
    }
  }

  /// The value so many nodes along an axis from `place`.
  [[nodiscard]] double at(Place place, std::size_t axis, long shift) const {
    place[axis] += shift;
    return holds(place) ? values_[offset(place)] : NAN;
  }

 private:
  [[nodiscard]] bool holds(const Place& place) const {
    for (std::size_t i = 0; i < place.size(); ++i) {
      if (place[i] < lower_[i] || place[i] >= upper_[i]) return false;
    }
    return true;
  }

  [[nodiscard]] long offset(const Place& place) const {
    long sum = 0;
    for (std::size_t i = 0; i < place.size(); ++i) {
      sum = sum * (upper_[i] - lower_[i]) + place[i] - lower_[i];
    }
    return sum;
  }

  Place lower_{0, 0, 0};
  Place upper_{1, 1, 1};
  std::vector<double> values_;
};

using Weights = std::array<double, stencil>;

/// The slope at `nodes[at]` of the polynomial through the values at `nodes`.
Weights slope_weights(std::span<const double> nodes, long at) {
  Weights weights{};
  for (long j = 0; j < stencil; ++j) {
    if (j == at) continue;
    weights[j] = 1.0 / (nodes[j] - nodes[at]);
    for (long k = 0; k < stencil; ++k) {
      if (k != j && k != at) weights[j] *= (nodes[at] - nodes[k]) / (nodes[j] - nodes[k]);
    }
    weights[at] -= weights[j];
  }
  return weights;
}

/// From the nearest run of nodes that all have values; zero if there is none.
double slope_at(const PaddedField& field, const Place& place, std::size_t axis,
                std::span<const double> nodes, std::map<long, Weights>& known) {
  const auto count_along = [&](long sign) {
    long count = 0;
    while (count + 1 < stencil && std::isfinite(field.at(place, axis, sign * (count + 1)))) ++count;
    return count;
  };
  const long before =
      std::min(count_along(-1), std::max(stencil / 2, stencil - 1 - count_along(1)));
  if (before + count_along(1) + 1 < stencil) return 0.0;
  const auto [found, is_new] = known.try_emplace(place[axis] * stencil + before);
  if (is_new) found->second = slope_weights(nodes.subspan(place[axis] - before), before);
  double slope = 0.0;
  for (long j = 0; j < stencil; ++j) slope += found->second[j] * field.at(place, axis, j - before);
  return slope;
}

}  // namespace

double hyvarinen_divergence(const Communicator& comm, const DensityShare& truth, const Density& q) {
  const std::size_t count = truth.weights.size();
  const auto states = static_cast<std::size_t>(comm.max(static_cast<double>(truth.points.rows())));
  std::vector<std::vector<double>> axes;
  for (std::size_t i = 0; i < states; ++i) axes.push_back(whole_axis(comm, truth.points, i));
  double floor = 0.0;
  for (std::size_t n = 0; n < count; ++n) {
    if (truth.weights[n] == 0.0) continue;
    floor = std::max({floor, -ripple_margin * truth.density[n], least_height * truth.density[n]});
  }
  floor = comm.max(floor);

  const std::vector<double> logs = count == 0 ? std::vector<double>() : q.log_density(truth.points);
  std::vector<Entry> entries;
  std::vector<double> masses;
  for (std::size_t n = 0; n < count; ++n) {
    if (truth.weights[n] == 0.0 || truth.density[n] <= floor || !std::isfinite(logs[n])) continue;
    Entry& entry = entries.emplace_back(Entry{{}, std::log(truth.density[n]) - logs[n]});
    for (std::size_t i = 0; i < states; ++i) {
      entry.place[i] = std::ranges::lower_bound(axes[i], truth.points(i, n)) - axes[i].begin();
    }
    masses.push_back(truth.weights[n] * truth.density[n]);
  }
  const PaddedField field(comm, entries, states);
  double sum = 0.0;
  for (std::size_t i = 0; i < states; ++i) {
    std::map<long, Weights> known;
    for (std::size_t n = 0; n < entries.size(); ++n) {
      sum += masses[n] * std::pow(slope_at(field, entries[n].place, i, axes[i], known), 2);
    }
  }
  return comm.sum(sum);
}

}  // namespace fisherflow
