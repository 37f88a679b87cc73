#include "fisherflow/projection/project.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "projection/history.hpp"
#include "projection/measure.hpp"

namespace fisherflow {
namespace {

Resolution first_resolution(const Model& model, const FamilyOptions& family) {
  const std::size_t n = family.degree;
  return {n, model.dimension() == 1
                 ? 128 + 4 * n
                 : std::max<std::size_t>(32, 4 * n - std::min<std::size_t>(n, 8))};
}

/// One pass over the output times at one resolution.
class Run {
 public:
  Run(const Problem& problem, const ChartCoefficients& coefficients, History& history)
      : problem_(problem), coefficients_(coefficients), history_(history) {}

  [[nodiscard]] std::size_t evaluations() const {
    return evaluations_ + (stage_ ? stage_->evaluations() : 0);
  }

  void complete(const std::function<void(double)>& progress) {
    const Model& model = problem_.model;
    const std::vector<double>& times = problem_.times;
    if (model.initial.kind == InitialLaw::Kind::point) {
      history_.summaries.push_back(summarise_point_start(problem_));
      history_.snapshots.emplace_back();
    }
    Start start = first_start(coefficients_, history_.resolution.degree, times.at(1));
    const BySide<bool> contacts = nearby_walls(*coefficients_.chart(), start.law);
    const Budget budget{.lifetime = start.time - model.start};
    stage_ = std::make_unique<Stage>(coefficients_, history_.resolution, std::move(start), budget,
                                     time_spans(model, model.start, times.back()), contacts);
    for (std::size_t k = history_.summaries.size(); k < times.size(); ++k) {
      const Snapshot snapshot = std::isinf(times[k]) ? limit() : reach(times[k]);
      history_.summaries.push_back(summarise(problem_, *snapshot.density, times[k]));
      history_.snapshots.push_back(snapshot);
      progress(static_cast<double>(k + 1) / static_cast<double>(times.size()));
    }
  }

  [[nodiscard]] bool may_explode() const { return stage_ && stage_->may_explode(); }

 private:
  Snapshot reach(double t) {
    constexpr int most_stages = 1000;
    for (int stages = 0; !stage_->advance_to(t); ++stages) {
      if (stages == most_stages) {
        throw NumericalError(fmt::format(
            "the density keeps meeting and leaving a wall at t = {:.6g}", stage_->time()));
      }
      std::unique_ptr<Stage> next = stage_->successor();
      evaluations_ += std::exchange(stage_, std::move(next))->evaluations();
    }
    return stage_->snapshot();
  }

  /// Near a stationary density BDF's steps grow tenfold each, so very long times cost little.
  Snapshot limit() {
    constexpr int most_decades = 30;
    Snapshot before = stage_->snapshot();
    double age = std::max(stage_->time() - problem_.model.start, 1e-3 * before.mixing_time);
    for (int decade = 0; decade < most_decades && std::isfinite(age); ++decade) {
      age *= 10.0;
      Snapshot now = reach(problem_.model.start + age);
      if (age > 1e8 * now.mixing_time && l1_distance(*now.density, *before.density) < 1e-6) {
        return now;
      }
      before = std::move(now);
    }
    throw NumericalError("the density does not settle: there may be no stationary one");
  }

  const Problem& problem_;
  const ChartCoefficients& coefficients_;
  History& history_;
  std::unique_ptr<Stage> stage_;
  std::size_t evaluations_ = 0;
};

/// Chooses the resolution of the next attempt after a failure, for as long as there is hope.
class Remedies {
 public:
  Remedies(std::size_t states, const Resolution& first)
      : first_(first), most_nodes_(states == 1 ? 2000 : 170) {}

  [[nodiscard]] std::optional<Resolution> refine(Resolution resolution) const {
    resolution.nodes = resolution.fine_nodes();
    if (resolution.nodes > most_nodes_) return std::nullopt;
    return resolution;
  }

