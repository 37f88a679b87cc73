#include "fisherflow/finite/master.hpp"

#include <algorithm>
#include <cmath>

#include "finite/master_results.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/finite/chain.hpp"
#include "fisherflow/numerics/switching_solver.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

/// The result holds the whole law while all its times fit in this many numbers.
constexpr std::size_t max_stored_probabilities = std::size_t{1} << 24;

class Study {
 public:
  Study(const Communicator& comm, const MasterProblem& problem)
      : problem_(problem),
        space_(comm, problem.spins.size(), problem.states),
        chain_(space_, problem),
        members_(problem.families.size()),
        solvers_(members_.size()) {
    for (const auto& sets : problem.families) families_.emplace_back(space_, sets, scratch_);
    fill_law(space_, problem.start, law_);
  }

  void run(const Progress& progress, const Checkpoint& checkpoint) {
    const std::vector<double>& times = problem_.times;
    if (const auto saved = checkpoint.find("state")) resume(*saved, checkpoint);
    while (truth_.moments.size() < times.size()) {
      const std::size_t k = truth_.moments.size();
      progress("master equation", static_cast<double>(k) / static_cast<double>(times.size()));
      if (k == 1 && is_on_edge_) {
        // No member is near a law with impossible states, so they start a moment later.
        advance_truth(std::min(0.01 * (times[1] - times[0]), 0.1 / chain_.fastest()) + times[0]);
        start_members();
      }
      advance_truth(times[k]);
      truth_.moments.push_back(moments_of(law_, observed_));
      truth_.error_estimate.push_back(error_);
      if (k == 0) {
        const auto possible = law_.local().first(space_.possible());
        is_on_edge_ = space_.comm().max(std::ranges::count(possible, 0.0) > 0 ? 1.0 : 0.0) > 0.0;
        if (!is_on_edge_) start_members();
      }
      if (keeps_law()) keep_law();
      for (std::size_t m = 0; m < members_.size(); ++m) step_member(m);
      if (checkpoint.is_active() && checkpoint.is_due(space_.comm())) {
        checkpoint.save(space_.comm(), "state",
                        pack_bytes(truth_, members_, laws_, error_, is_on_edge_),
                        std::vector{share()});
        checkpoint.stop_if_asked(space_.comm());
      }
    }
  }

  std::vector<MasterScore> write(Sink& sink) const {
    return write_master_study(problem_, truth_, members_, laws_, sink);
  }

 private:
  [[nodiscard]] bool keeps_law() const {
    return space_.states() * problem_.times.size() <= max_stored_probabilities;
  }

  [[nodiscard]] Block share() const {
    return {"law",
            {{"point", space_.states()}},
            {std::min(space_.first(), space_.states())},
            {space_.possible()},
            law_.local().first(space_.possible())};
  }

  void keep_law() {
    const std::size_t end = laws_.size();
    laws_.resize(end + space_.states());
    const Block mine = share();
    std::ranges::copy(mine.values, laws_.begin() + static_cast<long>(end + mine.offset[0]));
    space_.comm().sum_in_place(std::span(laws_).subspan(end));
  }

  void resume(const std::string& saved, const Checkpoint& checkpoint) {
    unpack_bytes(saved, truth_, members_, laws_, error_, is_on_edge_);
    std::ranges::copy(checkpoint.load(space_.comm(), "state", share()), law_.local().begin());
    time_ = problem_.times[truth_.moments.size() - 1];
    for (std::size_t m = 0; m < members_.size(); ++m) {
      if (members_[m].failure.empty() && !(is_on_edge_ && truth_.moments.size() == 1)) {
        start_member(m, std::span(members_[m].theta).last(families_[m].dimension()));
      }
    }
  }

  std::vector<double> moments_of(const StateVector& law, std::span<const Mask> sets) {
    std::ranges::copy(law.local(), scratch_.work.local().begin());
    return space_.analyse(scratch_.work, sets);
  }

  void advance_truth(double t) {
    const Stopwatch watch;
    error_ += Chain::step_error * static_cast<double>(chain_.advance(law_, t - time_, scratch_));
    time_ = t;
    truth_.seconds += space_.comm().max(watch.seconds());
  }

