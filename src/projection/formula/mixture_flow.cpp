// The projection on a mixture of fixed components, in the direct L2 metric.
#include <fmt/format.h>

#include <cmath>

#include "family/formula/mixture.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "projection/engine.hpp"
#include "projection/formula/flow.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

/// A weight below minus this is negative beyond the error of the ODE.
constexpr double weight_rounding = 1e-9;

/// Orthonormal combinations e of the components, on nodes.
struct MixtureNodes {
  MixtureNodes(const Mixture& mixture, const Surfaces& kinks, double refinement)
      : rule(mixture.rule(kinks, refinement)),
        // Nearer dependence would leave the weights fewer than half their digits.
        table(orthonormal_table(mixture.components, rule.nodes, as_vector(rule.weights), 1e-7)),
        masses(table.mixing.rowwise().sum()) {}

  TailRule rule;
  FormulaTable table;
  VectorXd masses;  ///< The integral of each e.
};

/// The unknowns are the coefficients y of e. The equation is linear: dy/dt is the part of B y that
/// keeps the mass, where B_ij is the integral of grad e_i . (push e_j - spread grad e_j).
class MixtureFlow final : public FormulaFlow {
 public:
  MixtureFlow(const Problem& problem, const FamilyOptions& family) : FormulaFlow(problem, family) {
    if (model_.dimension() > max_projection_dimension) {
      throw InputError(fmt::format("{}: a mixture takes up to {} states, not {}", family.place,
                                   max_projection_dimension, model_.dimension()));
    }
    const std::vector<double>& weights = family.theta;
    if (!weights.empty() && (weights.size() != family.components.size() ||
                             !(std::abs(as_vector(weights).sum() - 1.0) < 1e-6))) {
      throw InputError(fmt::format("{}: there must be {} weights, and their sum must be 1",
                                   family.place, family.components.size()));
    }
    require_periodic(family.components, model_);
    mixture_ = std::make_shared<Mixture>(family.components, model_.domain);
    lay_nodes();
  }

  [[nodiscard]] std::size_t nodes() const { return nodes_->rule.weights.size(); }

  void start() override {
    const InitialLaw& initial = model_.initial;
    if (!family_.theta.empty()) {
      lay_nodes();
      const MatrixXd back = AffineFrame{{}, nodes_->table.mixing}.inverse();
      return begin_with_mass(model_.start, product(back.transpose(), as_vector(family_.theta)));
    }
    if (initial.kind == InitialLaw::Kind::point)
      return start_from(model_.start, initial_rule(initial));
    Rule law = mixture_->rule(surfaces_of(initial.density), refinement_, {initial.panels});
    const Matrix heights = values_at({initial.density}, law.nodes);
    for (std::size_t n = 0; n < law.weights.size(); ++n) {
      law.weights[n] *= std::isfinite(heights(0, n)) ? heights(0, n) : 0.0;
    }
    start_from(model_.start, law);
  }

  void start_from(double t, const Rule& law) override {
    lay_nodes();
    const Matrix values = values_at(expressions_of(mixture_->components), law.nodes);
    const VectorXd y =
        product(nodes_->table.mixing, product(as_matrix(values), as_vector(law.weights)));
    // No mixture of mass 1 has a norm below 1 / |masses|.
    if (y.norm() * nodes_->masses.norm() < 1e-2) {
      throw NumericalError(
          fmt::format("at t = {:.6g} the density lies where the components have no mass", t));
    }
    begin_with_mass(t, y);
  }

  [[nodiscard]] FlowState state() override {
    if (!is_checked_) check_nodes();
    const auto y = as_vector(unknowns());
    const MatrixXd& mixing = nodes_->table.mixing;
    const auto density = std::make_shared<MixtureDensity>(mixture_, product(mixing.transpose(), y));
    const Expr p = density->formula();
    const Expr rate = combination(expressions_of(mixture_->components),
                                  product(mixing.transpose(), product(generator(time()), y)));
    FlowState result = describe(density, rate / p);
    const Expr gap = flux_.true_rate(p) - rate;
    result.residual =
        std::sqrt(nodes_->rule.mean(values_at({gap * gap}, nodes_->rule.nodes, time()).row(0))) /
        y.norm();
    result.theta = to_vector(density->weights());
    result.eta = to_vector(product(AffineFrame{{}, mixing}.inverse(), y));
    return result;
  }

