// The tamed family in three or more states: its limits, its flow and its record.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/numerics/switching_solver.hpp"
#include "projection/engine.hpp"
#include "projection/tensor/record.hpp"
#include "projection/lattice/equation.hpp"
#include "projection/lattice/start.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

/// A formula has 64 variables, and the velocity takes the states and the gradient.
constexpr std::size_t max_gaussian_states = max_variables / 2;

/// The memory of a run is about this for each node and state.
constexpr double bytes_per_entry = 150.0;

/// The nodes are checked, and a Gaussian's residual is summed, at least so many times in a run.
constexpr double checks = 6.0;
constexpr double gaussian_checks = 32.0;

/// All that a remedy may change.
struct Mesh {
  LatticeShape shape;
  double taming = 0.0;
  int guesses = 0;
};

// The spacings, at degree 6, keep the lattice's error in the moments below the family's. Many
// states can afford only a small ball, which still holds all but 1e-4 of a Gaussian.
Mesh first_mesh(std::size_t states, std::size_t degree) {
  constexpr std::array spacings{0.7, 0.75, 0.85, 0.96};
  constexpr std::array reaches{8.0, 6.0, 5.6, 5.4};
  constexpr double stretch = 0.3;
  constexpr double taming = 4.0;
  if (degree == 2) return {{0.8, 7.5}, taming};  // Only to fit and to measure.
  const double spacing = spacings.at(states - 3) * std::pow(6.0 / static_cast<double>(degree), 0.4);
  return {{spacing, reaches.at(states - 3), stretch}, taming};
}

std::optional<Mesh> if_it_fits(const Mesh& mesh, std::size_t states) {
  constexpr std::array most_nodes{2e5, 4e5, 7e5, 7e5};
  constexpr double most_reach = 21.0;
  if (states > max_lattice_states || mesh.shape.reach > most_reach ||
      Lattice::count(states, mesh.shape) > most_nodes.at(states - 3)) {
    return std::nullopt;
  }
  return mesh;
}

std::optional<Mesh> widened(Mesh mesh, std::size_t states) {
  mesh.shape.reach *= states < max_lattice_states ? 1.5 : 1.3;
  mesh.taming = 3.0;  // Long tails need statistics that bend less far out.
  return if_it_fits(mesh, states);
}

std::optional<Mesh> refined(Mesh mesh, std::size_t states) {
  mesh.shape.spacing /= std::pow(2.5, 1.0 / static_cast<double>(states));
  return if_it_fits(mesh, states);
}

void check(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  const std::size_t d = model.dimension();
  const auto refuse = [&](const std::string& cause) {
    throw InputError(family.place.empty() ? cause : family.place + ": " + cause);
  };
  if (d > max_gaussian_states) {
    refuse(fmt::format("the projection takes up to {} states, not {}; use sample",
                       max_gaussian_states, d));
  }
  if (family.degree > max_degree(d)) {
    refuse(fmt::format("with {} states the highest degree is {}, not {}", d, max_degree(d),
                       family.degree));
  }
  if (!family.theta.empty() || !family.eta.empty() || family.background || family.designed_drift ||
      family.coordinates != FamilyCoordinates::natural) {
    refuse("theta, eta, background, designed_drift and moment coordinates need one or two states");
  }
  for (std::size_t i = 0; i < d; ++i) {
    const auto& [lower, upper] = model.domain[i];
    for (const Expr& entry : model.diffusion[i]) refuse_jumps(entry);
    if (!lower.is_wall() && !upper.is_wall() && !model.domain[i].is_periodic()) continue;
    throw InputError(fmt::format(
        "with more than two states the projection cannot treat the {} of {}; use {}sample",
        model.domain[i].is_periodic() ? "period" : "wall", model.state[i],
        d == 3 ? "solve or " : ""));
  }
}

std::shared_ptr<const Chart> open_chart(const Problem& problem) {
  return std::make_shared<Chart>(
      make_chart(problem.model, problem.times.back() - problem.model.start));
}

class LatticeFlow final : public Flow {
 public:
  LatticeFlow(const Problem& problem, const FamilyOptions& family)
      : problem_(problem),
        states_(problem.model.dimension()),
        degree_(family.degree),
        penalty_(family.penalty.value_or(lattice_penalty)),
        chart_(open_chart(problem)),
        velocity_(problem.model, chart_),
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
  std::vector<double> stops_;
  Mesh mesh_;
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
  solver_.emplace(equation_->system(), start.time, y, options,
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
    const Matrix z = frame.from_chart(chart_coordinates(setting->chart(), points));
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
  if (degree_ == 2 || !equation_) return false;
  std::optional<Mesh> next;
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
  if (degree_ > 2) return;

  // The equation never lets an L1 error grow, so the error is at most the sum of all that was left
  // out of the rate.
  std::vector<double> bounds;
  for (const FlowState& one : states) {
    bounds.push_back(one.density ? std::min(defects_.at(one.time).second, 2.0) : 0.0);
  }
  record.datasets.push_back({"error_bound", {{"time", bounds.size()}}, bounds});
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  check(problem, family);
  return std::make_unique<LatticeFlow>(problem, family);
}

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return count_statistics(family, model.dimension());
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  check(problem, family);
  static_cast<void>(open_chart(problem));
  const std::size_t d = problem.model.dimension();
  const std::size_t size = dimension(problem.model, family);
  if (family.degree == 2) return fmt::format("{} statistics, of a Gaussian", size);
  const double nodes = Lattice::count(d, first_mesh(d, family.degree).shape);
  constexpr double matrices = 14.0;
  const double bytes = bytes_per_entry * nodes * static_cast<double>(d) +
                       matrices * sizeof(double) * std::pow(size, 2);
  return fmt::format("{} statistics on a lattice of about {} nodes or more, {:.0f} MB", size, nodes,
                     std::ceil(bytes / 1e6));
}

Densities read(const Problem& problem, const FamilyOptions& family, const Record& record) {
  const std::size_t d = problem.model.dimension();
  const auto number = [&](const char* name) { return attribute<double>(record, name); };
  const Mesh mesh{{number("spacing"), number("reach"), number("stretch")}, number("taming")};
  const auto setting = std::make_shared<const LatticeSetting>(
      open_chart(problem), Tamed(d, family.degree, mesh.taming), mesh.shape);
  const std::vector<double>& masses = values_of(record, "mass");
  Densities densities(masses.size());
  for (std::size_t k = 0; k < masses.size(); ++k) {
    std::vector<double> theta = at_output(record, "theta", k);
    if (std::isnan(theta.front())) continue;
    theta.insert(theta.begin(), 0.0);
    const AffineFrame frame{
        as_vector(at_output(record, "frame_origin", k)),
        as_vector(at_output(record, "frame_matrix", k)).reshaped(d, d).transpose()};
    Moments moments{at_output(record, "mean", k), Matrix(d, d)};
    std::ranges::copy(at_output(record, "covariance", k), moments.covariance.values().begin());
    densities[k] = std::make_shared<LatticeMember>(
        setting, frame, as_vector(theta),
        Support{values_of(record, "radius")[k], values_of(record, "log_normaliser")[k]}, masses[k],
        moments);
  }
  return densities;
}

}  // namespace

FlowEngine lattice_engine() { return {make, dimension, describe, read}; }

}  // namespace fisherflow
