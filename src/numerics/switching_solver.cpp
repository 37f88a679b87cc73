#include "fisherflow/numerics/switching_solver.hpp"

#include <utility>
#include <vector>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

SwitchingSolver::SwitchingSolver(OdeSystem system, double t, std::span<const double> y,
                                 OdeOptions options, std::size_t most_rounds)
    : system_(std::move(system)),
      options_(std::move(options)),
      rounds_left_(most_rounds),
      round_start_(t),
      solver_(system_, t, y, options_) {}

void SwitchingSolver::advance_to(double t) {
  // What a method achieved long ago may no longer hold, so the loser's record grows each round.
  constexpr double benefit_of_doubt = 1.15;
  while (true) {
    try {
      return solver_.advance_to(t);
    } catch (const NumericalError&) {
      const bool is_spent = solver_.evaluations() > options_.max_evaluations;
      if (--rounds_left_ == 0 || (!is_spent && options_.is_stiff)) throw;
      double& own = options_.is_stiff ? stiff_span_ : plain_span_;
      double& other = options_.is_stiff ? plain_span_ : stiff_span_;
      own = is_spent ? time() - round_start_ : 0.0;
      other *= benefit_of_doubt;
      if (other >= own) options_.is_stiff = !options_.is_stiff;
    }
    spent_ = evaluations();
    round_start_ = time();
    const std::vector<double> y(state().begin(), state().end());
    solver_ = OdeSolver(system_, round_start_, y, options_);
  }
}

}  // namespace fisherflow