  void annotate(Record& record, std::span<const FlowState> states) const override {
    using S = const FlowState&;
    const auto least = [](S s, std::size_t = 0) { return std::ranges::min(s.theta); };
    const Dataset negative = series("negative_mass", states, {}, [](S s, std::size_t) {
      return static_cast<const MixtureDensity&>(*s.density).negative_mass();
    });
    record.datasets.insert(record.datasets.end(),
                           {series("least_weight", states, {}, least), negative});
    add_formulas(record, states);
    for (Dataset& dataset : record.datasets) {
      if (dataset.name != "components") continue;
      auto& texts = std::get<std::vector<std::string>>(dataset.values);
      for (std::size_t k = 0; k < texts.size(); ++k) {
        texts[k] = to_string(mixture_->components[k].expr, model_.state);
      }
    }
    std::optional<double> first;
    double lowest = 0.0;
    double most = 0.0;
    for (std::size_t k = 0; k < states.size(); ++k) {
      if (!states[k].density || least(states[k]) >= -weight_rounding) continue;
      first = first.value_or(states[k].time);
      lowest = std::min(lowest, least(states[k]));
      most = std::max(most, std::get<std::vector<double>>(negative.values)[k]);
    }
    if (!first) return;
    const std::string effect =
        most > 0.0 ? fmt::format("the density has a negative mass of up to {:.1e}", most)
                   : "the density stays positive";
    record.attributes.push_back(
        {"warning", fmt::format("weights are negative, first at t = {:.6g} and down to {:.3g}; {}",
                                *first, lowest, effect)});
  }

 private:
  void lay_nodes() {
    if (laid_for_ == refinement_) return;
    nodes_.emplace(*mixture_, flux_.kinks(model_.start), refinement_);
    laid_for_ = refinement_;
    generator_time_.reset();
    is_checked_ = false;
  }

  /// From the point of mass 1 that is nearest to `y`.
  void begin_with_mass(double t, const VectorXd& y) {
    const VectorXd& masses = nodes_->masses;
    begin(t, to_vector(y + masses * (1.0 - masses.dot(y)) / masses.squaredNorm()));
  }

  [[nodiscard]] MatrixXd weak_form(double t, const MixtureNodes& nodes) const {
    const FormulaTable& table = nodes.table;
    const auto volumes = as_vector(nodes.rule.weights);
    const VectorXd presence =
        volumes.cwiseProduct(table.values.colwise().squaredNorm().transpose());
    const Matrix coefficients = flux_.at(t, nodes.rule.nodes, to_vector(presence));
    const auto weighted = [&](Eigen::Index row) -> VectorXd {
      return volumes.cwiseProduct(as_matrix(coefficients).row(row).transpose());
    };
    const auto d = std::ssize(table.slopes);
    MatrixXd sum = MatrixXd::Zero(table.mixing.rows(), table.mixing.rows());
    for (Eigen::Index i = 0; i < d; ++i) {
      MatrixXd flux = table.values * weighted(i).asDiagonal();
      for (Eigen::Index j = 0; j < d; ++j) {
        flux -= table.slopes[j] * weighted(d * (i + 1) + j).asDiagonal();
      }
      sum += outer(table.slopes[i], flux);
    }
    return sum;
  }

  [[nodiscard]] const MatrixXd& generator(double t) {
    if (!generator_time_ || (varies_ && *generator_time_ != t)) {
      const VectorXd normal = nodes_->masses.normalized();
      generator_ = weak_form(t, *nodes_);
      generator_ -= product(normal, product(normal.transpose(), generator_));
      generator_time_ = t;
    }
    return generator_;
  }

  void check_nodes() {
    const MixtureNodes finer(*mixture_, flux_.kinks(time()), 1.5 * refinement_);
    const MatrixXd usual = weak_form(time(), *nodes_);
    require_agreement(usual.reshaped(), weak_form(time(), finer).reshaped(), usual.norm());
    is_checked_ = !varies_;
  }

  bool rate(double t, std::span<const double> y, std::span<double> result) override {
    std::ranges::copy(VectorXd(product(generator(t), as_vector(y))), result.begin());
    return true;
  }

  void tolerances(std::span<const double> y, std::span<double> allowed) const override {
    std::ranges::fill(allowed, 1e-11 * as_vector(y).norm());
  }

  bool varies_ = model_.depends_on_time();
  std::shared_ptr<const Mixture> mixture_;
  std::optional<MixtureNodes> nodes_;
  double laid_for_ = 0.0;
  bool is_checked_ = false;
  MatrixXd generator_;
  std::optional<double> generator_time_;
};

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  return std::make_unique<MixtureFlow>(problem, family);
}

std::size_t dimension(const Model& /*model*/, const FamilyOptions& family) {
  return family.components.size();
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  return fmt::format("{} components on {} nodes or more", family.components.size(),
                     MixtureFlow(problem, family).nodes());
}

Densities read(const Problem& problem, const FamilyOptions& family, const Record& record) {
  const auto mixture = std::make_shared<const Mixture>(family.components, problem.model.domain);
  Densities densities(values_of(record, "least_weight").size());
  for (std::size_t k = 0; k < densities.size(); ++k) {
    const std::vector<double> weights = at_output(record, "theta", k);
    if (std::isnan(weights.front())) continue;
    densities[k] = std::make_shared<MixtureDensity>(mixture, as_vector(weights));
  }
  return densities;
}

}  // namespace

FlowEngine mixture_engine() { return {make, dimension, describe, read}; }

}  // namespace fisherflow
