#include "filter/series/checking.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "filter/traits.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/filter/predictor.hpp"

namespace fisherflow {
namespace {

/// If one filter errs by at most half as much as another, neither errs by more than this times
/// their distance.
constexpr double error_per_distance = 2.0;

/// The error of the log-likelihood may grow by one tolerance with each so many data.
constexpr double data_per_tolerance = 100.0;

/// The grid's tolerance is this share of ours, by the number of states. It goes back with more care
/// at ten times its own.
constexpr std::array grid_share{1e-3, 1e-2, 1e-2};

/// The first particle filter has a standard error of a tenth of the tolerance, were its particles
/// independent, and each later one has half that of the last. The limits keep a hopeless case to
/// minutes.
constexpr double first_particles = 100.0;
constexpr double most_particles = 4.1e6;
constexpr double most_particle_steps = 1e9;
constexpr int most_particle_filters = 4;

constexpr FilterFlags doubts =
    bit(FilterFlag::tail) | bit(FilterFlag::unresolved) | bit(FilterFlag::depleted);

void add_members(const FilterProblem& problem, const FilterMethod& method,
                 std::vector<FilterMethod>& witnesses) {
  if (chosen_predictor(problem, method) != PredictorKind::moments) return;
  // With one state a higher degree costs little; with more, the lower one is worth a try. In four
  // states, degree 8 costs more than a million particles.
  const std::size_t states = problem.signal.model.dimension();
  const std::size_t own = method.family.degree;
  const std::size_t stride = states == 1 ? 4 : 2;
  std::vector<std::size_t> degrees{own + stride};
  if (method.check.substitutes != Substitutes::none) degrees.push_back(own + 2 * stride);
  if (states > 1) degrees.insert(degrees.begin(), own - 2);
  for (const std::size_t degree : degrees) {
    // Two members with the same substeps would share an error, and not see it.
    const double strides =
        (static_cast<double>(degree) - static_cast<double>(own)) / static_cast<double>(stride);
    const FilterMethod member{
        .family = {.degree = degree},
        .predictor = PredictorKind::moments,
        .step_tolerance = moment_step_tolerance(own) * std::pow(0.25, strides)};
    if (states == max_filter_dimension && degree > 6) continue;
    if (!moment_filter_obstacle(problem, member)) witnesses.push_back(member);
  }
}

void add_particles(const Series& series, double tolerance, std::vector<FilterMethod>& witnesses) {
  const double most =
      std::min(most_particles, most_particle_steps / static_cast<double>(series.data.size() + 1));
  double count = std::round(std::min(first_particles / (tolerance * tolerance), most / 4.0));
  count = std::max(count, 1000.0);
  for (int k = 1; k <= most_particle_filters && count <= most + 4.0; ++k, count *= 4.0) {
    witnesses.push_back({.kind = FilterKind::particle,
                         .particles = static_cast<std::size_t>(count),
                         .seed = static_cast<std::uint64_t>(k)});
  }
}

/// For each row that both have: the largest difference of a mean or a standard deviation, in
/// standard deviations, or of the log-likelihood.
std::vector<double> distances(const Model& model, const SeriesRun& a, const SeriesRun& b) {
  const std::size_t d = model.dimension();
  // A state that is known exactly has no deviation to measure by.
  const std::vector<bool> is_random = model.initial.kind == InitialLaw::Kind::point
                                          ? stirred_states(model.drift, model.diffusion)
                                          : std::vector(d, true);
  const std::size_t data = std::min(a.log_likelihoods().size(), b.log_likelihoods().size());
  std::vector<double> result(std::min(a.rows(), b.rows()));
  std::vector<double> units(d);
  for (std::size_t k = 0; k < result.size(); ++k) {
    double& worst = result[k];
    const auto first = a.covariance(k);
    const auto second = b.covariance(k);
    for (std::size_t i = 0; i < d; ++i) {
      units[i] = std::sqrt(std::max(first[i * d + i], second[i * d + i])) +
                 1e-10 * std::abs(a.mean(k)[i]) + std::numeric_limits<double>::min();
      if (!is_random[i]) continue;
      worst = std::max(worst, std::abs(a.mean(k)[i] - b.mean(k)[i]) / units[i]);
      for (std::size_t j = 0; j <= i; ++j) {
        const double change = std::abs(first[i * d + j] - second[i * d + j]);
        if (is_random[j]) worst = std::max(worst, 0.5 * change / units[i] / units[j]);
      }
    }
    if (k >= data) continue;
    worst = std::max(worst, std::abs(a.log_likelihoods()[k] - b.log_likelihoods()[k]) /
                                (1.0 + static_cast<double>(k) / data_per_tolerance));
  }
  return result;
}

double largest(const std::vector<double>& errors) {
  return errors.empty() ? 0.0 : std::ranges::max(errors);
}

bool is_sound(const SeriesRun& run, double tolerance) {
  if (!run.failure().empty()) return false;
  return run.method().kind == FilterKind::grid ? largest(run.residuals()) <= tolerance
                                               : (run.all_flags() & doubts) == 0;
}

/// Null if the method cannot take the model.
std::shared_ptr<SeriesRun> run_witness(const Series& series, const FilterMethod& method,
                                       const std::optional<FilterOutputs>& outputs,
                                       const Checkpoint& checkpoint) {
  auto run = std::make_shared<SeriesRun>(series, method, outputs);
  try {
    run->filter(checkpoint.within(method_name(method)));
  } catch (const InputError&) {
    return nullptr;
  }
  return run;
}

class Trial {
 public:
  Trial(const Series& series, const SeriesRun& member)
      : series_(series), member_(member), check_(member.method().check) {}

