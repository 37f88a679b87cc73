#include "projection/lattice/flow.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/numerics/switching_solver.hpp"
#include "projection/guards.hpp"
#include "projection/lattice/equation.hpp"
#include "projection/lattice/mesh.hpp"
#include "projection/lattice/start.hpp"
#include "projection/records.hpp"
#include "projection/tensor/record.hpp"

namespace fisherflow {
namespace {

/// The nodes are checked, and a Gaussian's residual is summed, at least so many times in a run.
constexpr double checks = 6.0;
constexpr double gaussian_checks = 32.0;

class LatticeFlow final : public Flow {
 public:
  LatticeFlow(const Problem& problem, const FamilyOptions& family)
      : problem_(problem),
        states_(problem.model.dimension()),
        degree_(family.degree),
        penalty_(family.penalty.value_or(lattice_penalty)),
        chart_(open_chart(problem)),
        velocity_(problem.model, chart_),
        walls_(problem.model, *chart_),
        stops_(time_spans(problem.model, problem.model.start, problem.times.back())),
        mesh_(first_mesh(states_, degree_)) {}

  void start() override {
    begin(first_framed_start(problem_.model, *chart_, problem_.times.at(1),
                             degree_ == 2 ? 1e-4 : 2e-3));
  }
  void start_from(double t, const Rule& law) override { begin(framed_start(t, *chart_, law)); }
  void advance_to(double t) override;
  [[nodiscard]] FlowState state() override;
  [[nodiscard]] bool remedy(const NumericalError& error) override;
  [[nodiscard]] std::string remedies() const override { return pack_bytes(mesh_); }

  void set_remedies(std::string_view bytes) override {
    unpack_bytes(bytes, mesh_);
    is_stale_ = true;
  }

  [[nodiscard]] std::size_t evaluations() const override {
    return evaluations_ + (solver_ ? solver_->evaluations() : 0);
  }

  void annotate(Record& record, std::span<const FlowState> states) const override;

 private:
  void begin(const FramedStart& start);
  [[nodiscard]] VectorXd fitted(const FramedStart& start) const;

  void step_to(double t);
  void observe(bool checks_nodes);
  void reject_fault() const;
  [[nodiscard]] std::optional<Moments> moments(const AffineFrame& frame) const;

  const Problem& problem_;
  std::size_t states_;
  std::size_t degree_;
  double penalty_;
  std::shared_ptr<const Chart> chart_;
  FrameVelocity velocity_;
  FarWalls walls_;
  std::vector<double> stops_;
  LatticeMesh mesh_;
  bool is_stale_ = true;
  std::size_t evaluations_ = 0;

  std::shared_ptr<const LatticeSetting> setting_;
  std::unique_ptr<FramedEquation> equation_;
  std::optional<SwitchingSolver> solver_;

  Support support_;
  Moments first_moments_;  ///< Of z, on the nodes.
  double next_check_ = 0.0;

  /// For a Gaussian, by time: the residual, and its integral so far.
  std::map<double, std::pair<double, double>> defects_;

