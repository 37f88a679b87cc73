#include "study/degree_search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

/// A tamed member with a larger error cannot stand for the truth.
constexpr double unusable_error = 0.1;

/// Moments and the mean exit time are held to this many times the tolerance, relatively. A small L1
/// error says little of them if the tails are heavy, or few paths survive.
constexpr double relative_factor = 10.0;

/// A richer member whose residual is below this share of the other's has gained on the truth.
constexpr double telling_fall = 0.7;

/// The search ends after so many degrees in a row have failed.
constexpr int most_failures = 3;

/// From this degree on, an error that cannot be estimated counts as a failure.
constexpr std::size_t least_sighted_degree = 12;

/// By the number of states: what takes seconds on a smooth density.
double default_tolerance(std::size_t states) {
  constexpr std::array tolerances{1e-4, 1e-3, 1e-2, 2e-2, 5e-2};
  return tolerances.at(std::min(states, tolerances.size()) - 1);
}

/// The members to try. For the tamed family in one or two states, the last is only a reference.
std::vector<FamilyOptions> ladder_of(const FamilyOptions& family, std::size_t states) {
  const bool has_references =
      family.kind == FamilyKind::tamed && states <= max_projection_dimension;
  std::vector<FamilyOptions> ladder;
  std::size_t next = 0;
  for (const std::size_t degree : admissible_degrees(family, states)) {
    if (degree > family.degree || (degree < next && degree != family.degree)) continue;
    ladder.push_back(with_degree(family, degree));
    next = degree + std::max<std::size_t>(has_references && degree > 2 ? 4 : 1, degree / 4);
  }
  if (has_references) ladder.push_back(reference_member(ladder.back()));
  return ladder;
}

/// The largest value after the start. Infinite if any is unknown.
double worst_of(const Record& record, std::string_view name) {
  const std::vector<double>& values = values_of(record, name);
  double worst = 0.0;
  for (std::size_t k = 1; k < values.size(); ++k) {
    worst = std::isnan(values[k]) ? INFINITY : std::max(worst, values[k]);
  }
  return worst;
}

/// How far two complete members differ, relatively, in their means, variances and mean exit time.
double summary_difference(const Record& member, const Record& reference) {
  constexpr double least_mass = 1e-12;  // Of which no moment is worth a higher degree.

  double worst = 0.0;
  if (find_named(member.datasets, "mean_exit_time") != nullptr) {
    worst = std::abs(
        values_of(member, "mean_exit_time")[0] / values_of(reference, "mean_exit_time")[0] - 1.0);
  }
  const std::vector<double>& masses = values_of(reference, "mass");
  for (std::size_t k = 1; k < masses.size() && masses[k] > least_mass; ++k) {
    const std::array means{at_output(member, "mean", k), at_output(reference, "mean", k)};
    const std::array covariances{at_output(member, "covariance", k),
                                 at_output(reference, "covariance", k)};
    for (std::size_t i = 0, d = means[0].size(); i < d; ++i) {
      // A richer member may find that a variance is too much a matter of the tails to be known.
      if (std::isnan(covariances[1][i * (d + 1)]) && !std::isnan(covariances[0][i * (d + 1)]))
        return 1.0;
      const double deviation = std::sqrt(covariances[1][i * (d + 1)]);
      worst = std::fmax(worst, std::abs(means[0][i] - means[1][i]) / deviation);
      worst =
          std::fmax(worst, std::abs(covariances[0][i * (d + 1)] / (deviation * deviation) - 1.0));
    }
  }
  return std::isnan(worst) ? 0.0 : worst;
}

/// Whether the residual at the end is far above the rate at which noise crosses the density. The
/// coefficients then vary on a scale so fine that neighbouring degrees are all blind to it.
bool misses_fine_detail(const Model& model, const Record& member) {
  constexpr double far = 10.0;
  const std::size_t d = model.dimension();
  std::vector<Expr> diagonal;
  for (std::size_t i = 0; i < d; ++i) diagonal.push_back(model.diffusion[i][i]);
  const Program noise(diagonal);
  const std::vector<double>& times = values_of(member, "time");
  const std::size_t last = times.size() - 1;
  const std::vector<double> squares = noise.at(std::isinf(times[last]) ? model.start : times[last],
                                               at_output(member, "mean", last));
  const std::vector<double> covariance = at_output(member, "covariance", last);
  double pace = 1.0 / (times[last] - times[0]);
  for (std::size_t i = 0; i < d; ++i) pace += 0.5 * squares[i] / covariance[i * (d + 1)];
  return values_of(member, "residual")[last] > far * pace;
}

/// One degree that was tried.
struct Trial {
  Record record;
  double error = INFINITY;
  bool is_blind = false;  ///< The error is then only a lower bound.

  [[nodiscard]] double vouched_error() const { return is_blind ? INFINITY : error; }
};

