#include "sampling/root_process.hpp"

#include <algorithm>
#include <numbers>
#include <xsimd/xsimd.hpp>

#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

using Reals = xsimd::batch<double>;
using Flags = Reals::batch_bool_type;

/// Past this mean, a Poisson number comes from its normal approximation with one correction.
constexpr double large_mean = 500.0;

std::size_t padded(std::size_t count) {
  return (count + Reals::size - 1) / Reals::size * Reals::size;
}

Reals load(const std::vector<double>& values, std::size_t k) {
  return Reals::load_unaligned(&values[k]);
}

Reals where(const Flags& flags, const Reals& yes, const Reals& no) {
  return xsimd::select(flags, yes, no);
}

Reals positive_part(const Reals& x) { return where(x > Reals(0.0), x, 0.0); }

/// The Poisson numbers with the same quantiles as the normal numbers `z`.
Reals poisson_numbers(const Reals& mean, const Reals& z) {
  const Flags large = mean > Reals(large_mean);
  Reals term = where(large, 0.0, xsimd::exp(-mean));
  Reals rest = 0.5 * xsimd::erfc(z / -std::numbers::sqrt2) - term;
  Reals count(0.0);
  for (int n = 1;; ++n) {
    const Flags goes_on = (rest > Reals(0.0)) & (term > Reals(0.0));
    if (xsimd::none(goes_on)) break;
    count = where(goes_on, n, count);
    term = where(goes_on, term * (mean * (1.0 / n)), 0.0);
    rest -= term;
  }
  if (xsimd::none(large)) return count;
  return where(large, xsimd::round(mean + xsimd::sqrt(mean) * z + (z * z - 1.0) / 6.0), count);
}

/// One try of Marsaglia and Tsang's method, which gives -1 if it is rejected. Below a shape of 1 it
/// uses Gamma(a) = Gamma(a + 1) U^(1/a).
Reals try_gammas(const Reals& shape, const EventNumbers& random, std::size_t k) {
  const Flags small = shape < Reals(1.0);
  const Reals d = shape + where(small, 2.0 / 3.0, -1.0 / 3.0);
  const Reals x = load(random.normal, k);
  const Reals root = 1.0 + x / xsimd::sqrt(9.0 * d);
  const Reals cube = root * root * root;
  const Reals log_odds = 0.5 * x * x + d * (1.0 - cube + xsimd::log(cube));
  const Flags rejected = (root <= Reals(0.0)) | (log_odds < -load(random.exponential, k));
  Reals number = d * cube;
  // Any number below exp(-600) is as good as zero, and denormal ones are slow.
  if (xsimd::any(small)) {
    const Reals exponent = xsimd::min(load(random.second_exponential, k) / shape, Reals(600.0));
    number *= xsimd::exp(where(small, -exponent, 0.0));
  }
  return where(rejected, -1.0, number);
}

}  // namespace

void RootProcesses::resize(std::size_t count) {
  offsets.resize(count);
  for (std::vector<double>* array : {&inflow, &decay, &spread, &value, &normal, &touch, &scale_,
                                     &shape_, &memory_, &used_, &gamma_}) {
    array->resize(padded(count));
    std::fill(array->begin() + static_cast<std::ptrdiff_t>(count), array->end(), 1.0);
  }
}

/// Replaces each positive shape by a gamma number.
void RootProcesses::draw_gammas(const StreamName& first, std::uint32_t event,
                                std::vector<double>& numbers) {
  waiting_.resize(offsets.size());
  std::size_t count = 0;
  for (std::size_t k = 0; k < offsets.size(); ++k) {
    waiting_[count] = k;
    count += numbers[k] > 0.0 ? 1 : 0;
  }
  // A step draws two sets, whose tries take the generator's calls in turns.
  for (std::uint32_t call = calls_++; count > 0; call += 2) {
    waiting_offsets_.resize(count);
    trials_.assign(padded(count), 1.0);
    for (std::size_t j = 0; j < count; ++j) {
      waiting_offsets_[j] = offsets[waiting_[j]];
      trials_[j] = numbers[waiting_[j]];
    }
    random_.draw(first, waiting_offsets_, event, call);
    for (std::size_t j = 0; j < count; j += Reals::size)
      try_gammas(load(trials_, j), random_, j).store_unaligned(&trials_[j]);
    count = 0;
    for (std::size_t j = 0; j < waiting_offsets_.size(); ++j) {
      if (trials_[j] < 0.0) {
        waiting_[count++] = waiting_[j];
      } else {
        numbers[waiting_[j]] = trials_[j];
      }
    }
  }
}

// A process that zero stops gets there when memory / Gamma(1 - shape) of the step has passed, and
// one that does not is left with less memory. From a shape of 1/2 on, the Poisson mixture is the
// square of a shifted normal number plus a gamma number.
void RootProcesses::advance(double h, bool stops, const StreamName& first, std::uint32_t event) {
  const std::size_t count = offsets.size();
  const Reals stops_below(stops ? 1.0 : 0.0);
  calls_ = 0;
  for (std::size_t k = 0; k < count; k += Reals::size) {
    const Reals z = xsimd::clip(h * load(decay, k), Reals(-30.0), Reals(30.0));
    const Reals lost = -xsimd::expm1(-z);
    const Reals scale = 0.5 * h * load(spread, k) * where(z == Reals(0.0), 1.0, lost / z);
    const Reals shape = 2.0 * load(inflow, k) / load(spread, k);
    scale.store_unaligned(&scale_[k]);
    shape.store_unaligned(&shape_[k]);
    (load(value, k) * (1.0 - lost) / scale).store_unaligned(&memory_[k]);
    where(shape < stops_below, 1.0 - shape, 0.0).store_unaligned(&used_[k]);
  }
  draw_gammas(first, event, used_);
  for (std::size_t k = 0; k < count; k += Reals::size) {
    const Reals shape = load(shape_, k);
    const Flags may_stop = shape < stops_below;
    const Flags mixes = may_stop | (shape < Reals(0.5));
    Reals total = where(may_stop, 1.0, where(mixes, shape, shape - 0.5));
    if (xsimd::any(mixes)) {
      const Reals left = positive_part(load(memory_, k) - load(used_, k));
      total += poisson_numbers(where(mixes, left, 0.0), load(normal, k));
    }
    total.store_unaligned(&gamma_[k]);
  }
  draw_gammas(first, event, gamma_);
  for (std::size_t k = 0; k < count; k += Reals::size) {
    const Reals shape = load(shape_, k);
    const Reals memory = load(memory_, k);
    const Reals used = load(used_, k);
    const Reals z = load(normal, k);
    const Flags may_stop = shape < stops_below;
    const Flags stopped = may_stop & (used >= memory);
    const Reals root = where(may_stop | (shape < Reals(0.5)), 0.0, z + xsimd::sqrt(2.0 * memory));
    const Reals drawn = where(stopped, 0.0, 0.5 * root * root + load(gamma_, k));
    const Reals mean = positive_part(shape) + memory;
    const Reals deviation = xsimd::sqrt(mean + memory);
    (load(scale_, k) * drawn).store_unaligned(&value[k]);
    where(stopped, positive_part(memory / used), Exits::never).store_unaligned(&touch[k]);
    // With less noise than this the draw is normal, and rounding would swamp the implied number.
    where(deviation > 1e-8 * mean, (drawn - mean) / deviation, z).store_unaligned(&normal[k]);
  }
}

}  // namespace fisherflow