  /// Returns whether that settles the matter.
  bool hear(std::size_t number, const FilterMethod& method, const Checkpoint& checkpoint) {
    // Where one member doubts its tails, so would the others.
    if (method.kind == FilterKind::projection &&
        (member_.all_flags() & bit(FilterFlag::tail)) != 0) {
      return false;
    }
    // The grid is dear, and where it may answer it is likely to.
    const bool is_grid = method.kind == FilterKind::grid;
    const bool answers = is_grid && check_.substitutes == Substitutes::any;
    // So is a member, once a lower one has failed to confirm the first. With one state its outputs
    // cost less than a second pass.
    const bool is_heir = method.kind == FilterKind::projection && !heard_.empty() &&
                         member_.outputs() && series_.problem.signal.model.dimension() == 1;
    const Witness witness{
        number, run_witness(series_, method, answers || is_heir ? member_.outputs() : std::nullopt,
                            is_heir ? checkpoint.within("with outputs") : checkpoint)};
    if (!witness.run) return false;
    seconds += witness.run->seconds();
    if (!is_sound(*witness.run, check_.tolerance)) return false;
    verdict = judged(member_, *witness.run);
    if (verdict.is_met) return true;
    if (check_.substitutes == Substitutes::none) return is_grid;

    if (answers) {
      verdict = {true, number, witness.run, method_name(method), witness.run->residuals()};
      seconds -= witness.run->seconds();
      return true;
    }
    const bool is_settled = is_grid ? keep_best_member(*witness.run) : find_agreement(witness);
    heard_.push_back(witness);
    return is_settled;
  }

  AccuracyVerdict verdict;
  double seconds = 0.0;

 private:
  struct Witness {
    std::size_t number = 0;
    std::shared_ptr<SeriesRun> run;

    [[nodiscard]] FilterKind kind() const { return run->method().kind; }
  };

  [[nodiscard]] AccuracyVerdict judged(const SeriesRun& run, const SeriesRun& witness,
                                       std::optional<std::size_t> substitute = {}) const {
    AccuracyVerdict result{.substitute = substitute,
                           .judge = method_name(witness.method()),
                           .errors = distances(series_.problem.signal.model, run, witness)};
    if (witness.method().kind != FilterKind::grid) {
      for (double& error : result.errors) error *= error_per_distance;
    }
    result.is_met = is_sound(run, check_.tolerance) && is_sound(witness, check_.tolerance) &&
                    largest(result.errors) <= check_.tolerance;
    return result;
  }

  /// Where `truth` is known to be right but may not answer. It settles the matter.
  bool keep_best_member(const SeriesRun& truth) {
    for (const Witness& other : heard_) {
      if (other.kind() != FilterKind::projection) continue;
      AccuracyVerdict found = judged(*other.run, truth, other.number);
      if (found.is_met || largest(found.errors) < largest(verdict.errors))
        verdict = std::move(found);
      if (verdict.is_met) break;
    }
    return true;
  }

  /// Whether `last` agrees with an earlier witness. Of two members or two particle filters the
  /// later is the better, and a member is better than noisy particles.
  bool find_agreement(const Witness& last) {
    for (const Witness& earlier : heard_) {
      const bool are_alike = earlier.kind() == last.kind();
      const Witness& better = are_alike ? last : earlier;
      AccuracyVerdict found =
          judged(*better.run, are_alike ? *earlier.run : *last.run, better.number);
      if (!found.is_met) continue;
      if (better.kind() != FilterKind::projection && check_.substitutes != Substitutes::any) {
        return keep_best_member(*better.run);
      }
      verdict = std::move(found);
      if (better.run->outputs()) {
        verdict.substitute_run = better.run;
        seconds -= better.run->seconds();
      }
      return true;
    }
    return false;
  }

  const Series& series_;
  const SeriesRun& member_;
  FilterCheck check_;
  std::vector<Witness> heard_;  ///< Those that are sound.
};

}  // namespace

std::vector<FilterMethod> witnesses_of(const Series& series, const FilterMethod& method) {
  const FilterProblem& problem = series.problem;
  const double tolerance = method.check.tolerance;
  const bool may_substitute = method.check.substitutes != Substitutes::none;
  std::vector<FilterMethod> witnesses;
  if (method.kind != FilterKind::projection || std::isinf(tolerance) ||
      !method.family.theta.empty() || !method.family.eta.empty() ||
      (method.family.kind == FamilyKind::tamed && stays_gaussian(problem))) {
    return witnesses;
  }
  add_members(problem, method, witnesses);
  if (!witnesses.empty() && !may_substitute) return witnesses;

  const std::size_t states = problem.signal.model.dimension();
  const auto add_grid = [&] {
    witnesses.push_back(
        {.kind = FilterKind::grid, .tolerance = grid_share.at(states - 1) * tolerance});
  };
  if (states < max_grid_filter_dimension) add_grid();
  if (may_substitute) add_particles(series, tolerance, witnesses);
  if (may_substitute && states == max_grid_filter_dimension) add_grid();
  return witnesses;
}

AccuracyVerdict check_member(const Series& series, const SeriesRun& member,
                             const Checkpoint& checkpoint) {
  const std::vector<FilterMethod> witnesses = witnesses_of(series, member.method());
  Trial trial(series, member);
  for (std::size_t number = 0; number < witnesses.size(); ++number) {
    if (trial.hear(number, witnesses[number], checkpoint)) break;
  }
  trial.verdict.seconds = trial.seconds;
  return std::move(trial.verdict);
}

}  // namespace fisherflow