  std::map<double, double> wall_masses_;  ///< By time.
};

void LatticeFlow::begin(const FramedStart& start) {
  if (is_stale_) {
    equation_.reset();
    setting_ = std::make_shared<LatticeSetting>(chart_, Tamed(states_, degree_, mesh_.taming),
                                                mesh_.shape);
    equation_ = degree_ == 2 ? gaussian_equation(velocity_, *setting_)
                             : tamed_equation(velocity_, *setting_, penalty_);
    is_stale_ = false;
  }
  const std::vector<double> y = equation_->pack(start.frame, fitted(start));
  // A round costs about as much as the Jacobians that BDF needs in a run.
  const bool is_gaussian = degree_ == 2;
  const OdeOptions options{.max_evaluations = is_gaussian ? 3000U : 250U,
                           .stops = stops_,
                           .is_stiff = std::isinf(problem_.times.back())};
  evaluations_ = evaluations();
  walls_.reset();
  wall_masses_.clear();
  OdeSystem system = equation_->system();
  if (!walls_.empty()) {
    // A density may pass a wall between two outputs, so each step is watched.
    system.halts = [this](double /*t*/, std::span<const double> /*y*/) {
      equation_->show_to(walls_);
      return false;
    };
  }
  solver_.emplace(std::move(system), start.time, y, options,
                  (is_gaussian ? 300 : 30) + 4 * stops_.size());
  defects_.clear();
  observe(true);
  first_moments_ = equation_->moments();
}

VectorXd LatticeFlow::fitted(const FramedStart& start) const {
  const Tamed& tamed = setting_->tamed();
  if (!start.law || degree_ == 2) return as_vector(tamed.standard_normal());
  const ArrayXd squares = as_rows(start.law->nodes).rowwise().squaredNorm();
  const ArrayXd weights =
      (squares < std::pow(mesh_.shape.reach, 2)).select(as_vector(start.law->weights), 0.0);
  if (weights.sum() < 1.0 - 1e-3) throw TooNarrow("the start has tails too heavy for the family");
  const VectorXd eta = as_vector(tamed.sums(start.law->nodes, as_span(weights))) / weights.sum();
  return setting_->family().fit(eta, penalty_);
}

void LatticeFlow::reject_fault() const {
  if (const std::optional<VectorXd>& y = equation_->transport().fault) {
    const double t = solver_->time();
    problem_.model.reject_coefficients_at(t, Program(chart_->state).at(t, as_span(*y)));
  }
}

// Leaves the equation at the solver's state.
void LatticeFlow::observe(bool checks_nodes) {
  const double t = solver_->time();
  std::vector<double> rates(solver_->state().size());
  if (!equation_->rate(t, solver_->state(), rates)) {
    reject_fault();
    throw NumericalError(fmt::format("the density has left the family at t = {:.6g}", t));
  }
  equation_->show_to(walls_);
  wall_masses_[t] = walls_.mass();

  // A share on the rim that is worth a wider ball is tolerated if there is none.
  const double most_rim_share = widened(mesh_, states_) ? 1e-3 : 4e-3;
  support_ = equation_->inspect({most_rim_share, checks_nodes});
  if (degree_ == 2 && !defects_.contains(t)) {
    const double residual = equation_->residual();
    double integral = 0.0;
    if (!defects_.empty()) {
      const auto& [before, last] = *defects_.rbegin();
      integral = last.second + 0.5 * (t - before) * (residual + last.first);
    }
    defects_[t] = {residual, integral};
  }
  if (!checks_nodes) return;
  const double horizon = problem_.times.back() - problem_.model.start;
  next_check_ = t + horizon / (degree_ == 2 ? gaussian_checks : checks);
}

void LatticeFlow::step_to(double t) {
  try {
    solver_->advance_to(t);
  } catch (const NumericalError&) {
    reject_fault();
    observe(true);  // A guard may know the cause.
    throw;
  }
}

void LatticeFlow::advance_to(double t) {
  while (solver_->time() < next_check_ && next_check_ < t - 0.3 * (next_check_ - solver_->time())) {
    step_to(next_check_);
    observe(true);
  }
  step_to(t);
}

// At the start z has mean 0 and covariance I, and the nodes miss that only by what the ball cuts
// off. So only the change in their sums is believed.
std::optional<Moments> LatticeFlow::moments(const AffineFrame& frame) const {
  if (degree_ == 2 || !is_identity(*chart_)) return std::nullopt;
  Moments z = equation_->moments();
  for (std::size_t i = 0; i < states_; ++i) {
    z.mean[i] -= first_moments_.mean[i];
    z.covariance(i, i) += 1.0;
    for (std::size_t j = 0; j < states_; ++j) z.covariance(i, j) -= first_moments_.covariance(i, j);
  }
  const AffineFrame inner = AffineFrame::of(z);
  return AffineFrame{frame.origin + frame.matrix * inner.origin,
                     product(frame.matrix, inner.matrix)}
      .moments();
}

FlowState LatticeFlow::state() {
  const double t = solver_->time();
  observe(t >= next_check_ || t >= problem_.times.back() || std::isinf(next_check_));
  const AffineFrame frame = equation_->frame(solver_->state());

  // The constant is in the span, so the first statistic can be left out.
  const auto constant = as_vector(setting_->tamed().quadratics().row(0));
  const double shift = equation_->theta()[0];
  const VectorXd theta = equation_->theta() - shift * constant;
  const VectorXd eta = equation_->eta();
  const auto density = std::make_shared<LatticeMember>(
      setting_, frame, theta, Support{support_.radius, support_.log_normaliser - shift},
      std::exp(solver_->state().back()), moments(frame));
  const auto score = [setting = setting_, frame, theta, rate = equation_->theta_rate(),
                      motion = equation_->transport().motion,
                      loss = equation_->transport().loss](const Matrix& points) {
    const Matrix z = frame.from_states(chart_coordinates(setting->chart(), points));
    const Matrix slopes = setting->tamed().slopes(as_span(theta), z);
    std::vector<double> scores = setting->tamed().exponent(as_span(rate), z);
    for (std::size_t n = 0; n < scores.size(); ++n) {
      const VectorXd speed = motion.shift + motion.turn * as_rows(z).row(n).transpose();
      scores[n] -= as_rows(slopes).row(n).dot(speed) + motion.turn.trace() + loss;
    }
    return scores;
  };
  return {.time = t,
          .density = density,
          .theta = {theta.begin() + 1, theta.end()},
          .eta = {eta.begin() + 1, eta.end()},
          .residual = degree_ == 2 ? defects_.at(t).first : equation_->residual(),
          .score = score,
          .mixing_time = equation_->mixing_time()};
}

bool LatticeFlow::remedy(const NumericalError& error) {
  if (degree_ == 2 || !equation_ || dynamic_cast<const LeavesFamily*>(&error) != nullptr)
    return false;
  std::optional<LatticeMesh> next;
  if (dynamic_cast<const TooNarrow*>(&error) != nullptr) next = widened(mesh_, states_);
  // Any other failure may still come from too few nodes.
  if (!next && (dynamic_cast<const TooCoarse*>(&error) != nullptr || ++mesh_.guesses == 1)) {
    next = refined(mesh_, states_);
  }
  if (!next) return false;
  mesh_ = *next;
  return is_stale_ = true;
}

void LatticeFlow::annotate(Record& record, std::span<const FlowState> states) const {
  const Dimension state{"state", states_};
  const LatticeShape& shape = mesh_.shape;
  record.attributes.insert(
      record.attributes.end(),
      {{"reach", shape.reach},
       {"taming", mesh_.taming},
       {"spacing", shape.spacing},
       {"stretch", shape.stretch},
       {"nodes", static_cast<std::int64_t>(degree_ == 2 ? 0.0 : Lattice::count(states_, shape))}});
  add_chart(record, *chart_);
  const Monomials monomials(states_, degree_);
  std::vector<std::int64_t> powers;
  for (std::size_t k = 1; k < monomials.size(); ++k) {
    powers.insert(powers.end(), monomials.powers(k).begin(), monomials.powers(k).end());
  }
  record.datasets.push_back({"powers", {{"statistic", monomials.size() - 1}, state}, powers});
  const auto add = [&](const char* name, std::vector<Dimension> inner, const auto& entry) {
    record.datasets.push_back(
        series(name, states, std::move(inner), [&](const FlowState& s, std::size_t k) {
          return entry(dynamic_cast<const LatticeMember&>(*s.density), k);
        }));
  };
  using M = const LatticeMember&;
  add("log_normaliser", {}, [](M m, std::size_t) { return m.support().log_normaliser; });
  add("radius", {}, [](M m, std::size_t) { return m.support().radius; });
  add("frame_origin", {state}, [](M m, std::size_t i) { return m.frame().origin[i]; });
  add("frame_matrix", {state, {"state_2", states_}},
      [d = states_](M m, std::size_t k) { return m.frame().matrix(k / d, k % d); });
  if (!walls_.empty()) {
    std::vector<double> masses;
    for (const FlowState& one : states)
      masses.push_back(one.density ? wall_masses_.at(one.time) : 0.0);
    record.datasets.push_back({"wall_mass", {{"time", masses.size()}}, masses});
  }
  if (degree_ > 2) return;

  // The equation never lets an L1 error grow, so the error is at most the sum of all that was left
  // out of the rate.
  std::vector<double> bounds;
  for (const FlowState& one : states) {
    bounds.push_back(one.density ? std::min(defects_.at(one.time).second, 2.0) : 0.0);
  }
  record.datasets.push_back({"error_bound", {{"time", bounds.size()}}, bounds});
}

}  // namespace

std::shared_ptr<const Chart> open_chart(const Problem& problem) {
  return std::make_shared<Chart>(
      make_chart(without_walls(problem.model), problem.times.back() - problem.model.start));
}

std::unique_ptr<Flow> make_lattice_flow(const Problem& problem, const FamilyOptions& family) {
  return std::make_unique<LatticeFlow>(problem, family);
}

}  // namespace fisherflow