  [[nodiscard]] std::optional<Resolution> widen(Resolution resolution) const {
    constexpr double most_reach = 30.0;
    resolution.reach *= 1.5;
    resolution.nodes = std::min(most_nodes_, resolution.nodes * 5 / 4);
    if (resolution.reach > most_reach) return std::nullopt;
    return resolution;
  }

  /// Exponential tails need statistics that grow as |z|.
  [[nodiscard]] std::optional<Resolution> change_tails(Resolution resolution) const {
    if (resolution.linear_tails) return widen(resolution);
    resolution.linear_tails = true;
    resolution.reach = first_.reach;
    return resolution;
  }

  /// A failure that no guard explains may still come from too few nodes.
  [[nodiscard]] std::optional<Resolution> guess(const Resolution& resolution) {
    return ++guesses_ <= 2 ? refine(resolution) : std::nullopt;
  }

 private:
  Resolution first_;
  std::size_t most_nodes_;
  int guesses_ = 0;
};

void check_states(const Model& model) { check_family({.degree = 2}, model.dimension()); }

}  // namespace

Record project(const Problem& problem, const FamilyOptions& family, const Progress& progress) {
  const Stopwatch stopwatch;
  check_states(problem.model);
  const ChartCoefficients coefficients(problem.model, horizon_of(problem));
  const std::string name = member_name(family);
  std::optional<Resolution> next = first_resolution(problem.model, family);
  Remedies remedies(problem.model.dimension(), *next);
  History best{*next};
  std::size_t evaluations = 0;
  for (int attempt = 1; next; ++attempt) {
    History history{*std::exchange(next, std::nullopt)};
    Run run(problem, coefficients, history);
    try {
      run.complete([&](double done) { progress(name, done); });
    } catch (const TooCoarse& error) {
      history.failure = error.what();
      next = remedies.refine(history.resolution);
    } catch (const TooNarrow& error) {
      history.failure = error.what();
      next = remedies.widen(history.resolution);
    } catch (const TailsTurnUp& error) {
      history.failure = error.what();
      next = remedies.change_tails(history.resolution);
    } catch (const NumericalError& error) {
      history.failure = error.what();
      next = remedies.guess(history.resolution);
    }
    evaluations += run.evaluations();
    if (!history.failure.empty() && run.may_explode()) {
      if (attempt >= 2) next.reset();
      history.failure =
          "the equation seems to explode, as its drift grows outward faster than linearly: " +
          history.failure;
    }
    if (history.summaries.size() >= best.summaries.size()) best = std::move(history);
  }
  best.evaluations = evaluations;
  best.seconds = stopwatch.seconds();
  return history_record(problem, family, *coefficients.chart(), best);
}

std::size_t family_dimension(const Model& model, const FamilyOptions& family) {
  return Basis::count_statistics(model.dimension(), family.degree);
}

std::string describe_projection(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  check_states(model);
  const ChartCoefficients coefficients(model, horizon_of(problem));
  std::string coordinates;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const AxisMap& map = coefficients.chart()->maps[i];
    if (map.kind == AxisMap::Kind::identity || map.kind == AxisMap::Kind::periodic) continue;
    const std::vector name{model.state[i] + "'"};
    coordinates +=
        fmt::format(", {} = {}", model.state[i], to_string(map.state(Expr::variable(0)), name));
  }
  const std::size_t statistics = family_dimension(model, family);
  const auto states = static_cast<double>(model.dimension());
  const double nodes = std::pow(first_resolution(model, family).nodes, states);
  // The values and slopes of the statistics, and three tables of work for the Jacobian.
  const double bytes = 8.0 * (states + 4.0) * nodes * static_cast<double>(statistics);
  return fmt::format("{}: {} statistics on {} nodes or more, {:.2g} MB{}", member_name(family),
                     statistics, nodes, bytes / 1e6, coordinates);
}

}  // namespace fisherflow
