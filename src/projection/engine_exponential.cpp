// The flow of an exponential family in one or two states: a chain of stages.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "projection/exponential.hpp"

namespace fisherflow {
namespace {

Resolution first_resolution(const Model& model, const FamilyOptions& family) {
  const std::size_t n = family.degree;
  return {n, model.dimension() == 1
                 ? 128 + 4 * n
                 : std::max<std::size_t>(32, 4 * n - std::min<std::size_t>(n, 8))};
}

/// Chooses the resolution of the next attempt after a failure, for as long as there is hope.
class Remedies {
 public:
  Remedies(std::size_t states, const Resolution& first)
      : first_(first), most_nodes_(states == 1 ? 2000 : 170) {}

  [[nodiscard]] std::optional<Resolution> choose(const NumericalError& error,
                                                 const Resolution& now) {
    if (dynamic_cast<const TooCoarse*>(&error) != nullptr) return refine(now);
    if (dynamic_cast<const TooNarrow*>(&error) != nullptr) return widen(now);
    if (dynamic_cast<const TailsTurnUp*>(&error) != nullptr) return change_tails(now);
    return guess(now);
  }

 private:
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

  Resolution first_;
  std::size_t most_nodes_;
  int guesses_ = 0;
};

class ExponentialFlow final : public Flow {
 public:
  ExponentialFlow(const Problem& problem, const FamilyOptions& family)
      : problem_(problem),
        coefficients_(problem.model, chart_of(problem)),
        resolution_(first_resolution(problem.model, family)),
        remedies_(problem.model.dimension(), resolution_),
        stops_(time_spans(problem.model, problem.model.start, problem.times.back())) {}

  void start() override {
    replace_stage(nullptr);
    begin(first_start(coefficients_, resolution_.degree, problem_.times.at(1)));
  }

  void start_from(double t, const Rule& law) override {
    replace_stage(nullptr);
    begin({t, in_chart(*coefficients_.chart(), law)});
  }

  void advance_to(double t) override {
    constexpr int most_stages = 1000;
    for (int stages = 0; !stage_->advance_to(t); ++stages) {
      if (stages == most_stages) {
        throw NumericalError(fmt::format(
            "the density keeps meeting and leaving a wall at t = {:.6g}", stage_->time()));
      }
      replace_stage(stage_->successor());
    }
  }

  [[nodiscard]] FlowState state() override { return stage_->snapshot(); }

  [[nodiscard]] bool remedy(const NumericalError& error) override {
    if (++failures_ >= 2 && may_explode()) return false;
    const std::optional<Resolution> next = remedies_.choose(error, resolution_);
    resolution_ = next.value_or(resolution_);
    return next.has_value();
  }

  [[nodiscard]] std::string remedies() const override {
    return pack_bytes(resolution_, remedies_, failures_);
  }
  void set_remedies(std::string_view bytes) override {
    unpack_bytes(bytes, resolution_, remedies_, failures_);
  }

  [[nodiscard]] std::string explain(const NumericalError& error) const override {
    if (!may_explode()) return error.what();
    return fmt::format(
        "the equation seems to explode, as its drift grows outward faster than linearly: {}",
        error.what());
  }

  [[nodiscard]] std::size_t evaluations() const override {
    return evaluations_ + (stage_ ? stage_->evaluations() : 0);
  }

  void annotate(Record& record, std::span<const FlowState> states) const override {
    annotate_exponential(record, *coefficients_.chart(), resolution_, states);
  }

 private:
  [[nodiscard]] bool may_explode() const { return stage_ && stage_->may_explode(); }

  void replace_stage(std::unique_ptr<Stage> next) {
    evaluations_ = evaluations();
    stage_ = std::move(next);
  }

  void begin(Start start) {
    const BySide<bool> contacts = nearby_walls(*coefficients_.chart(), start.law);
    const Budget budget{.lifetime = start.time - problem_.model.start};
    stage_ = std::make_unique<Stage>(coefficients_, resolution_, std::move(start), budget, stops_,
                                     contacts);
  }

  const Problem& problem_;
  ChartCoefficients coefficients_;
  Resolution resolution_;
  Remedies remedies_;
  std::vector<double> stops_;
  std::unique_ptr<Stage> stage_;
  std::size_t evaluations_ = 0;  ///< Of the stages before this one.
  int failures_ = 0;
};

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return Basis::count_statistics(model.dimension(), family.degree);
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  if (family.kind != FamilyKind::tamed) throw InputError("this version has no such family");
  return std::make_unique<ExponentialFlow>(problem, family);
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  const ChartCoefficients coefficients(model, chart_of(problem));
  std::string coordinates;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const AxisMap& map = coefficients.chart()->maps[i];
    if (map.kind == AxisMap::Kind::identity || map.kind == AxisMap::Kind::periodic) continue;
    const std::vector name{model.state[i] + "'"};
    coordinates +=
        fmt::format(", {} = {}", model.state[i], to_string(map.state(Expr::variable(0)), name));
  }
  const std::size_t statistics = dimension(model, family);
  const auto states = static_cast<double>(model.dimension());
  const double nodes = std::pow(first_resolution(model, family).nodes, states);
  // The values and slopes of the statistics, and three tables of work for the Jacobian.
  const double bytes = 8.0 * (states + 4.0) * nodes * static_cast<double>(statistics);
  return fmt::format("{} statistics on {} nodes or more, {:.2g} MB{}", 
                     statistics, nodes, bytes / 1e6, coordinates);
}

}  // namespace

Chart chart_of(const Problem& problem) {
  return make_chart(problem.model, problem.times.back() - problem.model.start);
}

FlowEngine exponential_engine() { return {make, dimension, describe, read_exponential}; }

}  // namespace fisherflow
