#include "grid/operator/rate_chain.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/assembly.hpp"

namespace fisherflow {
namespace {

/// A column's sum that is this small a part of its entries is rounding error.
constexpr double rounding = 1e-13;

}  // namespace

RateChain::RateChain(Generator& generator, Losses losses)
    : layout_(generator.layout()), band_(generator.reach(0)) {
  const Axis& axis = layout_.axis(0);
  std::vector<bool> holds_mass(axis.size(), false);
  for (const auto& invalid : generator.invalid_nodes()) holds_mass[invalid.first[2]] = true;
  if (axis.is_periodic()) band_ = 2 * band_ + 1;
  for (int k = 0; k < axis.size(); ++k) {
    // Taken from its two ends in turn, a circle has a band too.
    const int node = !axis.is_periodic() ? k : k % 2 == 0 ? k / 2 : axis.size() - 1 - k / 2;
    if (!axis.is_sink(node) && !holds_mass[node]) nodes_.push_back(node);
  }
  std::vector<Wide> lost = read_rates(generator);
  if (losses == Losses::ignored) std::ranges::fill(lost, 0.0);
  eliminate(std::move(lost));
}

std::vector<RateChain::Wide> RateChain::read_rates(Generator& generator) {
  std::vector<int> places(layout_.axis(0).size(), -1);
  for (int place = 0; place < size(); ++place) places[nodes_[place]] = place;
  rates_.assign(entry(size(), size()), 0.0);
  std::vector<Wide> losses(size(), 0.0);
  std::vector<double> magnitudes(size(), 0.0);
  const OwnedMat matrix = assemble(generator);
  for (int to = 0; to < size(); ++to) {
    PetscInt count = 0;
    const PetscInt* columns = nullptr;
    const double* values = nullptr;
    check(MatGetRow(matrix.get(), nodes_[to], &count, &columns, &values));
    for (PetscInt k = 0; k < count; ++k) {
      const int from = places[columns[k]];
      if (from < 0) continue;
      rates_[entry(to, from)] = values[k];
      losses[from] -= values[k];
      magnitudes[from] += std::abs(values[k]);
    }
    check(MatRestoreRow(matrix.get(), nodes_[to], &count, &columns, &values));
  }
  for (int place = 0; place < size(); ++place) {
    if (std::abs(losses[place]) < rounding * magnitudes[place]) losses[place] = 0.0;
  }
  return losses;
}

void RateChain::eliminate(std::vector<Wide> losses) {
  pivots_.resize(size());
  for (int k = 0; k < size(); ++k) {
    pivots_[k] = losses[k];
    for (int to = k + 1; to < band_end(k); ++to) pivots_[k] += rates_[entry(to, k)];
    for (int from = k + 1; from < band_end(k); ++from) {
      // What went to k now goes straight on to where k sent it.
      const Wide passed = rates_[entry(k, from)] / pivots_[k];
      if (passed == 0.0) continue;
      losses[from] += losses[k] * passed;
      for (int to = k + 1; to < band_end(k); ++to)
        rates_[entry(to, from)] += rates_[entry(to, k)] * passed;
    }
  }
}

void RateChain::substitute_back(std::vector<Wide>& values, int first_known) const {
  for (int k = first_known - 1; k >= 0; --k) {
    for (int from = k + 1; from < band_end(k); ++from)
      values[k] += rates_[entry(k, from)] * values[from];
    values[k] /= pivots_[k];
  }
}

Field RateChain::field_of(const std::vector<Wide>& values, Wide scale) const {
  Field field = layout_.make_field();
  for (int k = 0; k < size(); ++k)
    field[layout_.address()({0, 0, nodes_[k]})] = static_cast<double>(scale * values[k]);
  return field;
}

Field RateChain::stationary() const {
  std::vector<Wide> values(size(), 0.0);
  values.back() = 1.0;
  substitute_back(values, size() - 1);
  if (!std::ranges::all_of(values, [](Wide value) { return std::isnormal(value); })) {
    throw NumericalError("the stationary density spans more than the range of the numbers");
  }
  return field_of(values, 1.0 / std::reduce(values.begin(), values.end()));
}

Field RateChain::occupation(const Field& masses) const {
  std::vector<Wide> values;
  for (const int node : nodes_) values.push_back(masses[layout_.address()({0, 0, node})]);
  for (int k = 0; k < size(); ++k) {
    for (int to = k + 1; to < band_end(k); ++to)
      values[to] += rates_[entry(to, k)] * values[k] / pivots_[k];
  }
  substitute_back(values, size());
  return field_of(values, 1.0);
}

}  // namespace fisherflow
