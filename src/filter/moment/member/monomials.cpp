#include "filter/moment/member/monomials.hpp"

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

template <std::size_t D, std::size_t Degree>
constexpr auto fixed_steps = list_steps(D, Degree);

/// Loops for a degree that the compiler knows keep their sums in registers. This stands for the
/// rest.
constexpr std::size_t any_degree = 0;

constexpr std::size_t capacity(std::size_t states, std::size_t degree) {
  return count_monomials(states, degree == any_degree ? highest_degree[states - 1] : degree);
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

template <std::size_t D, std::size_t Degree, class Use>
[[gnu::always_inline]] inline void MonomialSums::visit(const LanePoints<D>& z, const Lanes& weight,
                                                       const Use& use) const {
  const auto by = factors(z);
  std::array<Lanes, capacity(D, Degree)> values;
  use(0, values[0] = weight);
  if constexpr (Degree == any_degree) {
    const Step* const steps = steps_.data();
    for (std::size_t k = 1, count = size(); k < count; ++k) {
      use(k, values[k] = values[steps[k].parent] * by[steps[k].factor]);
    }
  } else {
    constexpr auto& steps = fixed_steps<D, Degree>;
    constexpr std::size_t count = capacity(D, Degree);
#pragma GCC unroll 256
    for (std::size_t k = 1; k < count; ++k) {
      use(k, values[k] = values[steps[k].parent] * by[steps[k].factor]);
    }
  }
}

template <std::size_t D, std::size_t Degree>
void MonomialSums::integrate_as(const KickedPoints& cloud, double* sums) const {
  std::array<Lanes, capacity(D, Degree)> lanes;
  if constexpr (Degree == any_degree) {
    std::fill_n(lanes.begin(), size(), Lanes(0.0));
  } else {
    lanes = zeros<capacity(D, Degree)>();
  }
  for_each_point<D>(cloud, [&](const LanePoints<D>& z, const Lanes& weight) {
    visit<D, Degree>(z, weight, [&](std::size_t k, const Lanes& value) { lanes[k] += value; });
  });
  if constexpr (Degree == any_degree) {
    for (std::size_t k = 0; k < size(); ++k) sums[k] = total(lanes[k]);
  } else {
    store_totals(sums, lanes);
  }
}

template <std::size_t D, std::size_t Degree>
void MonomialSums::evaluate_as(const double* coefficients, const Rows& z, std::size_t count,
                               double* out) const {
  for (std::size_t n = 0; n < count; n += width) {
    Lanes sum(0.0);
    visit<D, Degree>(load_points<D>(z, n), Lanes(1.0), [&](std::size_t k, const Lanes& value) {
      sum = xsimd::fma(Lanes(coefficients[k]), value, sum);
    });
    store(out + n, sum);
  }
}

template <std::size_t D, std::size_t... Degrees>
void MonomialSums::choose_loops(std::size_t degree) {
  const auto offer = [&]<std::size_t Degree>(std::integral_constant<std::size_t, Degree>) {
    if (D != states_ || (Degree != any_degree && Degree != degree)) return;
    integrate_ = &MonomialSums::integrate_as<D, Degree>;
    evaluate_ = &MonomialSums::evaluate_as<D, Degree>;
  };
  (offer(std::integral_constant<std::size_t, Degrees>{}), ...);
}

MonomialSums::MonomialSums(std::size_t states, std::size_t degree, double taming)
    : states_(states), squared_taming_(taming * taming) {
  const auto steps = list_steps(states, degree);
  steps_.assign(steps.begin(), steps.begin() + count_monomials(states, degree));
  choose_loops<1, any_degree, 4, 6, 8, 12, 16>(degree);
  choose_loops<2, any_degree, 4, 6, 8, 10>(degree);
  choose_loops<3, any_degree, 2, 4, 6>(degree);
  choose_loops<4, any_degree, 2, 4, 6>(degree);
}

bool MonomialSums::is_square(std::size_t k) const {
  return k > states_ && k < quadratics() && steps_[k].factor == steps_[steps_[k].parent].factor;
}

void MonomialSums::tabulate(const Rows& z, std::size_t count, Rows& values) const {
  with_dimension(states_, [&](auto states) {
    for (std::size_t n = 0; n < count; n += width) {
      visit<states, any_degree>(
          load_points<states>(z, n), Lanes(1.0),
          [&](std::size_t k, const Lanes& value) { store(values[k] + n, value); });
    }
  });
}

}  // namespace fisherflow::moment
