#include "filter/series/checking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filter/bounded/filter.hpp"
#include "filter/grid/settling.hpp"
#include "filter/series/witnesses.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"

namespace fisherflow {
namespace {

constexpr FilterFlags doubts =
    bit(FilterFlag::tail) | bit(FilterFlag::unresolved) | bit(FilterFlag::depleted);

/// From so many data on, a grid that settles costs less than another member.
constexpr std::size_t long_series = 2000;

/// Its tolerance is this share of ours. That bounds its error at the worst datum so far, by which
/// its one mesh is laid; at most data the error is far smaller.
constexpr double settled_share = 0.03;

/// It is given up once it has taken more than so many data, and this share of all, unsettled.
constexpr double unsettled_data = 160.0;
constexpr double unsettled_share = 0.05;

double largest(const std::vector<double>& errors) {
  return errors.empty() ? 0.0 : std::ranges::max(errors);
}

bool is_sound(const SeriesRun& run, double tolerance) {
  if (!run.failure().empty()) return false;
  return run.method().kind == FilterKind::grid ? largest(run.residuals()) <= tolerance
                                               : (run.all_flags() & doubts) == 0;
}

/// The check of one member.
class Trial {
 public:
  Trial(const Series& series, std::shared_ptr<SeriesRun> member, const Checkpoint& checkpoint)
      : series_(series),
        member_(std::move(member)),
        check_(member_->method().check),
        checkpoint_(checkpoint) {}

  /// Runs the grid ahead of the member, if it is the cheapest witness. Returns whether it was.
  bool try_settled_grid() {
    if (series_.data.size() < long_series || !Settling::suits(series_.problem.signal.model))
      return false;
    const FilterMethod grid{.kind = FilterKind::grid,
                            .tolerance = settled_share * check_.tolerance};
    truth_ = run(grid, check_.substitutes == Substitutes::any, checkpoint_.within("settled"),
                 [](const SeriesRun& self) {
                   return static_cast<double>(self.unsettled_data()) <=
                          unsettled_data + unsettled_share * static_cast<double>(self.rows());
                 });
    return truth_ != nullptr;
  }

  /// After that, for a member that is running: false at the first row that misses the tolerance.
  [[nodiscard]] bool keeps_up() const {
    return member_->distance(*truth_, member_->rows() - 1) <= check_.tolerance;
  }

  /// After the member has run.
  AccuracyVerdict hear(const std::vector<FilterMethod>& witnesses) {
    bool is_settled = truth_ && weigh({witnesses.size(), truth_});
    for (std::size_t number = 0; number < witnesses.size() && !is_settled; ++number) {
      const FilterMethod& method = witnesses[number];
      const bool is_member = method.kind == FilterKind::projection;
      // Where one member doubts its tails, so would the others.
      if (is_member ? (member_->all_flags() & bit(FilterFlag::tail)) != 0 : truth_ != nullptr)
        continue;
      // The grid is dear, and where it may answer it is likely to. So is a member, once a lower one
      // has failed to confirm the first; with one state its outputs cost less than a second pass.
      const bool is_heir =
          is_member ? (truth_ || !heard_.empty()) && series_.problem.signal.model.dimension() == 1
                    : method.kind == FilterKind::grid && check_.substitutes == Substitutes::any;
      const Witness witness{number, run(method, is_heir, checkpoint_)};
      is_settled = witness.run && weigh(witness);
    }
    return std::move(verdict_);
  }

  /// Of all the runs but one.
  [[nodiscard]] double seconds_beside(const SeriesRun& answer) const {
    return seconds_ + (member_.get() == &answer ? 0.0 : member_->seconds()) +
           std::transform_reduce(
               runs_.begin(), runs_.end(), 0.0, std::plus(),
               [&](const auto& other) { return other.get() == &answer ? 0.0 : other->seconds(); });
  }

 private:
  struct Witness {
    std::size_t number = 0;
    std::shared_ptr<SeriesRun> run;

    [[nodiscard]] FilterKind kind() const { return run->method().kind; }
  };

