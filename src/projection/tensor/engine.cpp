// The flow of an exponential family in one or two states: a chain of stages.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <typeinfo>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "projection/fixed/eigenfamily.hpp"
#include "projection/fixed/typed_family.hpp"
#include "projection/long_run.hpp"
#include "projection/tensor/record.hpp"
#include "projection/tensor/stage.hpp"

namespace fisherflow {
namespace {

Resolution first_resolution(const Model& model, const FamilyOptions& family) {
  const std::size_t n = family.degree;
  if (family.kind != FamilyKind::tamed) {
    return {n, model.dimension() == 1 ? 192 + 4 * n : 64};
  }
  if (model.dimension() == 1) return {n, 128 + 4 * n};
  // On too few nodes a high degree is not only wrong: its ODE takes several times the steps.
  return {n, n <= 10 ? 32 : 6 * n - 12};
}

/// Chooses the resolution of the next attempt after a failure, for as long as there is hope.
class Remedies {
 public:
  Remedies(std::size_t states, const Resolution& first)
      : first_(first),
        most_nodes_(states == 1        ? 2000
                    : first.degree > 8 ? 260
                                       : 170) {}

  [[nodiscard]] std::optional<Resolution> choose(const NumericalError& error,
                                                 const Resolution& now) {
    if (dynamic_cast<const LeavesFamily*>(&error) != nullptr) return std::nullopt;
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

  /// A failure that no guard explains may still come from too few nodes, or from the tails.
  [[nodiscard]] std::optional<Resolution> guess(const Resolution& resolution) {
    if (++guesses_ > 2) return std::nullopt;
    return guesses_ == 1 ? refine(resolution) : change_tails(resolution);
  }

  Resolution first_;
  std::size_t most_nodes_;
  int guesses_ = 0;
};

constexpr double greatest_haste = 1e-3;
constexpr double least_haste = 1e-5;

Haste first_haste(const Problem& problem, const FamilyOptions& family) {
  const bool may_hurry = family.kind == FamilyKind::tamed &&
                         family.coordinates == FamilyCoordinates::natural &&
                         std::isinf(problem.times.at(1)) && forgets_its_past(problem.model);
  return may_hurry ? Haste(greatest_haste) : std::nullopt;
}

class StagedFlow final : public Flow {
 public:
  StagedFlow(const Problem& problem, const FamilyOptions& family)
      : problem_(problem),
        family_(family),
        coefficients_(problem.model, chart_of(problem, family)),
        resolution_(first_resolution(problem.model, family)),
        remedies_(problem.model.dimension(), resolution_),
        stops_(time_spans(problem.model, problem.model.start, problem.times.back())),
        haste_(first_haste(problem, family)) {}

  void start() override {
    prepare();
    is_at_start_ = true;
    Start start = first_start(coefficients_, resolution_.degree, problem_.times.at(1));
    if (family_.theta.empty() && family_.eta.empty()) return begin(std::move(start));
    begin(fitter_->place(start, resolution_), problem_.model.start, {});
  }

  void start_from(double t, const Rule& law) override {
    prepare();
    begin({t, in_chart(*coefficients_.chart(), law)});
  }

  void advance_to(double t) override {
    constexpr int most_stages = 2000;
    if (haste_ && std::exchange(is_at_start_, false)) leap();
    for (int stages = 0; !stage_->advance_to(t); ++stages) {
      if (stages == most_stages) {
        throw NumericalError(
            fmt::format("the density keeps outgrowing its box at t = {:.6g}", stage_->time()));
      }
      const FlowState last = stage_->snapshot();
      begin(fitter_->refit(dynamic_cast<const TensorMember&>(*last.density), stage_->theta(),
                           last.time, resolution_),
            last.time, stage_->budget());
    }
  }

  [[nodiscard]] FlowState state() override {
    FlowState result = stage_->snapshot();
    fitter_->report(result);
    return result;
  }

  [[nodiscard]] bool remedy(const NumericalError& error) override {
    if (haste_) return remedy_long_steps(error);
    if (!fitter_ || (++failures_ >= 2 && may_explode())) return false;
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
    const bool has_no_cause =
        typeid(error) == typeid(NumericalError) || typeid(error) == typeid(TooCoarse);
    if (fixed_ && stage_ && has_no_cause && !may_explode()) {
      return fmt::format(
          "the density seems to leave the family at t = {:.6g}, as its moments near ones that "
          "cannot be attained: {}",
          stage_->time(), error.what());
    }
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
    if (tables_) write_eigentables(record, problem_.model, *tables_);
    if (fixed_) annotate_fixed(record, problem_.model, *fixed_, states);
  }

 private:
  [[nodiscard]] bool may_explode() const { return stage_ && stage_->may_explode(); }

