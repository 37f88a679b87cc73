#include "fisherflow/family/tamed.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <xsimd/xsimd.hpp>

namespace fisherflow {
namespace {

using Lanes = xsimd::batch<double>;

/// Zeros fill the lanes beyond the row's end.
Lanes load_from(std::span<const double> row, std::size_t first) {
  if (first + Lanes::size <= row.size()) return Lanes::load_unaligned(&row[first]);
  std::array<double, Lanes::size> values{};
  std::ranges::copy(row.subspan(first), values.begin());
  return Lanes::load_unaligned(values.data());
}

void store_in(std::span<double> row, std::size_t first, const Lanes& lanes) {
  if (first + Lanes::size <= row.size()) return lanes.store_unaligned(&row[first]);
  std::array<double, Lanes::size> values{};
  lanes.store_unaligned(values.data());
  std::copy_n(values.begin(), row.size() - first, &row[first]);
}

Lanes contract(std::span<const double> theta, std::span<const Lanes> values) {
  std::array<Lanes, 4> sums;  // Several, so that no addition waits for the one before.
  sums.fill(Lanes(0.0));
  std::size_t k = 0;
  for (; k + 4 <= values.size(); k += 4) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < 4; ++j) sums[j] += Lanes(theta[k + j]) * values[k + j];
  }
  for (; k < values.size(); ++k) sums[0] += Lanes(theta[k]) * values[k];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// 1 + |z|^2 / taming^2.
std::vector<double> swellings(const Matrix& z, double taming) {
  std::vector<double> result(z.columns(), 1.0);
  const double scale = 1.0 / (taming * taming);
  for (std::size_t i = 0; i < z.rows(); ++i) {
    const double* const row = z.row(i).data();
#pragma omp simd
    for (std::size_t n = 0; n < result.size(); ++n) result[n] += scale * row[n] * row[n];
  }
  return result;
}

}  // namespace

Tamed::Tamed(std::size_t states, std::size_t degree, double taming)
    : monomials_(states, degree),
      taming_(taming),
      quadratics_(Monomials::count(states, 2), monomials_.size()) {
  for (std::size_t low = 0; low < quadratics_.rows(); ++low) {
    const std::span<double> row = quadratics_.row(low);
    row[low] = 1.0;
    for (std::size_t reached = 2; reached < degree; reached += 2) {
      for (std::size_t k = Monomials::count(states, reached); k-- > 0;) {
        for (std::size_t i = 0; i < states; ++i) {
          row[monomials_.raised(monomials_.raised(k, i), i)] += row[k] / (taming * taming);
        }
      }
    }
  }
}

std::vector<double> Tamed::standard_normal() const {
  std::vector<double> theta(size());
  for (std::size_t i = 0; i < states(); ++i) {
    const std::span<const double> square = quadratics_.row(monomials_.raised(1 + i, i));
    for (std::size_t k = 0; k < size(); ++k) theta[k] -= 0.5 * square[k];
  }
  return theta;
}

std::vector<double> Tamed::damping(const Matrix& z) const {
  std::vector<double> result = swellings(z, taming_);
  for (double& value : result) {
    double power = 1.0;
    for (std::size_t reached = 2; reached < degree(); reached += 2) power *= value;
    value = 1.0 / power;
  }
  return result;
}

std::vector<double> Tamed::decay(const Matrix& z) const {
  std::vector<double> result = swellings(z, taming_);
  const double scale = (2.0 - static_cast<double>(degree())) / (taming_ * taming_);
  for (double& value : result) value = scale / value;
  return result;
}

// The monomials of a degree that start with z_i are z_i times the last ones of the degree before.
template <class Use>
void Tamed::visit(const Matrix& z, const Use& use) const {
  const std::size_t d = states();
  std::vector<std::size_t> runs;
  for (std::size_t total = 0; total < degree(); ++total) {
    for (std::size_t i = 0; i < d; ++i) runs.push_back(Monomials::count(d - i - 1, total));
  }
  const std::vector<double> dampings = damping(z);
  std::vector<Lanes> values(size());
  std::vector<Lanes> point(d);
  for (std::size_t first = 0; first < z.columns(); first += Lanes::size) {
    for (std::size_t i = 0; i < d; ++i) point[i] = load_from(z.row(i), first);
    Lanes* next = values.data();
    *next++ = load_from(dampings, first);
    for (std::size_t total = 0; total < degree(); ++total) {
      const Lanes* const end = next;
      for (std::size_t i = 0; i < d; ++i) {
        const Lanes factor = point[i];
        for (const Lanes* from = end - runs[total * d + i]; from != end;)
          *next++ = factor * *from++;
      }
    }
    use(first, std::span<const Lanes>(values));
  }
}

Matrix Tamed::values(const Matrix& z) const {
  Matrix table(size(), z.columns());
  visit(z, [&](std::size_t first, std::span<const Lanes> c) {
    for (std::size_t k = 0; k < c.size(); ++k) store_in(table.row(k), first, c[k]);
  });
  return table;
}

std::vector<double> Tamed::sums(const Matrix& z, std::span<const double> weights) const {
  std::vector<Lanes> partial(size(), Lanes(0.0));
  visit(z, [&](std::size_t first, std::span<const Lanes> c) {
    const Lanes weight = load_from(weights, first);
    for (std::size_t k = 0; k < c.size(); ++k) partial[k] += weight * c[k];
  });
  std::vector<double> result;
  for (const Lanes& sum : partial) {
    std::array<double, Lanes::size> parts{};
    sum.store_unaligned(parts.data());
    result.push_back(std::reduce(parts.begin(), parts.end()));
  }
  return result;
}

std::vector<double> Tamed::exponent(std::span<const double> theta, const Matrix& z) const {
  std::vector<double> result(z.columns());
  visit(z, [&](std::size_t first, std::span<const Lanes> c) {
    store_in(result, first, contract(theta, c));
  });
  return result;
}

Matrix Tamed::slopes(std::span<const double> theta, const Matrix& z) const {
  std::vector<std::vector<double>> derivatives;
  for (std::size_t i = 0; i < states(); ++i) derivatives.push_back(monomials_.derivative(theta, i));
  const std::vector<double> decays = decay(z);
  Matrix result(states(), z.columns());
  visit(z, [&](std::size_t first, std::span<const Lanes> c) {
    const Lanes radial = load_from(decays, first) * contract(theta, c);
    for (std::size_t i = 0; i < states(); ++i) {
      store_in(result.row(i), first,
               contract(derivatives[i], c) + radial * load_from(z.row(i), first));
    }
  });
  return result;
}

}  // namespace fisherflow