  /// Null unless the method can take the model, and its run is sound.
  std::shared_ptr<SeriesRun> run(const FilterMethod& method, bool is_heir,
                                 const Checkpoint& checkpoint,
                                 const SeriesRun::Watcher& goes_on = {}) {
    auto made = std::make_shared<SeriesRun>(series_, method, member_->outputs(),
                                            is_heir ? RunRole::heir : RunRole::witness);
    try {
      made->filter(checkpoint.within(is_heir ? "heir" : "witness").within(method_name(method)),
                   goes_on);
    } catch (const InputError&) {
      return nullptr;
    }
    if (is_sound(*made, check_.tolerance)) return runs_.emplace_back(std::move(made));
    seconds_ += made->seconds();
    return nullptr;
  }

  /// Returns whether that settles the matter.
  bool weigh(const Witness& witness) {
    const bool is_grid = witness.kind() == FilterKind::grid;
    if (truth_ && !is_grid) return keep_if_better(witness);
    AccuracyVerdict found = judged(*member_, *witness.run);
    if (!is_sound(*witness.run, check_.tolerance)) return false;  // It could not be smoothed.
    verdict_ = std::move(found);
    if (verdict_.is_met) return true;
    if (check_.substitutes == Substitutes::none && witness.kind() != FilterKind::particle)
      return is_grid;
    if (is_grid && check_.substitutes == Substitutes::any) {
      verdict_ = {true, witness.number, witness.run, "grid", witness.run->residuals()};
      return true;
    }
    const bool is_settled = is_grid ? keep_best_member(witness.run) : find_agreement(witness);
    heard_.push_back(witness);
    return is_settled;
  }

  /// @param judge_errors  for each row; empty if they are unknown, or those of the grid
  [[nodiscard]] AccuracyVerdict judged(SeriesRun& run, SeriesRun& judge,
                                       const std::vector<double>& judge_errors = {}) const {
    const bool is_known = judge.method().kind == FilterKind::grid || !judge_errors.empty();
    const double factor = is_known ? 1.0 : error_per_distance;
    AccuracyVerdict result{.judge = method_name(judge.method()),
                           .errors = std::vector<double>(std::min(run.rows(), judge.rows()))};
    for (std::size_t k = 0; k < result.errors.size(); ++k)
      result.errors[k] = factor * run.distance(judge, k);
    const auto is_met = [&] {
      return is_sound(run, check_.tolerance) && is_sound(judge, check_.tolerance) &&
             largest(result.errors) <= check_.tolerance;
    };
    // A member that answers whatever its error needs that of its smoothed estimates too.
    if (is_met() || check_.substitutes == Substitutes::none) {
      take_larger(result.errors, run.smoothed_errors(judge, factor));
    }
    for (std::size_t k = 0; k < std::min(judge_errors.size(), result.errors.size()); ++k)
      result.errors[k] += judge_errors[k];
    result.is_met = is_met();
    return result;
  }

  [[nodiscard]] AccuracyVerdict judged(const Witness& substitute, SeriesRun& judge) const {
    AccuracyVerdict result = judged(*substitute.run, judge);
    result.substitute = substitute.number;
    if (substitute.run->role() == RunRole::heir) result.substitute_run = substitute.run;
    return result;
  }

  /// Returns whether a member meets the tolerance, now that the truth is known.
  bool keep_if_better(const Witness& member) {
    AccuracyVerdict found = judged(member, *truth_);
    if (found.is_met || largest(found.errors) < largest(verdict_.errors))
      verdict_ = std::move(found);
    return verdict_.is_met;
  }

  /// Where `truth` is known to be right but may not answer.
  bool keep_best_member(std::shared_ptr<SeriesRun> truth) {
    truth_ = std::move(truth);
    return std::ranges::any_of(heard_, [&](const Witness& other) {
      return other.kind() == FilterKind::projection && keep_if_better(other);
    });
  }