class Search {
 public:
  Search(MemberPool& pool, const FamilyOptions& family)
      : pool_(pool),
        problem_(pool.problem()),
        family_(family),
        tolerance_(*family.tolerance > 0.0 ? *family.tolerance
                                           : default_tolerance(problem_.model.dimension())),
        ladder_(ladder_of(family, problem_.model.dimension())) {}

  [[nodiscard]] Record run() {
    if (pool_.first_of(ladder_) == nullptr) {
      // This throws the cause, on every rank.
      static_cast<void>(project(problem_, ladder_.front()));
    }
    if (family_.kind != FamilyKind::tamed) find_truth();
    int failures = 0;
    for (std::size_t k = 0; k < ladder_.size() && ladder_[k].degree <= family_.degree; ++k) {
      const Record* record = pool_.first_of(std::span(ladder_).subspan(k));
      if (record == nullptr) break;
      const bool has_failed = !failure_of(*record).empty();
      trials_.push_back(has_failed ? Trial{*record} : judge(k, *record));
      if (!has_failed && !truth_) allow_for_slow_gain();
      const double error = trials_.back().vouched_error();
      const bool is_blind = std::isinf(error) && ladder_[k].degree >= least_sighted_degree;
      failures = has_failed || is_blind ? failures + 1 : 0;
      if (error <= tolerance_ || failures == most_failures || is_hopeless(k) || is_too_dear())
        break;
    }
    return verdict();
  }

 private:
  /// Other kinds need not converge as they grow, so a tamed member stands for the truth.
  void find_truth() {
    if (!family_.theta.empty() || !family_.eta.empty()) return;
    const FamilyOptions tamed{.degree = max_degree(problem_.model.dimension()),
                              .tolerance = tolerance_ / 3.0};
    if (pool_.first_of(ladder_of(tamed, problem_.model.dimension())) == nullptr) return;
    Record found = Search(pool_, tamed).run();
    if (values_of(found, "time").size() == problem_.times.size() &&
        worst_of(found, "error_estimate") < unusable_error) {
      truth_ = std::move(found);
    }
  }

  /// If errors fall by a ratio r from one degree to the next, and are about orthogonal, the
  /// distance to the next member is only sqrt(1 - r^2) of the error.
  void allow_for_slow_gain() {
    constexpr double highest_ratio = 0.75;
    if (trials_.size() < 2 || std::isinf(trials_.back().error)) return;
    const double ratio =
        std::fmin(trials_.back().error / trials_.rbegin()[1].vouched_error(), highest_ratio);
    trials_.back().error /= std::sqrt(1.0 - ratio * ratio);
  }

  /// Whether a rich member in two states has taken many times the work of the first that was
  /// tried. It has then fought a fault of the family, on which a higher degree would spend minutes.
  [[nodiscard]] bool is_dear(const Record& member) const {
    constexpr std::int64_t least_evaluations = 5000;
    constexpr std::int64_t many = 15;
    constexpr std::int64_t least_degree = 8;
    const auto work = [](const Record& of) { return attribute<std::int64_t>(of, "evaluations"); };
    return problem_.model.dimension() == 2 && family_.kind == FamilyKind::tamed &&
           !trials_.empty() && attribute<std::int64_t>(member, "degree") >= least_degree &&
           work(member) > std::max(least_evaluations, many * work(trials_.front().record));
  }

  /// Whether a member was dear, and the error is still far from the tolerance.
  [[nodiscard]] bool is_too_dear() const {
    constexpr double far = 10.0;
    return has_met_dear_ && trials_.back().error > far * tolerance_;
  }

  /// Whether, in the dear half of the ladder, the best recent gain would still miss by far.
  [[nodiscard]] bool is_hopeless(std::size_t k) const {
    constexpr double far = 5.0;
    if (k < 2 || 2 * k < ladder_.size()) return false;
    const auto error = [this](std::size_t back) { return trials_.rbegin()[back].error; };
    const double ratio = std::min({error(0) / error(1), error(1) / error(2), 1.0});
    const auto left =
        std::count_if(ladder_.begin() + k + 1, ladder_.end(),
                      [&](const auto& member) { return member.degree <= family_.degree; });
    return std::isfinite(error(0) + error(1) + error(2)) &&
           error(0) * std::pow(ratio, left) > far * tolerance_;
  }

  /// Moves `k` on to the next member that is complete; null if there is none.
  const Record* next_complete(std::size_t& k) {
    for (int failures = 0; failures < most_failures && ++k < ladder_.size(); ++failures) {
      const Record* record = pool_.first_of(std::span(ladder_).subspan(k));
      has_met_dear_ |= record != nullptr && is_dear(*record);
      if (record != nullptr && failure_of(*record).empty()) return record;
      if (record != nullptr && is_dear(*record)) break;
    }
    return nullptr;
  }

  [[nodiscard]] Trial against(const Record& record, const Record* reference) const {
    Trial trial{with_error_estimate(problem_, record, reference)};
    trial.error = worst_of(trial.record, "error_estimate");
    if (reference != nullptr)
      trial.error = std::max(trial.error, summary_difference(record, *reference) / relative_factor);
    return trial;
  }

