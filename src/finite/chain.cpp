#include "fisherflow/finite/chain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "finite/glauber.hpp"
#include "fisherflow/core/errors.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr double max_jumps = 1e7;
constexpr std::size_t max_squared_states = 2048;

/// Whether Poisson's law with the mean `jumps` is worth summing past k - 1, which has `weight`.
bool is_worth_a_term(double k, double jumps, double weight, double error) {
  return k <= jumps || weight * jumps / (k - jumps) > error;
}

/// Rough costs, in nanoseconds, show if whole transition matrices are cheaper than single jumps.
bool prefers_squaring(const MasterProblem& problem, double jumps) {
  if (problem.states > max_squared_states) return false;
  double lengths = 2.0;  // The first interval may be split.
  for (std::size_t k = 2; k < problem.times.size(); ++k) {
    const double ratio =
        (problem.times[k] - problem.times[k - 1]) / (problem.times[k - 1] - problem.times[k - 2]);
    if (std::abs(ratio - 1.0) > 1e-9) ++lengths;
  }
  const double a_jump = 1000.0 + 2.0 * static_cast<double>(problem.transitions.size());
  const double a_product = 1000.0 + std::pow(problem.states, 3) / 20.0;
  return jumps > max_jumps ||
         lengths * (12.0 + std::log2(1.0 + jumps)) * a_product < jumps * a_jump;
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

/// exp(t L) as a dense matrix, by squaring that of a short time. No entry is ever a difference, so
/// slow rates keep their precision beside fast ones.
class Chain::Squaring {
 public:
  Squaring(const MasterProblem& problem, const std::vector<double>& exit_rates, double fastest)
      : fastest_(fastest),
        jump_((1.0 - as_vector(exit_rates).array() / fastest).matrix().asDiagonal()) {
    for (const auto& [from, to, rate] : problem.transitions) jump_(to, from) += rate / fastest;
  }

  /// Returns the number of squarings.
  std::size_t advance(const StateSpace& space, StateVector& law, double duration) {
    if (std::abs(duration - duration_) > 1e-12 * duration) compute(duration);
    const auto mine = law.local().first(space.possible());
    const auto first = static_cast<long>(std::min(space.first(), space.states()));
    std::vector<double> whole(space.states());
    std::ranges::copy(mine, whole.begin() + first);
    space.comm().sum_in_place(whole);
    const VectorXd next = transition_.middleRows(first, std::ssize(mine)) * as_vector(whole);
    std::ranges::copy(next, mine.begin());
    return squarings_;
  }

 private:
  void compute(double duration) {
    constexpr double most_jumps_a_step = 1.0 / 64.0;
    constexpr double underflow = 1e-150;  // Products of smaller entries would be slow.
    duration_ = duration;
    double jumps = fastest_ * duration;
    for (squarings_ = 0; jumps > most_jumps_a_step; ++squarings_) jumps /= 2.0;
    MatrixXd power = MatrixXd::Identity(jump_.rows(), jump_.cols());
    transition_ = power;
    for (double k = 1.0, weight = 1.0; is_worth_a_term(k, jumps, weight, 1e-20); ++k) {
      weight *= jumps / k;
      power = product(jump_, power);
      transition_ += weight * power;
    }
    for (std::size_t count = 0; count <= squarings_; ++count) {
      if (count > 0) transition_ = product(transition_, transition_);
      transition_ = (transition_.array() < underflow).select(0.0, transition_);
      transition_.array().rowwise() /= transition_.colwise().sum().array().eval();
    }
  }

  double fastest_;
  MatrixXd jump_;
  MatrixXd transition_;
  double duration_ = -1.0;
  std::size_t squarings_ = 0;
};

Chain::Chain(const StateSpace& space, const MasterProblem& problem) : space_(space) {
  const double horizon = problem.times.empty() ? 0.0 : problem.times.back() - problem.times.front();
  if (problem.transitions.empty()) {
    fastest_ = static_cast<double>(space.spins());
    glauber_ = std::make_unique<Glauber>(space, problem.exponent);
  } else {
    std::vector<double> exit_rates(space.states());
    for (const ChainJump& transition : problem.transitions)
      exit_rates[transition.from] += transition.rate;
    fastest_ = std::ranges::max(exit_rates);
    matrix_ = assemble(space, problem.transitions, exit_rates);
    if (std::isfinite(fastest_ * horizon) && prefers_squaring(problem, fastest_ * horizon))
      squaring_ = std::make_unique<Squaring>(problem, exit_rates, fastest_);
  }
  if (!squaring_ && fastest_ * horizon > max_jumps) {
    throw InputError(
        fmt::format("the fastest rate times the horizon is {:.3g}, and the limit is {:g}, except "
                    "for a rate matrix of up to {} states",
                    fastest_ * horizon, max_jumps, max_squared_states));
  }
}

Chain::~Chain() = default;

void Chain::rate(const StateVector& law, StateVector& result) const {
  if (glauber_)
    glauber_->rate(law, result);
  else
    check(MatMult(matrix_.get(), law.raw(), result.raw()));
}

// With P = 1 + L / fastest, which is a stochastic matrix, exp(t L) is the mean of P^k over a
// Poisson number k of jumps.
std::size_t Chain::advance(StateVector& law, double duration, SpinFamily::Scratch& scratch) const {
  if (squaring_ && duration > 0.0) return 1 + squaring_->advance(space_, law, duration);
  constexpr double most_jumps_a_step = 400.0;  // exp(-400) is far from underflow.
  const double steps = std::ceil(fastest_ * duration / most_jumps_a_step);
  const double jumps = fastest_ * duration / steps;
  const double pause = 1.0 / fastest_;
  double* sum = law.local().data();
  double* power = scratch.law.local().data();
  const double* change = scratch.work.local().data();
  for (std::size_t step = 0; step < static_cast<std::size_t>(steps); ++step) {
    double weight = std::exp(-jumps);
    check(VecCopy(law.raw(), scratch.law.raw()));
    check(VecScale(law.raw(), weight));
    for (double k = 1.0; is_worth_a_term(k, jumps, weight, step_error); ++k) {
      rate(scratch.law, scratch.work);
      weight *= jumps / k;
#pragma omp simd
      for (std::size_t n = 0; n < space_.size(); ++n) {
        power[n] += pause * change[n];
        sum[n] += weight * power[n];
      }
    }
  }
  return static_cast<std::size_t>(steps);
}

}  // namespace fisherflow
