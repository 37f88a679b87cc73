#include "filter/moment/monomials.hpp"

namespace fisherflow::moment {
namespace {

constexpr std::size_t count_monomials(std::size_t states, std::size_t degree) {
  std::size_t count = 1;
  for (std::size_t i = 1; i <= states; ++i) count = count * (degree + i) / i;
  return count;
}

constexpr std::size_t most_monomials = count_monomials(4, highest_degree.back());

/// A monomial's factors come in the order of their axes, so that none arises twice.
constexpr auto list_steps(std::size_t states, std::size_t degree) {
  std::array<MonomialSums::Step, most_monomials> steps{};
  std::size_t size = 1;
  for (std::size_t order = 1, begin = 0; order <= degree; ++order) {
    const std::size_t tamed = order > 2 && order % 2 == 1 ? states : 0;
    for (const std::size_t end = size; begin < end; ++begin) {
      for (std::size_t axis = steps[begin].factor % states; axis < states; ++axis) {
        steps[size++] = {begin, tamed + axis};
      }
    }
  }
  return steps;
}

/// Calls `use(z, weight)` for each set of lanes of the cloud.
template <std::size_t D, class Use>
[[gnu::always_inline]] inline void for_each_point(const KickedPoints& cloud, const Use& use) {
  for (std::size_t n = 0; n < cloud.count; n += width) {
    const LanePoints<D> centre = mapped(cloud.map, load_points<D>(cloud.points, n));
    const Lanes weight = load(cloud.weights + n);
    for (const Kick& kick : cloud.kicks) {
      LanePoints<D> z;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < D; ++i) z[i] = centre[i] + kick.shift[i];
      use(z, weight * kick.weight);
    }
  }
}

}  // namespace

template <std::size_t D>
inline std::array<Lanes, 2 * D> MonomialSums::factors(const LanePoints<D>& z) const {
  const Lanes damping = squared_taming_ / (squared_taming_ + squared_norm(z));
  std::array<Lanes, 2 * D> all;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < D; ++i) {
    all[i] = z[i];
    all[D + i] = z[i] * damping;
  }
  return all;
}

template <std::size_t D, class Use>
void MonomialSums::visit(const LanePoints<D>& z, const Lanes& weight, const Use& use) const {
  const auto by = factors(z);
  std::array<Lanes, most_monomials> values;
  use(0, values[0] = weight);
  const Step* const steps = steps_.data();
  for (std::size_t k = 1, count = size(); k < count; ++k) {
    use(k, values[k] = values[steps[k].parent] * by[steps[k].factor]);
  }
}

template <std::size_t D, std::size_t Degree>
void MonomialSums::integrate_fixed(const MonomialSums& self, const KickedPoints& cloud,
                                   double* sums) {
  static constexpr auto steps = list_steps(D, Degree);
  constexpr std::size_t count = count_monomials(D, Degree);
  auto lanes = zeros<count>();
  for_each_point<D>(cloud, [&](const LanePoints<D>& z, const Lanes& weight) {
    const auto by = self.factors(z);
    std::array<Lanes, count> values;
    lanes[0] += values[0] = weight;
#pragma GCC unroll 128
    for (std::size_t k = 1; k < count; ++k) {
      lanes[k] += values[k] = values[steps[k].parent] * by[steps[k].factor];
    }
  });
  store_totals(sums, lanes);
}

void MonomialSums::integrate_any(const MonomialSums& self, const KickedPoints& cloud,
                                 double* sums) {
  std::array<Lanes, most_monomials> lanes;
  std::fill_n(lanes.begin(), self.size(), Lanes(0.0));
  with_dimension(self.states_, [&](auto states) {
    for_each_point<states>(cloud, [&](const auto& z, const Lanes& weight) {
      self.visit(z, weight, [&](std::size_t k, const Lanes& value) { lanes[k] += value; });
    });
  });
  for (std::size_t k = 0; k < self.size(); ++k) sums[k] = total(lanes[k]);
}

MonomialSums::MonomialSums(std::size_t states, std::size_t degree, double taming)
    : states_(states), squared_taming_(taming * taming) {
  const auto steps = list_steps(states, degree);
  steps_.assign(steps.begin(), steps.begin() + count_monomials(states, degree));
  // The usual sizes keep their sums in registers.
  if (states == 1 && degree == 4) integrate_ = integrate_fixed<1, 4>;
  if (states == 1 && degree == 6) integrate_ = integrate_fixed<1, 6>;
  if (states == 1 && degree == 8) integrate_ = integrate_fixed<1, 8>;
  if (states == 2 && degree == 4) integrate_ = integrate_fixed<2, 4>;
  if (states == 2 && degree == 6) integrate_ = integrate_fixed<2, 6>;
  if (states == 2 && degree == 8) integrate_ = integrate_fixed<2, 8>;
  if (states == 3 && degree == 4) integrate_ = integrate_fixed<3, 4>;
  if (states == 4 && degree == 4) integrate_ = integrate_fixed<4, 4>;
}

bool MonomialSums::is_square(std::size_t k) const {
  return k > states_ && k < quadratics() && steps_[k].factor == steps_[steps_[k].parent].factor;
}

void MonomialSums::tabulate(const Rows& z, std::size_t count, Rows& values) const {
  with_dimension(states_, [&](auto states) {
    for (std::size_t n = 0; n < count; n += width) {
      visit(load_points<states>(z, n), Lanes(1.0),
            [&](std::size_t k, const Lanes& value) { store(values[k] + n, value); });
    }
  });
}

void MonomialSums::evaluate(const double* coefficients, const Rows& z, std::size_t count,
                            double* out) const {
  with_dimension(states_, [&](auto states) {
    for (std::size_t n = 0; n < count; n += width) {
      Lanes sum(0.0);
      visit(load_points<states>(z, n), Lanes(1.0), [&](std::size_t k, const Lanes& value) {
        sum = xsimd::fma(Lanes(coefficients[k]), value, sum);
      });
      store(out + n, sum);
    }
  });
}

}  // namespace fisherflow::moment
