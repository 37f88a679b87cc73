#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "filter/grid/mesh_density.hpp"
#include "filter/grid/settler.hpp"
#include "filter/grid/settling.hpp"
#include "filter/kinds.hpp"

#include "filter/smoothing/smoothable.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// By the number of states: the highest care, and how many data lie between two anchors.
constexpr std::array<int, max_grid_filter_dimension> most_care{5, 3, 1};
constexpr std::array<std::size_t, max_grid_filter_dimension> window{1024, 256, 32};

/// Most models forget their tails within so many data, and only those need more care.
constexpr std::size_t recent_data = 12;

/// A posterior with a larger error estimate is a failure.
constexpr double hopeless_error = 0.1;

/// A datum is an outlier if its log-evidence is this far below its largest log-likelihood.
constexpr double outlying_surprise = 15.0;

/// Solves the filtering equations on meshes that follow the posterior.
///
/// Data can magnify an error of the distant past, such as a tail that was cut off. So the filter
/// keeps two earlier states, its anchors, and the data since. When its error estimate grows, it
/// takes the latest data again with more care, and if that is not enough, all since the older
/// anchor.
class GridFilter final : public FilterOnMeshes, public TailFollower, public Settler {
 public:
  GridFilter(const FilterProblem& problem, double tolerance)
      : FilterOnMeshes(problem, Twins::kept),
        settling_(problem, steps_, tolerance),
        tolerance_(tolerance),
        states_(problem.signal.model.dimension()),
        channels_(problem.observation.channels()),
        first_(steps_.start(targets())) {
    restart(0);
  }

  void restart(std::uint64_t /*path*/) override {
    state_ = older_ = newer_ = first_;
    log_.clear();
    book_ = {.care = least_care_, .highest_care = least_care_};
    settling_.tally = {};
  }

  void keep_most_care() override {
    book_.care = least_care_ = book_.highest_care;
    first_ = steps_.start(targets());
  }

  void predict(double t) override {
    if (book_.care > 0 || !settling_.predict(state_, t)) steps_.predict(state_, t, targets());
  }

  Correction correct(const Datum& datum) override {
    append(log_, datum);
    const bool is_home = book_.care == 0 && settling_.correct(state_, datum);
    Outcome outcome = is_home ? Outcome{settling_.error_estimate(state_)}
                              : attempt([&] { return take(state_, datum); });
    if (outcome.error > std::max(10.0 * tolerance_, 3.0 * book_.endured)) outcome = redo(outcome);
    if (!outcome.failure.empty()) throw NumericalError(outcome.failure);
    const bool is_outlier = outcome.surprise > outlying_surprise;
    if (outcome.error > hopeless_error) {
      throw NumericalError(fmt::format(
          "the datum at t = {:g} {}", datum.time,
          is_outlier ? "lies too far from what the model allows, or is too sharp, for any grid"
                     : "leaves a posterior that the largest grid does not resolve"));
    }
    Correction result{state_.log_likelihood - book_.reported};
    if (outcome.error > std::max(100.0 * tolerance_, 1e-3)) {
      result.flags = bit(is_outlier ? FilterFlag::tail : FilterFlag::unresolved);
    }
    book_.reported = state_.log_likelihood;
    book_.error = outcome.error;
    book_.endured = std::min(book_.endured, 10.0 * outcome.error);
    state_.leaked = 0.0;
    if (!is_home) settling_.settle(state_, book_.care == 0);
    const std::size_t due = book_.redone == Redone::recent ? recent_data : window.at(states_ - 1);
    if (log_.size() - book_.newer_at >= due * row()) move_anchors();
    return result;
  }

  [[nodiscard]] std::size_t unsettled_data() const override { return settling_.tally.unsettled; }
  [[nodiscard]] double residual() const override { return book_.error; }

  [[nodiscard]] std::string save() const override {
    return pack_bytes(state_, older_, newer_, log_, book_, settling_.tally);
  }
  void load(std::string_view bytes) override {
    // The states of versions up to 0.2 end before the tally.
    unpack_bytes(std::string(bytes) + pack_bytes(Settling::Tally{}), state_, older_, newer_, log_,
                 book_, settling_.tally);
  }

 private:
  struct Outcome {
    double error = 1.0;
    double surprise = 0.0;
    std::string failure{};
  };

  /// The length of a datum in the log.
  [[nodiscard]] std::size_t row() const { return channels_ + 2; }
  [[nodiscard]] MeshTargets targets() const { return {tolerance_, static_cast<int>(book_.care)}; }

  Outcome take(GridState& state, const Datum& datum) {
    const bool is_graded = std::ranges::any_of(state.extents, &Extent::is_graded);
    const double surprise = datum.present() == 0 ? 0.0 : steps_.correct(state, datum, targets());
    // Far out on graded cells the order has not set in, so the twin errs little more than the mesh.
    const double caution = is_graded && surprise > outlying_surprise ? 4.0 : 1.0;
    return {caution * steps_.error_estimate(state), surprise};
  }

  template <class Work>
  static Outcome attempt(const Work& work) {
    try {
      return work();
    } catch (const NumericalError& error) {
      return {.failure = error.what()};
    }
  }

