#include "sampling/tally.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "sampling/arrays.hpp"

namespace fisherflow {

void Sums::add(std::size_t time, const Matrix& terms) {
  for (std::size_t output = 0; output < terms.rows(); ++output) {
    const double* term = terms.row(output).data();
    double sum = 0.0;
    double square = 0.0;
#pragma omp simd reduction(+ : sum, square)
    for (std::size_t k = 0; k < terms.columns(); ++k) {
      sum += term[k];
      square += term[k] * term[k];
    }
    plain(time, output) += sum;
    squares(time, output) += square;
  }
}

double Sums::deviation(std::size_t time, std::size_t output, double paths) const {
  const double sum = plain(time, output);
  return std::sqrt(std::max(0.0, squares(time, output) - sum * sum / paths) / (paths - 1.0));
}

// Checkpoints hold these bytes, so what is new goes at the end.
std::string Tally::to_bytes() const {
  std::vector<double> numbers{static_cast<double>(paths)};
  for (const Matrix* sums :
       {&terms.plain, &terms.squares, &differences.plain, &differences.squares}) {
    numbers.insert(numbers.end(), sums->values().begin(), sums->values().end());
  }
  tails.append_to(numbers);
  if (lost) numbers = {0.0, static_cast<double>(lost->path), static_cast<double>(lost->segment)};
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
}

void Tally::add(std::string_view bytes) {
  if (lost) return;
  std::vector<double> numbers(bytes.size() / sizeof(double));
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  std::span<const double> other = numbers;
  if (other[0] == 0.0) {
    lost = {static_cast<std::uint64_t>(other[1]), static_cast<std::size_t>(other[2])};
    return;
  }
  paths += static_cast<std::size_t>(other[0]);
  other = other.subspan(1);
  for (Matrix* sums : {&terms.plain, &terms.squares, &differences.plain, &differences.squares}) {
    add_scaled(sums->values(), 1.0, other);
    other = other.subspan(sums->values().size());
  }
  tails.merge(other);
}

}  // namespace fisherflow