  void start_member(std::size_t m, std::span<const double> theta) {
    constexpr double tolerance = 1e-9;
    const auto rate = [this, m](double /*t*/, std::span<const double> y, std::span<double> result) {
      const std::vector<double> projected = families_[m].project(y, rate_);
      std::ranges::copy(projected, result.begin());
      return !projected.empty();
    };
    // CVODE's own differences shrink to rounding where theta and its rate are both near 0.
    const auto jacobian = [rate](double t, std::span<const double> y, std::span<const double> slope,
                                 std::span<double> columns) {
      constexpr double nudge = 1e-6;
      for (std::size_t j = 0; j < y.size(); ++j) {
        std::vector moved(y.begin(), y.end());
        moved[j] += nudge;
        const auto column = columns.subspan(j * y.size(), y.size());
        if (!rate(t, moved, column)) return false;
        for (std::size_t i = 0; i < y.size(); ++i) column[i] = (column[i] - slope[i]) / nudge;
      }
      return true;
    };
    // A Jacobian costs a rate for each unknown, so Adams' method is given long rounds.
    constexpr std::size_t most_evaluations = 300'000;
    const std::size_t round = 1000 + 20 * theta.size();
    solvers_[m].emplace(OdeSystem{rate, jacobian}, time_, theta,
                        OdeOptions{.relative_tolerance = tolerance,
                                   .absolute_tolerance = std::vector(theta.size(), tolerance),
                                   .max_evaluations = round,
                                   .is_stiff = false},
                        most_evaluations / round);
  }

  void start_members() {
    for (std::size_t m = 0; m < members_.size(); ++m) {
      try {
        start_member(m, families_[m].fit(moments_of(law_, families_[m].sets()),
                                         std::vector<double>(families_[m].dimension())));
      } catch (const NumericalError& error) {
        members_[m].failure = error.what();
      }
    }
  }

  /// The divergence of the scratch's law from the truth, and their Hellinger distance.
  [[nodiscard]] std::pair<double, double> compare() const {
    constexpr std::size_t run = 1024;
    std::vector<double> sums(2);
    for (std::size_t n = 0; n < space_.possible(); n += run) {
      const std::size_t count = std::min(run, space_.possible() - n);
      const Eigen::ArrayXd p = as_vector(law_.local().subspan(n, count)).array().max(1e-300);
      const Eigen::ArrayXd q = as_vector(scratch_.law.local().subspan(n, count));
      sums[0] += (p * (p / q).log() - p + q).sum();
      sums[1] += (p.sqrt() - q.sqrt()).square().sum();
    }
    space_.comm().sum_in_place(sums);
    return {std::max(sums[0], 0.0), std::sqrt(sums[1] / 2.0)};
  }

  void step_member(std::size_t m) {
    MasterHistory& member = members_[m];
    const SpinFamily& family = families_[m];
    if (!member.failure.empty()) return;
    if (!solvers_[m]) {
      member.moments.push_back(truth_.moments.back());
      for (auto* row : {&member.theta, &member.eta}) row->assign(family.dimension(), NAN);
      for (auto* one : {&member.residual, &member.kl, &member.best_kl, &member.hellinger})
        one->push_back(NAN);
      return;
    }
    try {
      const Stopwatch watch;
      solvers_[m]->advance_to(time_);
      member.seconds += space_.comm().max(watch.seconds());
      const std::vector theta(solvers_[m]->state().begin(), solvers_[m]->state().end());
      family.weigh(family.fit(moments_of(law_, family.sets()), theta));
      member.best_kl.push_back(compare().first);
      member.residual.push_back(
          family.residual(theta, rate_));  // It leaves the member in the scratch.
      const auto [kl, hellinger] = compare();
      member.kl.push_back(kl);
      member.hellinger.push_back(hellinger);
      std::vector<Mask> sets = family.sets();
      sets.insert(sets.end(), observed_.begin(), observed_.end());
      const std::vector<double> moments = space_.analyse(scratch_.law, sets);
      member.eta.insert(member.eta.end(), moments.begin(), moments.begin() + std::ssize(theta));
      member.moments.emplace_back(moments.begin() + std::ssize(theta), moments.end());
      member.theta.insert(member.theta.end(), theta.begin(), theta.end());
    } catch (const NumericalError& error) {
      member.failure = error.what();
    }
  }

  const MasterProblem& problem_;
  StateSpace space_;
  Chain chain_;
  LawRate rate_ = [this](const StateVector& law, StateVector& result) { chain_.rate(law, result); };
  StateVector law_ = space_.vector();
  SpinFamily::Scratch scratch_{space_.vector(), space_.vector()};
  std::vector<SpinFamily> families_;
  std::vector<Mask> observed_ = observed_sets(problem_);

  double time_ = problem_.times.front();
  double error_ = 0.0;
  bool is_on_edge_ = false;
  std::vector<double> laws_;
  MasterHistory truth_;
  std::vector<MasterHistory> members_;
  std::vector<std::optional<SwitchingSolver>> solvers_;
};

}  // namespace

std::vector<MasterScore> study_master(const Communicator& comm, const MasterProblem& problem,
                                      Sink& sink, const Progress& progress,
                                      const Checkpoint& checkpoint) {
  Study study(comm, problem);
  study.run(progress, checkpoint);
  return study.write(sink);
}

}  // namespace fisherflow
