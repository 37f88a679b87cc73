// The statistics of a Basis, written once for plain values and for values with derivatives.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "family/tensor/basis.hpp"
#include "family/tensor/fixed_statistics.hpp"
#include "family/tensor/jet.hpp"

namespace fisherflow {
namespace {

/// Beyond about this z, every statistic grows no faster than z^2.
constexpr double taming = 2.5;

template <class Number>
class Evaluator {
 public:
  explicit Evaluator(const Basis& basis) : basis_(basis) {
    for (auto* tables : {&alone_, &mixed_}) tables->fill(Table(basis.degree + 1, one_));
    for (double k = 1.0; k <= static_cast<double>(basis.degree); ++k) {
      recurrence_.push_back({(2.0 * k - 1.0) / k, (1.0 - k) / k});
    }
  }

  /// Calls `use(k, c_k)` for each statistic in turn, at the points from `first` that fill the
  /// lanes.
  template <class Use>
  void visit(const Matrix& points, std::size_t first, const Use& use) {
    const std::array z{load(points, 0, first), load(points, 1, first)};
    if (basis_.dimension() == 1) {
      fill_axis(0, z[0]);
      for (std::size_t a = 1; a <= basis_.degree; ++a) use(a - 1, alone_[0][a]);
    } else if (basis_.is_radial()) {
      visit_plane(z, use);
    } else {
      visit_product(z, use);
    }
  }

