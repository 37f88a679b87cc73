#include "sampling/tails.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace fisherflow {
namespace {

constexpr std::size_t group_paths = 64;

/// The exponent's relative error is about one over the root of the number of peaks.
constexpr std::size_t most_peaks = 64;
constexpr std::size_t least_peaks = 16;

/// A sum whose largest term gives less of its variance than this is as good as normal.
constexpr double ruling_share = 0.03;

/// The exponent may exceed that of the tail's top quarter, or of its rest, by this factor at most.
constexpr double uneven_tail = 1.3;

constexpr double largest_factor = 10.0;

/// Hill's estimate of the exponent, from the first `count` of decreasing sizes.
double hill_exponent(std::span<const double> peaks, std::size_t count) {
  double sum = 0.0;
  for (const double peak : peaks.first(count)) sum += std::log(peak / peaks[count - 1]);
  return sum / static_cast<double>(count - 1);
}

}  // namespace

void Tails::add_terms(std::size_t sum, std::span<const double> terms) {
  for (std::size_t first = 0; first + group_paths <= terms.size(); first += group_paths) {
    double least = terms[first];
    double most = least;
#pragma omp simd reduction(min : least) reduction(max : most)
    for (std::size_t k = 0; k < group_paths; ++k) {
      const double term = terms[first + k];
      least = term < least ? term : least;
      most = term > most ? term : most;
    }
    peaks_[sum].push_back(most - least);
  }
}

void Tails::append_to(std::vector<double>& numbers) const {
  for (const std::vector<double>& peaks : peaks_)
    numbers.insert(numbers.end(), peaks.begin(), peaks.end());
}

void Tails::merge(std::span<const double> numbers) {
  const std::size_t each = numbers.size() / peaks_.size();
  for (std::size_t sum = 0; sum < peaks_.size(); ++sum) {
    std::vector<double>& peaks = peaks_[sum];
    for (const double peak : numbers.subspan(sum * each, each)) {
      if (peaks.size() == most_peaks) {
        if (!(peak > peaks.back())) continue;
        peaks.pop_back();
      }
      peaks.insert(std::ranges::upper_bound(peaks, peak, std::greater()), peak);
    }
  }
}

// A rare event of a bounded size is no heavy tail, though its few terms dwarf the others. It shows
// as equal peaks from the groups that miss it, or as a tail that is steep in one part only.
double Tails::exponent(std::size_t sum, std::size_t paths, double squares) const {
  const std::vector<double>& peaks = peaks_[sum];
  const std::size_t count = std::min(peaks.size(), paths / group_paths / 4);
  if (count < least_peaks || peaks[count - 1] == peaks[count - 2] ||
      !(peaks[0] * peaks[0] > ruling_share * squares))
    return 0.0;
  const double top = hill_exponent(peaks, count / 4);
  const double rest = std::log(peaks[count / 4 - 1] / peaks[count - 1]) / std::log(4.0);
  const double doubt = 1.0 / std::sqrt(static_cast<double>(count));
  return (1.0 - doubt) * std::min(hill_exponent(peaks, count), uneven_tail * std::min(top, rest));
}

double heavy_tail_factor(double exponent) {
  return exponent < 1.0 ? std::clamp(0.5 / (1.0 - exponent), 1.0, largest_factor) : INFINITY;
}

}  // namespace fisherflow