  [[nodiscard]] GridState older() {
    return book_.older_is_start ? steps_.start(targets()) : older_;
  }

  /// Takes the data between two places of the log again.
  Outcome retake(GridState& state, std::size_t first, std::size_t end) {
    for (; first < end; first += row()) {
      const Datum datum = datum_at(log_, first, channels_);
      steps_.predict(state, datum.time, targets());
      if (first + row() == log_.size()) return take(state, datum);
      if (datum.present() != 0) steps_.correct(state, datum, targets());
      state.leaked = 0.0;
    }
    return {};
  }

  /// Takes the data since the older anchor again, and leaves `newer` at the newer one's place.
  Outcome replay(GridState& state, GridState& newer) {
    state = older();
    retake(state, 0, book_.newer_at);
    newer = state;
    return retake(state, book_.newer_at, log_.size());
  }

  [[nodiscard]] bool can_take_more_care() const {
    return book_.care < most_care.at(states_ - 1) && has_room(state_.extents);
  }

  /// Raises the care for the recent data alone. Returns nothing if that does not cure the error.
  std::optional<Outcome> redo_recent() {
    if (log_.size() < 3 * recent_data * row() || !can_take_more_care()) return std::nullopt;
    const std::size_t first = log_.size() - recent_data * row();
    const std::int64_t usual_care = book_.care;
    GridState anchor = older();
    if (!attempt([&] { return retake(anchor, 0, first); }).failure.empty()) return std::nullopt;
    while (can_take_more_care()) {
      ++book_.care;
      GridState state = anchor;
      const Outcome outcome = attempt([&] { return retake(state, first, log_.size()); });
      if (!(outcome.error <= 10.0 * tolerance_)) continue;
      log_.erase(log_.begin(), log_.begin() + static_cast<std::ptrdiff_t>(first));
      older_ = newer_ = std::move(anchor);
      state_ = std::move(state);
      book_.newer_at = 0;
      book_.older_is_start = 0;
      book_.highest_care = std::max(book_.highest_care, book_.care);
      book_.endured = 0.0;
      book_.redone = Redone::recent;
      return outcome;
    }
    book_.care = usual_care;
    return std::nullopt;
  }

  /// Raises the care for as long as that helps.
  Outcome redo(Outcome best) {
    // An outlier shows at once, and a slow pull into the tail or a lack of cells by degrees.
    if (best.surprise > outlying_surprise) {
      if (const std::optional<Outcome> cured = redo_recent()) return *cured;
    }
    std::int64_t best_care = book_.care;
    while (best.error > 10.0 * tolerance_ && can_take_more_care()) {
      ++book_.care;
      GridState state;
      GridState newer;
      const Outcome outcome = attempt([&] { return replay(state, newer); });
      if (outcome.error < 0.5 * best.error) {
        best = outcome;
        best_care = book_.care;
        state_ = std::move(state);
        newer_ = std::move(newer);
      } else if (best.error < 0.1 * hopeless_error) {
        break;
      }
    }
    book_.care = best_care;
    book_.highest_care = std::max(book_.highest_care, best_care);
    book_.endured = best.error > 10.0 * tolerance_ ? best.error : 0.0;
    book_.redone = Redone::all;
    return best;
  }

  void move_anchors() {
    log_.erase(log_.begin(), log_.begin() + static_cast<std::ptrdiff_t>(book_.newer_at));
    if (book_.newer_at > 0) book_.older_is_start = 0;
    book_.newer_at = log_.size();
    older_ = std::exchange(newer_, state_);
    if (book_.redone != Redone::all && book_.care > least_care_) --book_.care;
    if (book_.redone == Redone::all || book_.care == least_care_) book_.redone = Redone::nothing;
  }

  /// Which data needed more care. After the recent ones alone, the care soon falls again.
  enum class Redone : std::int32_t { nothing, all, recent };

  /// What the filter remembers beside its posteriors.
  struct Book {
    std::int64_t care = 0;
    std::int64_t highest_care = 0;
    std::size_t newer_at = 0;  ///< The place in the log of the first datum after the newer anchor.
    double reported = 0.0;     ///< The log-likelihood that the corrections so far add up to.
    double error = 0.0;
    double endured = 0.0;  ///< An error that more care has failed to cure.
    std::int32_t older_is_start = 1;
    Redone redone = Redone::nothing;
  };

  Settling settling_;
  double tolerance_;
  std::size_t states_;
  std::size_t channels_;
  std::int64_t least_care_ = 0;
  Book book_;
  GridState first_;
  GridState older_;
  GridState newer_;
  DataLog log_;
};

}  // namespace

std::unique_ptr<Filter> make_grid_filter(const FilterProblem& problem, const FilterMethod& method) {
  if (problem.signal.model.dimension() > max_grid_filter_dimension) {
    throw InputError(
        fmt::format("the grid filter takes up to {} states", max_grid_filter_dimension));
  }
  return std::make_unique<GridFilter>(problem, method.tolerance);
}

}  // namespace fisherflow
