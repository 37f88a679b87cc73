#include "projection/formula/q_flow.hpp"

#include <fmt/format.h>

#include <cmath>

#include "family/formula/q_family.hpp"
#include "family/formula/student.hpp"
#include "projection/formula/flow.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;

std::shared_ptr<const QFamily> q_family(const Model& model, const FamilyOptions& options,
                                        double q) {
  QFamily family{q, {{1.0, options.place}}, model.domain};
  family.terms.insert(family.terms.end(), options.statistics.begin(), options.statistics.end());
  if (options.statistics.empty()) {
    for (const Expr& term : student_statistics(model.dimension())) {
      family.terms.push_back({term, options.place});
    }
  }
  return std::make_shared<QFamily>(std::move(family));
}

/// The projected equation at one member: metric dbeta/dt = -rates / m.
struct QBalance {
  VectorXd rates;  ///< Of the means of the test functions.
  VectorXd beta_rate;
  double size = 0.0;  ///< Of the terms that were summed.
};

/// The unknowns are beta, or in moment coordinates the ordinary means of the terms. The nodes are
/// laid afresh whenever the density has moved out of their window.
class QFlow final : public FormulaFlow {
 public:
  QFlow(const Problem& problem, const FamilyOptions& options, double q)
      : FormulaFlow(problem, options), q_family_(q_family(model_, options, q)) {
    require_periodic(q_family_->terms, model_);
    const QNodes probe(q_family_, first_window(), {});
    const VectorXd lightest = probe.lightest();
    const ArrayXd masses = probe.masses(probe.base(lightest));
    const bool exist = q < 2.0 && balance(model_.start, probe, lightest, true).rates.allFinite() &&
                       std::isfinite(probe.rule().total(
                           masses * probe.table().values.colwise().norm().transpose().array()));
    metric_ = choose_metric(family_, exist);
    if (in_moments() && metric_ == FamilyMetric::fisher) {
      throw InputError(family_.place + ": moment coordinates need the moment metric");
    }
  }

  void start() override {
    if (family_.theta.empty() && family_.eta.empty()) {
      const auto [t, law] = first_law();
      return start_from(t, law);
    }
    try {
      settle(model_.start, first_window(), [&] {
        return family_.eta.empty() ? nodes_->with_theta(as_vector(family_.theta))
                                   : nodes_->with_escort_means(as_vector(family_.eta));
      });
    } catch (const NumericalError& error) {
      throw InputError(family_.place + ": " + error.what());
    }
  }

  void start_from(double t, const Rule& law) override {
    const AffineFrame bulk = AffineFrame::of_bulk(law);
    settle(t, {bulk.origin, bulk.matrix.rowwise().norm(), refinement_},
           [&] { return nodes_->nearest(law, metric_); });
  }

  [[nodiscard]] FlowState state() override {
    const VectorXd beta = beta_of(unknowns());
    const QBalance now = balance(time(), *nodes_, beta, true);
    if (!now.beta_rate.allFinite()) {
      throw NumericalError(
          fmt::format("at t = {:.6g} the projected equation has no finite rate", time()));
    }
    QWindow window = nodes_->window();
    const auto density = std::make_shared<QDensity>(q_family_, nodes_->to_gamma(beta), window);
    window.refinement *= 1.5;
    const QNodes finer(q_family_, window, flux_.kinks(time()));
    const VectorXd finer_beta = finer.from_gamma(nodes_->to_gamma(beta));
    const QBalance check = balance(time(), finer, finer_beta, false);
    // Both sets of rates in the terms of the usual nodes, and then both masses.
    const MatrixXd change =
        product(nodes_->table().mixing, AffineFrame{{}, finer.table().mixing}.inverse());
    require_agreement(now.rates, product(change, check.rates), now.size);
    require_agreement(VectorXd::Constant(1, density->mass_as_given()),
                      VectorXd::Constant(1, finer.masses(finer.base(finer_beta)).sum()), 0.01);
    FlowState result = describe(density, density->score(nodes_->to_gamma(now.beta_rate)));
    result.theta = to_vector(density->theta());
    result.eta = to_vector(density->escort_means());
    return result;
  }

