#include "grid/mesh/profiles.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fisherflow {

Profiles zero_profiles(const Layout& layout) {
  Profiles profiles;
  for (std::size_t i = 0; i < layout.dimension(); ++i)
    profiles.emplace_back(layout.axis(i).size(), 0.0);
  return profiles;
}

void sum_profiles(const Layout& layout, Profiles& profiles) {
  for (std::vector<double>& profile : profiles) layout.comm().sum_in_place(profile);
}

Profiles magnitude_profiles(const Layout& layout, const Field& field) {
  Profiles profiles = zero_profiles(layout);
  const std::size_t last = layout.dimension() - 1;
  const Axis& along = layout.axis(last);
  const Box& owned = layout.owned();
  const Box rows = owned.with(2, owned.lower[2] + (along.is_sink(owned.lower[2]) ? 1 : 0),
                              owned.upper[2] - (along.is_sink(owned.upper[2] - 1) ? 1 : 0));
  const int length = rows.extent(2);
  rows.for_each_row([&](const Index& row) {
    if (layout.is_sink(row)) return;
    const double* const values = field.data() + layout.address()(row);
    double* const sums = &profiles[last][row[2]];
    double sum = 0.0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < length; ++k) {
      sums[k] += std::abs(values[k]);
      sum += std::abs(values[k]);
    }
    for (std::size_t i = 0; i < last; ++i) profiles[i][row[layout.slot(i)]] += sum;
  });
  sum_profiles(layout, profiles);
  return profiles;
}

double total(const std::vector<double>& profile) {
  return std::reduce(profile.begin(), profile.end());
}

double total(const Profiles& profiles) {
  double sum = 0.0;
  for (const auto& profile : profiles) sum += total(profile);
  return sum;
}

void raise_to(Profiles& envelope, const Profiles& profiles, double factor) {
  for (std::size_t i = 0; i < envelope.size(); ++i) {
    for (std::size_t k = 0; k < envelope[i].size(); ++k) {
      envelope[i][k] = std::max(envelope[i][k], factor * profiles[i][k]);
    }
  }
}

}  // namespace fisherflow