  /// Whether `last` agrees with an earlier witness. Of two members or two particle filters the
  /// later is the better, and a member is better than noisy particles.
  bool find_agreement(const Witness& last) {
    for (const Witness& earlier : heard_) {
      const bool are_alike = earlier.kind() == last.kind();
      const Witness& better = are_alike ? last : earlier;
      AccuracyVerdict found = judged(better, are_alike ? *earlier.run : *last.run);
      if (!found.is_met) continue;
      // A judge whose own error is known may yet confirm the member.
      if (AccuracyVerdict own = judged(*member_, *better.run, found.errors); own.is_met) {
        verdict_ = std::move(own);
        return true;
      }
      if (better.kind() != FilterKind::projection && check_.substitutes != Substitutes::any) {
        return keep_best_member(better.run);
      }
      verdict_ = std::move(found);
      return true;
    }
    return false;
  }

  const Series& series_;
  std::shared_ptr<SeriesRun> member_;
  FilterCheck check_;
  Checkpoint checkpoint_;
  AccuracyVerdict verdict_;
  std::shared_ptr<SeriesRun> truth_;  ///< A run that needs no other to confirm it.
  std::vector<Witness> heard_;
  std::vector<std::shared_ptr<SeriesRun>> runs_;  ///< Those that were sound.
  double seconds_ = 0.0;                          ///< Of the rest.
};

/// Each kind of filter saves its state in its own form.
Checkpoint place_of(const Series& series, const FilterMethod& method,
                    const Checkpoint& checkpoint) {
  if (matches_on_mesh(series.problem, method)) return checkpoint.within("mesh");
  return reduces_to_kalman(series.problem, method) ? checkpoint.within("kalman") : checkpoint;
}

}  // namespace

CheckedRun checked_run(const Series& series, const FilterMethod& method,
                       const FilterOutputs& outputs, const Checkpoint& checkpoint) {
  auto run = std::make_shared<SeriesRun>(series, method, outputs, RunRole::answer);
  const std::vector<FilterMethod> witnesses = witnesses_of(series, method);
  Trial trial(series, run, checkpoint.within("check"));
  SeriesRun::Watcher goes_on;
  if (!witnesses.empty() && trial.try_settled_grid() &&
      method.check.substitutes == Substitutes::any) {
    goes_on = [&](const SeriesRun& /*member*/) { return trial.keeps_up(); };
  }
  run->filter(place_of(series, method, checkpoint), goes_on);
  // CVODE can temper in a datum that lies too far out for a mesh's member.
  if (method.predictor == PredictorKind::automatic && matches_on_mesh(series.problem, method) &&
      (witnesses.empty() || method.check.substitutes != Substitutes::any) && !is_sound(*run, 0.0)) {
    FilterMethod by_cvode = method;
    by_cvode.predictor = PredictorKind::cvode;
    CheckedRun other = checked_run(series, by_cvode, outputs, checkpoint.within("cvode"));
    other.other_seconds += trial.seconds_beside(*other.run);
    return other;
  }
  if (witnesses.empty()) return {run};

  AccuracyVerdict verdict = trial.hear(witnesses);
  if (verdict.substitute) run = verdict.substitute_run;
  if (!run) {
    const FilterMethod& substitute = witnesses.at(verdict.substitute.value());
    run = std::make_shared<SeriesRun>(series, substitute, outputs, RunRole::answer);
    run->filter(checkpoint.within("substitute").within(method_name(substitute)));
  }
  return {run, std::move(verdict), trial.seconds_beside(*run)};
}

FilterMethod checked_method(const Communicator& comm, const Series& series,
                            const FilterMethod& method, const Checkpoint& checkpoint) {
  const std::vector<FilterMethod> witnesses = witnesses_of(series, method);
  if (witnesses.empty() || method.check.substitutes == Substitutes::none) return method;
  const auto check = [&](std::size_t /*task*/) {
    const auto member = std::make_shared<SeriesRun>(series, method, std::nullopt, RunRole::witness);
    member->filter(place_of(series, method, checkpoint.within("member")));
    const AccuracyVerdict verdict =
        Trial(series, member, checkpoint.within("check")).hear(witnesses);
    return method_name(verdict.substitute ? witnesses[*verdict.substitute] : method);
  };
  const std::string name =
      share_tasks(comm, std::vector{1.0}, check, checkpoint.within("answer")).front();
  const auto found = std::ranges::find(witnesses, name, method_name);
  return found != witnesses.end() ? *found : method;
}

}  // namespace fisherflow
