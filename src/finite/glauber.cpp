#include "finite/glauber.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "finite/octet.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// The weights exp(+-600) are clear of overflow.
constexpr double max_exponent_range = 1200.0;

/// A block's rows and partners, for all spins, stay in cache.
constexpr std::size_t largest_block = 1024;
constexpr double most_table_entries = 1 << 21;

/// The net flow into a state from one that differs in a spin, given their stationary weights.
inline double inflow(double here, double weight, double there, double its_weight) {
  return (there * weight - here * its_weight) / (weight + its_weight);
}

void add_inflows(const double* law, const double* weights, const double* others,
                 const double* their_weights, double* rates, std::size_t count) {
#pragma omp simd
  for (std::size_t n = 0; n < count; ++n)
    rates[n] += inflow(law[n], weights[n], others[n], their_weights[n]);
}

/// The same along a bit within an octet.
template <std::size_t bit>
void add_near_inflows(const Octet& law, const Octet& weights, Octet& rates) {
  const Octet theirs = weights.flipped<bit>();
  rates.lanes += (law.flipped<bit>().lanes * weights.lanes - law.lanes * theirs.lanes) /
                 (weights.lanes + theirs.lanes);
}

/// Adds the inflows to a block by flips of the spins from `spin` on, which have these rates.
template <std::size_t count>
void add_flips(std::array<const double*, count> rows, std::size_t spin, const double* law,
               std::size_t first, std::size_t block, double* rates) {
  for (std::size_t n = 0; n < block; n += Octet::size) {
    Octet sum(rates + first + n);
#pragma GCC unroll 3
    for (std::size_t k = 0; k < count; ++k)
      sum.lanes += Octet(rows[k] + n).lanes *
                   Octet(law + ((first + n) ^ std::size_t{1} << (spin + k))).lanes;
    sum.store(rates + first + n);
  }
}

}  // namespace

const double* Glauber::Table::row_of(std::size_t state) const {
  std::size_t row = 0;
  std::size_t place = 1;
  for (Mask rest = outer; rest != 0; rest &= rest - 1, place *= 2)
    row += (state >> std::countr_zero(rest) & 1U) * place;
  return rows.row(row).data();
}

Glauber::Glauber(const StateSpace& space, const SpinPolynomial& exponent)
    : space_(space),
      block_(std::min(std::size_t{1} << space.local_bits(), largest_block)),
      values_(space.vector()) {
  std::vector<Mask> outer(space.spins());
  for (const auto& [set, coefficient] : exponent) {
    for (const std::uint32_t spin : set) outer[spin] |= mask_of(set) & ~(block_ - 1);
  }
  double entries = 0.0;
  for (const Mask set : outer) entries += std::ldexp(block_, std::popcount(set));

  space.synthesise(exponent, values_);
  double lowest = 0.0;
  double highest = 0.0;
  check(VecMin(values_.raw(), nullptr, &lowest));
  check(VecMax(values_.raw(), nullptr, &highest));
  if (highest - lowest > max_exponent_range) {
    throw InputError(
        fmt::format("the exponent varies by {:.4g} over the states, and the limit is {}",
                    highest - lowest, max_exponent_range));
  }
  if (block_ >= Octet::size && entries <= most_table_entries) {
    tabulate(exponent, outer);
    return;
  }
  for (double& weight : values_.local()) weight = std::exp(weight - (lowest + highest) / 2.0);
}

void Glauber::tabulate(const SpinPolynomial& exponent, const std::vector<Mask>& outer) {
  const auto exits = values_.local();
  std::ranges::fill(exits, 0.0);
  for (std::size_t spin = 0; spin < outer.size(); ++spin) {
    // The terms that hold the spin are half of what the exponent loses when it flips.
    Table leaving{outer[spin], Matrix(std::size_t{1} << std::popcount(outer[spin]), block_)};
    const auto halves = leaving.rows.values();
    for (const auto& [set, coefficient] : exponent) {
      const Mask mask = mask_of(set);
      if ((mask >> spin & 1U) != 0)
        halves[leaving.row_of(mask) - halves.data() + mask % block_] = coefficient;
    }
    walsh_hadamard(halves);
    for (double& rate : tables_.emplace_back(leaving).rows.values())
      rate = 1.0 / (1.0 + std::exp(-2.0 * rate));
    for (double& rate : halves) rate = 1.0 / (1.0 + std::exp(2.0 * rate));
    for (std::size_t first = 0; first < exits.size(); first += block_) {
      const double* row = leaving.row_of(space_.first() + first);
#pragma omp simd
      for (std::size_t n = 0; n < block_; ++n) exits[first + n] += row[n];
    }
  }
}