  /// theta . c at the same points.
  [[nodiscard]] Number combine(const Matrix& points, std::size_t first,
                               std::span<const double> theta) {
    if (basis_.is_radial())
      return combine_plane({load(points, 0, first), load(points, 1, first)}, theta);
    std::array<Number, 4> sums;  // Several, so that no addition waits for the one before.
    sums.fill(Number(Lanes(0.0)));
    if (basis_.dimension() == 1) {
      visit(points, first,
            [&](std::size_t k, const Number& c) { sums[k % 4] = sums[k % 4] + theta[k] * c; });
      return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    fill_axis(0, load(points, 0, first));
    fill_axis(1, load(points, 1, first));
    const std::array<Table, 2>& paired = paired_factors();
    for (std::size_t b = 1; b <= basis_.degree; ++b) {
      std::size_t k = b * (b + 3) / 2 - 1;  // Of the statistic (0, b).
      sums[0] = sums[0] + theta[k - b] * alone_[0][b];
      sums[1] = sums[1] + theta[k] * alone_[1][b];
      Number inner(Lanes(0.0));
      for (std::size_t a = 1; a + b <= basis_.degree; ++a)
        inner = inner + theta[k += a + b] * paired[0][a];
      sums[2] = sums[2] + inner * paired[1][b];
    }
    return sums[0] + sums[1] + sums[2];
  }

  /// Calls `use(row, factor)` for each row of `Basis::factors`.
  template <class Use>
  void visit_factors(std::size_t axis, const Matrix& points, std::size_t first, const Use& use) {
    fill_axis(axis, load(points, 0, first));
    for (std::size_t k = 0; k < basis_.degree; ++k) {
      use(k, k == 0 ? one_ : paired_factors()[axis][k]);
      use(basis_.degree + k, alone_[axis][k + 1]);
    }
  }

 private:
  using Table = std::vector<Number>;

  static Number load(const Matrix& points, std::size_t axis, std::size_t first) {
    std::array<double, Lanes::size> values{};
    const bool is_whole = axis < points.rows() && first + Lanes::size <= points.columns();
    for (std::size_t n = 0; !is_whole && axis < points.rows() && n < Lanes::size; ++n) {
      values[n] = points(axis, std::min(first + n, points.columns() - 1));
    }
    Number z(Lanes::load_unaligned(is_whole ? &points.row(axis)[first] : values.data()));
    if constexpr (std::is_same_v<Number, Jet>) z.slope[axis] = Lanes(1.0);
    return z;
  }

  void legendre(const Number& w, Table& p) const {
    // Held outside the table, so that no step waits for the last one's store.
    Number before = p[0] = one_;
    Number last = p[1] = w;
    for (std::size_t k = 2; k <= basis_.degree; ++k) {
      const Number next = (recurrence_[k - 1][0] * w) * last + recurrence_[k - 1][1] * before;
      before = last;
      p[k] = last = next;
    }
  }

  [[nodiscard]] Number radius(const Number& square) const {
    return sqrt(one_ + (1.0 / (taming * taming)) * square);
  }

  /// z / r times this runs from -1 to 1 along an axis of the box.
  [[nodiscard]] double line_scale() const {
    return std::sqrt(1.0 / (taming * taming) + 1.0 / (basis_.reach * basis_.reach));
  }

  void fill_axis(std::size_t axis, Number z) {
    Table& alone = alone_[axis];
    Table& mixed = mixed_[axis];
    const Span span = basis_.axes[axis].span;
    if (span == Span::circle) {
      for (std::size_t k = 1; 2 * k < alone.size(); ++k) {
        const Number angle = (std::numbers::pi * static_cast<double>(k)) * z;
        alone[2 * k - 1] = sin(angle);
        alone[2 * k] = cos(angle);
      }
      return;
    }
    if (span == Span::root_half_line) {
      z = sqrt(z + (root_softening * root_softening) * one_) + -root_softening * one_;
    }
    if (span == Span::interval) {
      legendre(z, alone);
    } else {
      const bool whole = span == Span::line;
      const Number r = whole ? radius(z * z) : one_ + (1.0 / taming) * z;
      const Number ratio = z * inverse(r);
      legendre(
          whole ? line_scale() * ratio : (2.0 / taming + 2.0 / basis_.reach) * ratio + -1.0 * one_,
          mixed);
      for (std::size_t k = 2; k < alone.size(); ++k) {
        mixed[k] = r * mixed[k];
        alone[k] = (whole && k % 2 == 1) || basis_.linear_tails ? mixed[k] : r * mixed[k];
      }
    }
    alone[1] = mixed[1] = z;
    alone[2] = z * z;
  }

  /// Two unbounded factors share the quadratic growth between them.
  [[nodiscard]] const std::array<Table, 2>& paired_factors() const {
    return basis_.axes[0].is_bounded() || basis_.axes[1].is_bounded() ? alone_ : mixed_;
  }

  /// Fills `alone_` with the plane's Legendre factors, and returns the growth that goes with an
  /// even and with an odd total degree.
  std::array<Number, 2> fill_plane(const Number& square, const std::array<Number, 2>& z) {
    const Number r = radius(square);
    const Number scale = line_scale() * inverse(r);
    legendre(scale * z[0], alone_[0]);
    legendre(scale * z[1], alone_[1]);
    return {basis_.linear_tails ? r : r * r, r};
  }

  template <class Use>
  void visit_plane(const std::array<Number, 2>& z, const Use& use) {
    const std::array low{z[0], z[1], z[0] * z[0], z[0] * z[1], z[1] * z[1]};
    std::size_t k = 0;
    for (const Number& monomial : low) use(k++, monomial);
    const std::array growth = fill_plane(low[2] + low[4], z);
    for (std::size_t n = 3; n <= basis_.degree; ++n) {
      for (std::size_t b = 0; b <= n; ++b) {
        use(k++, growth[n % 2] * (alone_[0][n - b] * alone_[1][b]));
      }
    }
  }

  /// With the common factors taken out of the sums, a statistic costs one multiply-add.
  Number combine_plane(const std::array<Number, 2>& z, std::span<const double> theta) {
    const Number first = z[0] * z[0];
    const Number second = z[1] * z[1];
    const Number low = theta[0] * z[0] + theta[1] * z[1] + theta[2] * first +
                       theta[3] * (z[0] * z[1]) + theta[4] * second;
    if (basis_.degree == 2) return low;
    const std::array growth = fill_plane(first + second, z);
    const Number* const along = alone_[0].data();
    Number even(Lanes(0.0));
    Number odd(Lanes(0.0));
    for (std::size_t b = 0; b <= basis_.degree; ++b) {
      Number inner_even(Lanes(0.0));
      Number inner_odd(Lanes(0.0));
      // The statistics of total degree n start at n (n + 1) / 2 - 1. The highest degree is even.
      std::size_t n = basis_.degree;
      std::size_t k = n * (n + 1) / 2 - 1 + b;
      for (; n > b && n > 2; k -= 2 * n - 1, n -= 2) {
        inner_even = inner_even + theta[k] * along[n - b];
        inner_odd = inner_odd + theta[k - n] * along[n - b - 1];
      }
      if (n == b && n > 2) inner_even = inner_even + theta[k] * one_;
      even = even + inner_even * alone_[1][b];
      odd = odd + inner_odd * alone_[1][b];
    }
    return low + growth[0] * even + growth[1] * odd;
  }

  template <class Use>
  void visit_product(const std::array<Number, 2>& z, const Use& use) {
    fill_axis(0, z[0]);
    fill_axis(1, z[1]);
    const std::array<Table, 2>& factors = paired_factors();
    std::size_t k = 0;
    for (std::size_t n = 1; n <= basis_.degree; ++n) {
      use(k++, alone_[0][n]);
      for (std::size_t b = 1; b < n; ++b) use(k++, factors[0][n - b] * factors[1][b]);
      use(k++, alone_[1][n]);
    }
  }

  const Basis& basis_;
  Number one_{Lanes(1.0)};
  std::vector<std::array<double, 2>> recurrence_;
  std::array<Table, 2> alone_;
  std::array<Table, 2> mixed_;
};

void store(const Lanes& lanes, std::span<double> row, std::size_t first) {
  if (first + Lanes::size <= row.size()) return lanes.store_unaligned(&row[first]);
  std::array<double, Lanes::size> values{};
  lanes.store_unaligned(values.data());
  std::copy_n(values.begin(), std::min(Lanes::size, row.size() - first), &row[first]);
}

/// Calls `use(first, theta . c)` for each set of lanes.
template <class Number, class Use>
void contract(const Basis& basis, std::span<const double> theta, const Matrix& z, const Use& use) {
  Evaluator<Number> evaluator(basis);
  for (std::size_t first = 0; first < z.columns(); first += Lanes::size) {
    use(first, evaluator.combine(z, first, theta));
  }
}

Matrix without_offset(const Matrix& table) {
  Matrix statistics(table.rows() - 1, table.columns());
  std::copy_n(table.values().begin(), statistics.values().size(), statistics.values().begin());
  return statistics;
}

std::vector<double> only_row(const Matrix& table) {
  return {table.values().begin(), table.values().end()};
}

}  // namespace

Matrix Basis::values(const Matrix& z) const {
  if (fixed) return without_offset(fixed->derivatives(0, z).front());
  Matrix table(size(), z.columns());
  Evaluator<Lanes> evaluator(*this);
  for (std::size_t first = 0; first < z.columns(); first += Lanes::size) {
    evaluator.visit(z, first,
                    [&](std::size_t k, const Lanes& c) { store(c, table.row(k), first); });
  }
  return table;
}

std::vector<Matrix> Basis::values_and_slopes(const Matrix& z) const {
  if (fixed) {
    std::vector all{values(z)};
    for (const Matrix& slopes : fixed->derivatives(1, z)) all.push_back(without_offset(slopes));
    return all;
  }
  std::vector tables(1 + dimension(), Matrix(size(), z.columns()));
  Evaluator<Jet> evaluator(*this);
  for (std::size_t first = 0; first < z.columns(); first += Lanes::size) {
    evaluator.visit(z, first, [&](std::size_t k, const Jet& c) {
      store(c.value, tables[0].row(k), first);
      for (std::size_t i = 0; i < dimension(); ++i) store(c.slope[i], tables[1 + i].row(k), first);
    });
  }
  return tables;
}

std::array<Matrix, 2> Basis::factors(std::size_t axis, const Matrix& z) const {
  std::array tables{Matrix(2 * degree, z.columns()), Matrix(2 * degree, z.columns())};
  Evaluator<Jet> evaluator(*this);
  for (std::size_t first = 0; first < z.columns(); first += Lanes::size) {
    evaluator.visit_factors(axis, z, first, [&](std::size_t row, const Jet& factor) {
      store(factor.value, tables[0].row(row), first);
      store(factor.slope[0], tables[1].row(row), first);
    });
  }
  return tables;
}

std::vector<double> Basis::exponent(std::span<const double> theta, const Matrix& z) const {
  return fixed ? only_row(fixed->contract(theta, 0, z, true)) : combination(theta, z);
}

std::vector<double> Basis::combination(std::span<const double> theta, const Matrix& z) const {
  if (fixed) return only_row(fixed->contract(theta, 0, z, false));
  std::vector<double> sums(z.columns());
  contract<Lanes>(*this, theta, z,
                  [&](std::size_t first, const Lanes& sum) { store(sum, sums, first); });
  return sums;
}

Matrix Basis::exponent_slopes(std::span<const double> theta, const Matrix& z) const {
  if (fixed) return fixed->contract(theta, 1, z, true);
  Matrix slopes(dimension(), z.columns());
  contract<Jet>(*this, theta, z, [&](std::size_t first, const Jet& sum) {
    for (std::size_t i = 0; i < slopes.rows(); ++i) store(sum.slope[i], slopes.row(i), first);
  });
  return slopes;
}

Matrix Basis::exponent_bends(std::span<const double> theta, const Matrix& z) const {
  if (fixed) return fixed->contract(theta, 2, z, true);
  Matrix bends(2 * dimension() - 1, z.columns());
  contract<Jet>(*this, theta, z, [&](std::size_t first, const Jet& sum) {
    for (std::size_t k = 0; k < bends.rows(); ++k) store(sum.bend[k], bends.row(k), first);
  });
  return bends;
}

}  // namespace fisherflow