  [[nodiscard]] std::string explain(const NumericalError& error) const override {
    const std::string cause = error.what();
    if (!cause.starts_with("the ODE")) return cause;
    return "the density seems to leave the family, as when a leading coefficient reaches zero: " +
           cause;
  }

  void annotate(Record& record, std::span<const FlowState> states) const override {
    using S = const FlowState&;
    const auto member = [](S s) -> const QDensity& {
      return static_cast<const QDensity&>(*s.density);
    };
    const auto along = [&](const char* name, VectorXd QWindow::*field) {
      return series(name, states, {{"state", model_.dimension()}}, [&](S s, std::size_t i) {
        return (member(s).window().*field)[static_cast<Eigen::Index>(i)];
      });
    };
    record.datasets.insert(
        record.datasets.end(),
        {series("psi", states, {}, [&](S s, std::size_t) { return member(s).psi(); }),
         along("nodes_centre", &QWindow::centre), along("nodes_width", &QWindow::widths)});
    record.attributes.push_back({"refinement", refinement_});
    add_formulas(record, states);
    annotate_q_family(record, model_, q_family_->q, metric_);
  }

 private:
  [[nodiscard]] bool in_moments() const { return family_.coordinates == FamilyCoordinates::moment; }

  [[nodiscard]] QWindow first_window() const {
    const Moments& bump = model_.initial.bumps.front();
    const ArrayXd widths = as_matrix(bump.covariance).diagonal().array().sqrt();
    const ArrayXd guess = 0.1 * as_vector(bump.mean).array().abs().max(1.0);
    return {as_vector(bump.mean), (widths > 0.0).select(widths, guess), refinement_};
  }

  /// Whether a member's own window differs from that of the nodes by a width, or a factor of 2.
  [[nodiscard]] bool is_misplaced(const VectorXd& beta) const {
    const QWindow own = nodes_->window_for(beta);
    const QWindow& used = nodes_->window();
    return ((own.centre - used.centre).array().abs() > used.widths.array()).any() ||
           ((own.widths.array() / used.widths.array()).log().abs() > std::log(2.0)).any();
  }

  /// Lays nodes, and moves them until they suit the member that `fit` finds on them.
  template <class Fit>
  void settle(double t, QWindow window, const Fit& fit) {
    constexpr int most_moves = 30;
    for (int move = 0; move < most_moves; ++move) {
      try {
        nodes_.emplace(q_family_, window, flux_.kinks(t));
      } catch (const InputError& error) {  // The statistics did suit the start.
        throw NumericalError(fmt::format("at t = {:.6g}, {}", t, error.what()));
      }
      latest_ = fit();
      if (!is_misplaced(latest_)) {
        return begin(t, to_vector(in_moments() ? nodes_->means(latest_) : latest_));
      }
      window = nodes_->window_for(latest_);
    }
    throw NumericalError(fmt::format("at t = {:.6g} no nodes suit the density", t));
  }

  /// NaN if no member has these unknowns.
  [[nodiscard]] VectorXd beta_of(std::span<const double> y) const {
    if (!in_moments()) return as_vector(y);
    const VectorXd beta = nodes_->with_means(as_vector(y), latest_);
    if (beta.allFinite()) latest_ = beta;
    return beta;
  }

  [[nodiscard]] bool outgrows_nodes(std::span<const double> y) const override {
    return is_misplaced(beta_of(y));
  }

  void resume() override {
    const VectorXd beta = beta_of(unknowns());
    const VectorXd gamma = nodes_->to_gamma(beta);
    settle(time(), nodes_->window_for(beta), [&] { return nodes_->from_gamma(gamma); });
  }

