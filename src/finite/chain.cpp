#include "fisherflow/finite/chain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr double max_exponent_range = 1200.0;
constexpr double max_jumps = 1e7;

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

/// Both ends of each edge at once. With a constant bit, the compiler can shuffle vectors.
template <std::size_t bit>
void add_near_flips(const double* law, const double* weights, double* rates, std::size_t count) {
#pragma omp simd
  for (std::size_t first = 0; first < count; first += 2 * bit) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < bit; ++j) {
      const std::size_t n = first + j;
      const double flow = inflow(law[n], weights[n], law[n + bit], weights[n + bit]);
      rates[n] += flow;
      rates[n + bit] -= flow;
    }
  }
}

Owned<Mat, MatDestroy> assemble(const StateSpace& space, const std::vector<ChainJump>& transitions,
                                const std::vector<double>& exit_rates) {
  const auto is_mine = [&](Mask state) { return state - space.first() < space.size(); };
  std::vector<PetscInt> rows;
  std::vector<PetscInt> columns;
  std::vector<double> values;
  const auto add = [&](Mask to, Mask from, double value) {
    rows.push_back(static_cast<PetscInt>(to));
    columns.push_back(static_cast<PetscInt>(from));
    values.push_back(value);
  };
  for (const auto& [from, to, rate] : transitions) {
    if (is_mine(to)) add(to, from, rate);
  }
  for (Mask state = 0; state < exit_rates.size(); ++state) {
    if (is_mine(state)) add(state, state, -exit_rates[state]);
  }
  Mat raw = nullptr;
  check(MatCreate(space.comm().raw(), &raw));
  Owned<Mat, MatDestroy> matrix(raw);
  const auto size = static_cast<PetscInt>(space.size());
  check(MatSetSizes(raw, size, size, PETSC_DETERMINE, PETSC_DETERMINE));
  check(MatSetType(raw, MATAIJ));
  check(MatSetPreallocationCOO(raw, std::ssize(values), rows.data(), columns.data()));
  check(MatSetValuesCOO(raw, values.data(), INSERT_VALUES));
  return matrix;
}

}  // namespace

void fill_law(const StateSpace& space, const SpinLaw& law, StateVector& probabilities) {
  if (const auto* exponent = std::get_if<SpinPolynomial>(&law)) {
    space.synthesise(*exponent, probabilities);
    space.normalise(probabilities);
    return;
  }
  const auto* listed = std::get_if<std::vector<double>>(&law);
  std::ranges::fill(probabilities.local(), 0.0);
  for (std::size_t n = 0; n < space.possible(); ++n) {
    const std::size_t state = space.first() + n;
    probabilities.local()[n] = listed != nullptr              ? (*listed)[state]
                               : state == std::get<Mask>(law) ? 1.0
                                                              : 0.0;
  }
}

Chain::Chain(const StateSpace& space, const MasterProblem& problem) : space_(space) {
  if (problem.transitions.empty()) {
    fastest_ = static_cast<double>(space.spins());
    StateVector& weights = weights_.emplace(space.vector());
    space.synthesise(problem.exponent, weights);
    double lowest = 0.0;
    double highest = 0.0;
    check(VecMin(weights.raw(), nullptr, &lowest));
    check(VecMax(weights.raw(), nullptr, &highest));
    if (highest - lowest > max_exponent_range) {
      throw InputError(
          fmt::format("the exponent varies by {:.4g} over the states, and the limit is {}",
                      highest - lowest, max_exponent_range));
    }
    for (double& weight : weights.local()) weight = std::exp(weight - (lowest + highest) / 2.0);
  } else {
    std::vector<double> exit_rates(space.states());
    for (const ChainJump& transition : problem.transitions)
      exit_rates[transition.from] += transition.rate;
    fastest_ = std::ranges::max(exit_rates);
    matrix_ = assemble(space, problem.transitions, exit_rates);
  }
  const double jumps =
      problem.times.empty() ? 0.0 : fastest_ * (problem.times.back() - problem.times.front());
  if (jumps > max_jumps) {
    throw InputError(fmt::format(
        "the fastest rate times the horizon is {:.3g}, and the limit is {:g}", jumps, max_jumps));
  }
}

void Chain::rate(const StateVector& law, StateVector& result) const {
  if (matrix_) {
    check(MatMult(matrix_.get(), law.raw(), result.raw()));
    return;
  }
  // A block stays in cache while its partner for each spin streams past.
  const std::size_t block = std::min<std::size_t>(space_.size(), 1024);
  const double* p = law.local().data();
  const double* w = weights_->local().data();
  double* rates = result.local().data();
  for (std::size_t first = 0; first < space_.size(); first += block) {
    std::fill_n(rates + first, block, 0.0);
    if (block > 1) add_near_flips<1>(p + first, w + first, rates + first, block);
    if (block > 2) add_near_flips<2>(p + first, w + first, rates + first, block);
    if (block > 4) add_near_flips<4>(p + first, w + first, rates + first, block);
    for (std::size_t bit = 8; bit < space_.size(); bit *= 2) {
      const std::size_t run = std::min(bit, block);
      for (std::size_t n = first; n < first + block; n += run)
        add_inflows(p + n, w + n, p + (n ^ bit), w + (n ^ bit), rates + n, run);
    }
  }
  add_remote_flips(law, result);
}

void Chain::add_remote_flips(const StateVector& law, StateVector& result) const {
  const std::size_t piece = std::min<std::size_t>(space_.size(), 1 << 16);
  std::vector<double> theirs;
  for (std::size_t bit = 0; bit < space_.spins() - space_.local_bits(); ++bit) {
    theirs.resize(2 * piece);
    const int partner = space_.comm().rank() ^ (1 << bit);
    for (std::size_t n = 0; n < space_.size(); n += piece) {
      const auto swap_with = [&](const StateVector& mine, double* into) {
        const auto count = static_cast<int>(piece);
        MPI_Sendrecv(&mine.local()[n], count, MPI_DOUBLE, partner, 0, into, count, MPI_DOUBLE,
                     partner, 0, space_.comm().raw(), MPI_STATUS_IGNORE);
      };
      swap_with(law, theirs.data());
      swap_with(*weights_, &theirs[piece]);
      add_inflows(&law.local()[n], &weights_->local()[n], theirs.data(), &theirs[piece],
                  &result.local()[n], piece);
    }
  }
}

// With P = 1 + L / fastest, which is a stochastic matrix, exp(t L) is the mean of P^k over a
// Poisson number k of jumps.
std::size_t Chain::advance(StateVector& law, double duration, SpinFamily::Scratch& scratch) const {
  constexpr double most_jumps_a_step = 400.0;  // exp(-400) is far from underflow.
  const double steps = std::ceil(fastest_ * duration / most_jumps_a_step);
  const double jumps = fastest_ * duration / steps;
  StateVector& power = scratch.law;
  for (std::size_t step = 0; step < static_cast<std::size_t>(steps); ++step) {
    double weight = std::exp(-jumps);
    check(VecCopy(law.raw(), power.raw()));
    check(VecScale(law.raw(), weight));
    for (double k = 1.0; k <= jumps || weight * jumps / (k - jumps) > step_error; ++k) {
      rate(power, scratch.work);
      weight *= jumps / k;
      check(VecAXPY(power.raw(), 1.0 / fastest_, scratch.work.raw()));
      check(VecAXPY(law.raw(), weight, power.raw()));
    }
  }
  return static_cast<std::size_t>(steps);
}

}  // namespace fisherflow