void Glauber::rate(const StateVector& law, StateVector& result) const {
  if (tables_.empty())
    local_flips_by_weights(law.local().data(), result.local().data());
  else
    local_flips_by_tables(law.local().data(), result.local().data());
  add_remote_flips(law, result);
}

void Glauber::local_flips_by_tables(const double* law, double* rates) const {
  const double* exits = values_.local().data();
  const std::size_t spins = space_.local_bits();
  for (std::size_t first = 0; first < space_.size(); first += block_) {
    const auto row = [&](std::size_t i) { return tables_[i].row_of(space_.first() + first); };
    const std::array near{row(0), row(1), row(2)};
    for (std::size_t n = 0; n < block_; n += Octet::size) {
      const Octet own(law + first + n);
      Octet sum;
      sum.lanes = Octet(near[0] + n).lanes * own.flipped<0>().lanes +
                  Octet(near[1] + n).lanes * own.flipped<1>().lanes +
                  Octet(near[2] + n).lanes * own.flipped<2>().lanes -
                  Octet(exits + first + n).lanes * own.lanes;
      sum.store(rates + first + n);
    }
    // Partners lie a power of two apart, and all at once would evict each other from the cache.
    std::size_t i = Octet::bits;
    for (; i + 3 <= spins; i += 3)
      add_flips(std::array{row(i), row(i + 1), row(i + 2)}, i, law, first, block_, rates);
    for (; i < spins; ++i) add_flips(std::array{row(i)}, i, law, first, block_, rates);
  }
}

void Glauber::local_flips_by_weights(const double* law, double* rates) const {
  const double* weights = values_.local().data();
  const bool has_octets = block_ >= Octet::size;
  for (std::size_t first = 0; first < space_.size(); first += block_) {
    std::fill_n(rates + first, block_, 0.0);
    for (std::size_t n = first; n < first + block_ && has_octets; n += Octet::size) {
      Octet sum;
      add_near_inflows<0>(Octet(law + n), Octet(weights + n), sum);
      add_near_inflows<1>(Octet(law + n), Octet(weights + n), sum);
      add_near_inflows<2>(Octet(law + n), Octet(weights + n), sum);
      sum.store(rates + n);
    }
    for (std::size_t bit = has_octets ? Octet::size : 1; bit < space_.size(); bit *= 2) {
      const std::size_t run = std::min(bit, block_);
      for (std::size_t n = first; n < first + block_; n += run)
        add_inflows(law + n, weights + n, law + (n ^ bit), weights + (n ^ bit), rates + n, run);
    }
  }
}

void Glauber::add_remote_flips(const StateVector& law, StateVector& result) const {
  const std::size_t piece = std::min<std::size_t>(space_.size(), 1 << 16);
  std::vector<double> theirs;
  for (std::size_t spin = space_.local_bits(); spin < space_.spins(); ++spin) {
    theirs.resize(2 * piece);
    const int partner = space_.comm().rank() ^ (1 << (spin - space_.local_bits()));
    for (std::size_t start = 0; start < space_.size(); start += piece) {
      const auto swap_with = [&](const StateVector& mine, double* into) {
        const auto count = static_cast<int>(piece);
        MPI_Sendrecv(&mine.local()[start], count, MPI_DOUBLE, partner, 0, into, count, MPI_DOUBLE,
                     partner, 0, space_.comm().raw(), MPI_STATUS_IGNORE);
      };
      double* rates = &result.local()[start];
      swap_with(law, theirs.data());
      if (tables_.empty()) {
        swap_with(values_, &theirs[piece]);
        add_inflows(&law.local()[start], &values_.local()[start], theirs.data(), &theirs[piece],
                    rates, piece);
        continue;
      }
      for (std::size_t first = 0; first < piece; first += block_) {
        const double* row = tables_[spin].row_of(space_.first() + start + first);
#pragma omp simd
        for (std::size_t n = 0; n < block_; ++n) rates[first + n] += row[n] * theirs[first + n];
      }
    }
  }
}

}  // namespace fisherflow