  // The test functions are the terms, divided by the base in Fisher's metric. They span the
  // constants, so the mass stays 1. If `checked`, a mean that does not exist is NaN.
  [[nodiscard]] QBalance balance(double t, const QNodes& nodes, const VectorXd& beta,
                                 bool checked) const {
    const FormulaTable& table = nodes.table();
    const double m = q_family_->exponent();
    const ArrayXd base = nodes.base(beta);
    const VectorXd masses = nodes.masses(base);
    const auto d = std::ssize(table.slopes);
    RowMajor log_slopes(d, base.size());
    for (Eigen::Index i = 0; i < d; ++i) {
      log_slopes.row(i) = -m * table.slopes[i].transpose().lazyProduct(beta).array() / base;
    }
    const Matrix coefficients = flux_.at(t, nodes.rule().nodes, to_vector(masses));
    const RowMajor velocity = FluxForm::velocity(coefficients, log_slopes);
    const bool fisher = metric_ == FamilyMetric::fisher;
    const VectorXd weights = fisher ? VectorXd(masses.array() / base) : masses;
    MatrixXd terms = MatrixXd::Zero(beta.size(), base.size());
    QBalance result;
    for (Eigen::Index i = 0; i < d; ++i) {
      const VectorXd flux = weights.cwiseProduct(velocity.row(i).transpose());
      terms += table.slopes[i] * flux.asDiagonal();
      if (fisher)
        terms += table.values * (flux.cwiseProduct(log_slopes.row(i).transpose()) / m).asDiagonal();
      const VectorXd push = weights.cwiseProduct(as_matrix(coefficients).row(i).transpose());
      if (checked) result.size += (table.slopes[i] * push.asDiagonal()).lpNorm<1>();
    }
    result.rates = terms.rowwise().sum();
    for (Eigen::Index k = 0; checked && k < beta.size(); ++k) {
      result.rates[k] = nodes.rule().total(terms.row(k));
      result.size += terms.row(k).lpNorm<1>();
    }
    Cholesky metric;
    const bool valid =
        masses.allFinite() && metric.factor(gram(table.values, 0.0 * beta, weights.array() / base));
    result.beta_rate = valid ? VectorXd(metric.solve(result.rates / -m)) : beta * std::nan("");
    return result;
  }

  bool rate(double t, std::span<const double> y, std::span<double> result) override {
    const QBalance now = balance(t, *nodes_, beta_of(y), false);
    std::ranges::copy(in_moments() ? now.rates : now.beta_rate, result.begin());
    return now.beta_rate.allFinite();
  }

  // A relative change of the base changes the log-density m times as much.
  void tolerances(std::span<const double> y, std::span<double> allowed) const override {
    const double tolerance = model_.dimension() == 1 ? 1e-10 : 1e-8;
    const double scale = in_moments() ? 1.0 : 1.0 / q_family_->exponent();
    std::ranges::fill(allowed, tolerance * scale * std::min(1.0, as_vector(y).norm()));
  }

  std::shared_ptr<const QFamily> q_family_;
  FamilyMetric metric_ = FamilyMetric::moment;
  std::optional<QNodes> nodes_;
  mutable VectorXd latest_;  ///< The beta from which the next is sought, in moment coordinates.
};

}  // namespace

std::unique_ptr<Flow> make_q_flow(const Problem& problem, const FamilyOptions& family, double q) {
  return std::make_unique<QFlow>(problem, family, q);
}

Densities read_q_densities(const Model& model, const FamilyOptions& family, const Record& record) {
  const auto members = q_family(model, family, attribute<double>(record, "q"));
  const std::vector<double>& psi = values_of(record, "psi");
  Densities densities(psi.size());
  for (std::size_t k = 0; k < psi.size(); ++k) {
    if (std::isnan(psi[k])) continue;
    VectorXd gamma(members->terms.size());
    gamma << members->exponent() + psi[k], -as_vector(at_output(record, "theta", k));
    densities[k] =
        std::make_shared<QDensity>(members, gamma / members->exponent(),
                                   QWindow{as_vector(at_output(record, "nodes_centre", k)),
                                           as_vector(at_output(record, "nodes_width", k)),
                                           attribute<double>(record, "refinement")});
  }
  return densities;
}

void annotate_q_family(Record& record, const Model& model, double q, FamilyMetric metric) {
  for (const Attribute& entry :
       {Attribute{"q", q}, Attribute{"nu", student_nu(q, model.dimension())},
        Attribute{"metric", metric == FamilyMetric::moment ? "moment" : "fisher"}}) {
    if (find_named(record.attributes, entry.name) == nullptr) record.attributes.push_back(entry);
  }
}

}  // namespace fisherflow