  /// In two states, the far tails of a high degree do not bear long steps while the density is
  /// changing much. So it goes on from near the limit of a low degree, if that has one.
  void leap() {
    constexpr std::size_t low_degree = 8;
    constexpr double mixings = 100.0;  // What is slower is left to this degree.
    constexpr int most_looks = 8;
    const double start = problem_.model.start;
    if (problem_.model.dimension() == 1 || family_.degree <= low_degree) return;
    Rule law;
    try {
      StagedFlow low(problem_, with_degree(family_, low_degree));
      low.start();
      FlowState state = low.state();
      for (int look = 0; state.time - start < mixings * state.mixing_time; ++look) {
        if (look == most_looks) return;
        state = reach(low, state.time + 2.0 * mixings * state.mixing_time);
      }
      law = state.density->quadrature();
    } catch (const NumericalError&) {
      return;
    }
    start_from(stage_->time(), law);
  }

  /// Whatever more nodes or a wider box do not cure may be the fault of the steps.
  [[nodiscard]] bool remedy_long_steps(const NumericalError& error) {
    const bool lacks_room =
        typeid(error) == typeid(TooCoarse) || typeid(error) == typeid(TooNarrow);
    if (const auto next = lacks_room ? remedies_.choose(error, resolution_) : std::nullopt) {
      resolution_ = *next;
    } else if (!lacks_room && *haste_ > 2.0 * least_haste) {
      *haste_ /= 10.0;
    } else {
      haste_.reset();
      resolution_ = first_resolution(problem_.model, family_);
    }
    return true;
  }

  /// Eigenfunctions are found at the first start, so that a failure there is this member's alone.
  void prepare() {
    drop_stage();
    if (fitter_) return;
    if (family_.kind == FamilyKind::tamed) {
      fitter_ = make_tamed_fitter(coefficients_, family_);
      return;
    }
    if (family_.kind == FamilyKind::eigenfunctions)
      tables_ = compute_eigentables(problem_, family_.degree);
    fixed_ = tables_ ? tabulated_family(problem_.model, *tables_)
                     : typed_family(problem_.model, family_);
    fitter_ = make_fixed_fitter(coefficients_, *fixed_, family_);
  }

  void drop_stage() {
    evaluations_ = evaluations();
    stage_.reset();
  }

  void begin(Start start) {
    const double t = start.time;
    begin(fitter_->fit(std::move(start), resolution_), t, {.lifetime = t - problem_.model.start});
  }

  void begin(Placement placement, double t, const MassBudget& budget) {
    const bool is_refit = stage_ != nullptr;
    drop_stage();
    stage_ = std::make_unique<Stage>(coefficients_, *fitter_, std::move(placement),
                                     family_.coordinates, t, budget, stops_, haste_);
    try {
      static_cast<void>(stage_->snapshot());
    } catch (const TailsTurnUp&) {
      // The equation soon pulls back a ripple that a refit has left, and the next guard will see.
      if (!is_refit) throw;
    }
  }

  const Problem& problem_;
  FamilyOptions family_;
  ChartCoefficients coefficients_;
  Resolution resolution_;
  Remedies remedies_;
  std::vector<double> stops_;
  Haste haste_;
  std::optional<EigenTables> tables_;
  std::optional<FixedFamily> fixed_;
  std::unique_ptr<Fitter> fitter_;
  std::unique_ptr<Stage> stage_;
  std::size_t evaluations_ = 0;  ///< Of the stages before this one.
  int failures_ = 0;
  bool is_at_start_ = false;
};

/// A drift with a pole at a wall, as that of a radius or a speed has, gives the density a power of
/// the distance there.
Chart with_wall_shapes(Chart chart, const Model& model) {
  constexpr double highest_shape = 20.0;  // The density then stays clear of the wall anyway.
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (Side Range::*side : {&Range::lower, &Range::upper}) {
      const Side& given = model.domain[i].*side;
      if (given.is_wall() && given.shape < highest_shape)
        (chart.domain[i].*side).shape = given.shape;
    }
  }
  return chart;
}

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return count_statistics(family, model.dimension());
}

void check(const Model& model, const FamilyOptions& family) {
  if (model.dimension() > max_projection_dimension) {
    throw InputError(fmt::format(
        R"({}: a "{}" family takes up to {} states, not {}; "tamed" takes more)", family.place,
        kind_name(family.kind), max_projection_dimension, model.dimension()));
  }
  if (family.kind == FamilyKind::polynomial || family.kind == FamilyKind::custom) {
    check_typed_family(model, family);
  }
  if (family.kind == FamilyKind::eigenfunctions) check_eigenfamily(model, family);
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  check(problem.model, family);
  return std::make_unique<StagedFlow>(problem, family);
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  check(model, family);
  const ChartCoefficients coefficients(model, chart_of(problem, family));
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
  return fmt::format("{} statistics on {} nodes or more, {:.2g} MB{}", statistics, nodes,
                     bytes / 1e6, coordinates);
}

}  // namespace

Chart chart_of(const Problem& problem, const FamilyOptions& family) {
  const double horizon = problem.times.back() - problem.model.start;
  if (family.kind == FamilyKind::tamed) {
    return with_wall_shapes(make_chart(problem.model, horizon, ReachedEdges::keep_crowded),
                            problem.model);
  }
  const bool is_typed = family.kind != FamilyKind::eigenfunctions;
  return make_chart(is_typed ? with_plain_edges(problem.model, family) : problem.model, horizon,
                    ReachedEdges::keep);
}

FlowEngine tensor_engine() { return {make, dimension, describe, read_exponential}; }

}  // namespace fisherflow