  /// Whether the residual is too small to move the density by the tolerance in the whole run.
  [[nodiscard]] bool is_settled(const Record& record) const {
    return worst_of(record, "residual") * (problem_.times.back() - problem_.times.front()) <
           tolerance_;
  }

  // Two members may agree because the new statistics are of no use, as odd ones are to an even
  // density. The residual tells: unless it is negligible or falls, a third member must agree too.
  [[nodiscard]] Trial judge(std::size_t k, const Record& record) {
    if (truth_) {
      Trial trial = against(record, &*truth_);
      trial.error = std::max(trial.error, worst_of(*truth_, "error_estimate"));
      return trial;
    }
    if (find_named(record.datasets, "error_bound") != nullptr && starts_exactly(record)) {
      if (Trial trial = against(record, nullptr); trial.error <= tolerance_) return trial;
    }
    const Record* richer = next_complete(k);
    if (richer == nullptr) return against(record, last_complete());
    const auto gains = [&](const Record& other) {
      return worst_of(other, "residual") < telling_fall * worst_of(record, "residual");
    };
    Trial trial = against(record, richer);
    if (is_settled(record) || gains(*richer)) return trial;
    if (const Record* richest = trial.error <= tolerance_ ? next_complete(k) : nullptr) {
      trial = against(record, richest);
      if (gains(*richest)) return trial;
    }
    trial.is_blind = misses_fine_detail(problem_.model, record);
    return trial;
  }

  /// Whether a Gaussian member's `error_bound` has no error of the start to miss.
  [[nodiscard]] bool starts_exactly(const Record& record) const {
    const InitialLaw::Kind start = problem_.model.initial.kind;
    const auto is_plain = [](const std::string& chart) { return chart == "identity"; };
    return start == InitialLaw::Kind::point ||
           (start == InitialLaw::Kind::gaussian &&
            std::ranges::all_of(values_of<std::string>(record, "chart"), is_plain));
  }

  [[nodiscard]] const Record* last_complete() const {
    const auto found = std::find_if(trials_.rbegin(), trials_.rend(), [](const Trial& trial) {
      return failure_of(trial.record).empty();
    });
    return found == trials_.rend() ? nullptr : &found->record;
  }

  [[nodiscard]] Record verdict() const {
    // The one that got furthest; of those the most accurate, and of equals the richest.
    const Trial& best =
        *std::min_element(trials_.rbegin(), trials_.rend(), [](const Trial& a, const Trial& b) {
          const std::size_t first = values_of(a.record, "time").size();
          const std::size_t second = values_of(b.record, "time").size();
          return first != second ? first > second : a.vouched_error() < 0.9 * b.vouched_error();
        });
    const bool has_failed = !failure_of(best.record).empty();
    Record record = has_failed ? with_error_estimate(problem_, best.record, nullptr) : best.record;
    std::vector<std::int64_t> degrees;
    std::vector<double> errors;
    for (const Trial& trial : trials_) {
      degrees.push_back(attribute<std::int64_t>(trial.record, "degree"));
      errors.push_back(std::isinf(trial.vouched_error()) ? NAN : trial.error);
    }
    const Dimension tried{"tried_degree", trials_.size()};
    record.datasets.push_back({tried.name, {tried}, degrees});
    record.datasets.push_back({"tried_error", {tried}, errors});
    record.attributes.push_back({"tolerance", tolerance_});
    if (!has_failed && best.vouched_error() > tolerance_)
      admit_miss(record, best.vouched_error(), degrees.back());
    return record;
  }

  void admit_miss(Record& record, double error, std::int64_t highest) const {
    std::string cause = std::isinf(error)
                            ? "the error is unknown, as no other member follows the model better"
                            : fmt::format(
                                  "no degree up to {} meets the tolerance {:g}: the estimated "
                                  "error reaches {:.2g}",
                                  highest, tolerance_, error);
    if (const std::string failure = failure_of(trials_.back().record); !failure.empty()) {
      cause += fmt::format(", and degree {} failed: {}", highest, failure);
    }
    if (is_too_dear()) cause += ", while higher degrees can hardly follow this model";
    std::ranges::find(record.attributes, "status", &Attribute::name)->value =
        "failed: " + cause + "; a larger family.tolerance accepts that, and " +
        (problem_.model.dimension() <= 3 ? "solve" : "sample") + " needs no family";
  }

  MemberPool& pool_;
  const Problem& problem_;
  const FamilyOptions& family_;
  double tolerance_;
  std::vector<FamilyOptions> ladder_;
  std::optional<Record> truth_;
  std::vector<Trial> trials_;
  bool has_met_dear_ = false;
};

}  // namespace

Record search_degree(MemberPool& pool, const FamilyOptions& family) {
  return Search(pool, family).run();
}

}  // namespace fisherflow
