// The flow of Student's t on the whole space, and the choice between it and that of a q-family.
#include <fmt/format.h>

#include <cmath>

#include "family/formula/student.hpp"
#include "projection/engine.hpp"
#include "projection/formula/flow.hpp"
#include "projection/formula/q_flow.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;

constexpr double default_nu = 5.0;
constexpr std::size_t max_student_states = 6;

/// Seen in z: the rates of the centre and of the scale matrix.
struct StudentMotion {
  VectorXd shift;
  MatrixXd stretch;
  double size = 0.0;  ///< Of the terms that were summed.

  [[nodiscard]] VectorXd joined() const { return as_vector(join_triangle(shift, stretch)); }
};

/// The product of a small triangular matrix and long rows.
RowMajor mixed(const MatrixXd& matrix, const RowMajor& rows) {
  RowMajor result = RowMajor::Zero(rows.rows(), rows.cols());
  for (Eigen::Index i = 0; i < rows.rows(); ++i) {
    for (Eigen::Index j = 0; j < rows.rows(); ++j) {
      if (matrix(i, j) != 0.0) result.row(i) += matrix(i, j) * rows.row(j);
    }
  }
  return result;
}

/// The unknowns are the centre and the triangular factor of the scale matrix, so the nodes stay
/// fixed in z and the metric is known in closed form.
class StudentFlow final : public FormulaFlow {
 public:
  StudentFlow(const Problem& problem, const FamilyOptions& family, double nu)
      : FormulaFlow(problem, family), nu_(nu), states_(model_.dimension()) {
    lay_nodes();
    const bool exist =
        nu_ > 2.0 && motion(model_.start, probe(), nodes_, true).joined().allFinite();
    metric_ = choose_metric(family_, exist);
  }

  void start() override {
    if (!family_.theta.empty() || !family_.eta.empty())
      return begin_at(model_.start, given_start());
    if (model_.initial.kind != InitialLaw::Kind::density) {
      auto [t, frame] = spread_start(states_ <= 3 ? 1e-6 : 1e-4);
      frame.matrix *= gaussian_scale();
      return begin_at(t, frame);
    }
    const auto [t, law] = first_law();
    start_from(t, law);
  }

  void start_from(double t, const Rule& law) override {
    begin_at(t, StudentDensity::nearest(law, nu_, metric_).frame());
  }

  [[nodiscard]] FlowState state() override {
    const UserFrame frame = split_triangle(unknowns(), states_);
    const StudentMotion now = motion(time(), frame, nodes_, true);
    require_rates(now);
    const TailRule finer = standard_nodes(time(), frame, 1.5);
    require_agreement(now.joined(), motion(time(), frame, finer, false).joined(), now.size);
    const auto density = std::make_shared<StudentDensity>(nu_, frame);
    FlowState result = describe(density, density->score(now.shift, now.stretch));
    const StudentT::Natural natural = density->law().natural();
    MatrixXd quadratic = -2.0 * as_matrix(natural.quadratic);
    quadratic.diagonal() /= 2.0;
    result.theta = join_triangle(as_vector(natural.linear), quadratic);
    result.eta = join_triangle(
        frame.origin, outer(frame.matrix, frame.matrix) + outer(frame.origin, frame.origin));
    return result;
  }

  void annotate(Record& record, std::span<const FlowState> states) const override {
    using S = const FlowState&;
    const auto law = [](S s) { return static_cast<const StudentDensity&>(*s.density).law(); };
    const Dimension state{"state", states_};
    record.datasets.insert(
        record.datasets.end(),
        {series("location", states, {state},
                [&](S s, std::size_t i) { return law(s).location[i]; }),
         series("scale_factor", states, {state, {"state_2", states_}},
                [&](S s, std::size_t k) { return law(s).factor.values()[k]; }),
         series("psi", states, {}, [&](S s, std::size_t) { return law(s).natural().psi; })});
    add_formulas(record, states);
    annotate_q_family(record, model_, student_q(nu_, states_), metric_);
  }

 private:
  /// The nodes of the standard law, split along the kinks of the coefficients.
  [[nodiscard]] TailRule standard_nodes(double t, const UserFrame& frame, double more) const {
    return radial_rule(states_, nu_, more * refinement_, frame.pull_back(flux_.kinks(t)));
  }

  void lay_nodes() {
    if (laid_for_ != refinement_) nodes_ = radial_rule(states_, nu_, refinement_, {});
    laid_for_ = refinement_;
  }

  /// A member on which to try whether integrals exist.
  [[nodiscard]] UserFrame probe() const {
    if (model_.initial.kind == InitialLaw::Kind::point) return spread_start().second;
    const Moments& bump = model_.initial.bumps.front();
    return UserFrame::of(as_vector(bump.mean), as_matrix(bump.covariance));
  }

  /// The scale of the member nearest to N(0, I). In Fisher's metric it makes the mean of
  /// (nu + d) r^2 / (nu scale^2 + r^2) equal to d, which EM's iteration finds.
  [[nodiscard]] double gaussian_scale() const {
    constexpr int rounds = 100;
    if (metric_ == FamilyMetric::moment) return std::sqrt((nu_ - 2.0) / nu_);
    const Rule radii = piecewise_rule({{0.0, 0.1, 0.4, 1.0, 2.0, 4.0, 7.0, 11.0}}, 16, {});
    const auto d = static_cast<double>(states_);
    const ArrayXd r2 = as_vector(radii.nodes.row(0)).array().square();
    const ArrayXd chi =
        as_vector(radii.weights).array() * (0.5 * ((d - 1.0) * r2.log() - r2)).exp();
    double variance = 1.0;
    for (int round = 0; round < rounds; ++round) {
      const ArrayXd weights = chi / (nu_ * variance + r2);
      variance = (weights * r2).sum() / (d * weights.sum());
    }
    return std::sqrt(variance);
  }

  [[nodiscard]] UserFrame given_start() const {
    const bool natural = !family_.theta.empty();
    const auto [first, triangle] = split_triangle(natural ? family_.theta : family_.eta, states_);
    MatrixXd second = triangle + triangle.transpose();
    try {
      if (natural) {
        const StudentT::Natural given{to_vector(first), to_matrix(-0.5 * second)};
        return StudentDensity(StudentT::from_natural(nu_, given)).frame();
      }
      second.diagonal() /= 2.0;
      return UserFrame::of(first, second - outer(first, first));
    } catch (const NumericalError& error) {
      throw InputError(fmt::format("{}: this {} is that of no t law: {}", family_.place,
                                   natural ? "theta" : "eta", error.what()));
    }
  }

  void begin_at(double t, const UserFrame& frame) {
    lay_nodes();
    begin(t, join_triangle(frame.origin, frame.matrix));
  }

  void require_rates(const StudentMotion& motion) const {
    if (motion.joined().allFinite()) return;
    throw NumericalError(fmt::format(
        "at t = {:.6g} the projected equation has no finite rate: the coefficients grow too fast "
        "for tails with nu = {:g}",
        time(), nu_));
  }

  // The test functions are h z and h z z^T, where h is 1 in the moment metric and the weight
  // w = (nu + d) / (nu + |z|^2) in Fisher's. Their means change at E[grad(test) . J]. This gives
  // the terms of those means, with a row for each test, and adds to the `size` of J.
  [[nodiscard]] RowMajor terms(double t, const UserFrame& frame, const MatrixXd& back,
                               const Matrix& nodes, std::span<const double> weights,
                               double& size) const {
    const auto row = [](const auto& table, Eigen::Index i) {
      return table.row(i).transpose().array();
    };
    const auto z = as_matrix(nodes);
    const Eigen::Index n = z.rows();
    const auto d = static_cast<double>(n);
    ArrayXd squares = ArrayXd::Zero(z.cols());
    for (Eigen::Index i = 0; i < n; ++i) squares += row(z, i).square();
    const ArrayXd w = (nu_ + d) / (nu_ + squares);
    const Matrix coefficients = flux_.at(t, frame.to_states(nodes), weights);
    const RowMajor slopes = mixed(back.transpose(), z * (-w).matrix().asDiagonal());
    const RowMajor velocity = mixed(back, FluxForm::velocity(coefficients, slopes));

    const bool fisher = metric_ == FamilyMetric::fisher;
    const ArrayXd h = as_vector(weights).array() * (fisher ? w : ArrayXd::Ones(w.size()));
    ArrayXd bend = ArrayXd::Zero(z.cols());
    for (Eigen::Index i = 0; fisher && i < n; ++i) {
      bend -= 2.0 / (nu_ + d) * h * w * row(z, i) * row(velocity, i);
    }
    RowMajor result(n * (n + 3) / 2, z.cols());
    for (Eigen::Index i = 0, next = n; i < n; ++i) {
      result.row(i) = h * row(velocity, i) + bend * row(z, i);
      for (Eigen::Index j = 0; j <= i; ++j) {
        result.row(next++) = row(result, i) * row(z, j) + h * row(velocity, j) * row(z, i);
      }
      const auto rows = as_matrix(coefficients);
      size +=
          back(i, i) * (h * (row(rows, i).abs() + back(i, i) * row(rows, n * (i + 1) + i))).sum();
    }
    return result;
  }

  /// If `checked`, a mean that does not exist is NaN.
  [[nodiscard]] StudentMotion motion(double t, const UserFrame& frame, const TailRule& usual,
                                     bool checked) const {
    constexpr Eigen::Index block = 512;  // All the tables of a block stay in cache.
    std::optional<TailRule> split;
    if (&usual == &nodes_ && has_kinks_) split = standard_nodes(t, frame, 1.0);
    const TailRule& rule = split ? *split : usual;
    const MatrixXd back = frame.inverse();
    std::vector<TailSum> sums(states_ * (states_ + 3) / 2);
    double size = 0.0;
    for (Eigen::Index first = 0; first < std::ssize(rule.weights); first += block) {
      const Eigen::Index count = std::min(block, std::ssize(rule.weights) - first);
      Matrix nodes(states_, count);
      for (std::size_t i = 0; i < states_; ++i)
        std::copy_n(&rule.nodes.row(i)[first], count, nodes.row(i).begin());
      const RowMajor part =
          terms(t, frame, back, nodes, std::span(rule.weights).subspan(first, count), size);
      for (Eigen::Index k = 0; k < part.rows(); ++k) {
        if (checked) {
          sums[k].add(part.row(k), rule.far, first);
        } else {
          sums[k].sum += part.row(k).sum();
        }
      }
    }
    std::vector<double> means;
    std::ranges::transform(sums, std::back_inserter(means), &TailSum::value);
    const auto [shift, triangle] = split_triangle(means, states_);
    StudentMotion result{shift, triangle.selfadjointView<Eigen::Lower>(), size};
    const bool fisher = metric_ == FamilyMetric::fisher;
    const auto d = static_cast<double>(states_);
    // The metric is k on shifts, and (k tr E^2 - (tr E)^2 / (nu + d + 2)) / 2 on stretches E.
    const double k = (nu_ + d) / (nu_ + d + 2.0);
    if (fisher) result.stretch.diagonal().array() += result.stretch.trace() / nu_;
    result.shift /= fisher ? k : 1.0;
    result.stretch *= fisher ? 1.0 / k : (nu_ - 2.0) / nu_;
    return result;
  }

  bool rate(double t, std::span<const double> y, std::span<double> result) override {
    return rate_on(nodes_, t, y, result);
  }

  // Newton's method needs only a rough Jacobian, so with many states it is differenced on few
  // nodes.
  [[nodiscard]] decltype(OdeSystem::jacobian) jacobian() override {
    if (states_ <= 3) return {};
    return [this, few = radial_rule(states_, nu_, 0.3, {})](double t, std::span<const double> y,
                                                            std::span<const double> /*rate*/,
                                                            std::span<double> result) {
      std::vector<double> steps(y.size());
      std::vector<double> base(y.size());
      tolerances(y, steps);
      bool valid = rate_on(few, t, y, base);
      for (std::size_t k = 0; valid && k < y.size(); ++k) {
        std::vector<double> moved(y.begin(), y.end());
        moved[k] += steps[k];
        const std::span column = result.subspan(k * y.size(), y.size());
        valid = rate_on(few, t, moved, column);
        for (std::size_t i = 0; i < y.size(); ++i) column[i] = (column[i] - base[i]) / steps[k];
      }
      return valid;
    };
  }

  bool rate_on(const TailRule& rule, double t, std::span<const double> y,
               std::span<double> result) const {
    const UserFrame frame = split_triangle(y, states_);
    if (!(frame.matrix.diagonal().array() > 0.0).all()) return false;
    const StudentMotion now = motion(t, frame, rule, false);
    MatrixXd triangle = now.stretch.triangularView<Eigen::Lower>();
    triangle.diagonal() /= 2.0;
    std::ranges::copy(
        join_triangle(product(frame.matrix, now.shift), product(frame.matrix, triangle)),
        result.begin());
    return true;
  }

  void tolerances(std::span<const double> y, std::span<double> allowed) const override {
    const double tolerance = states_ <= 2 ? 1e-10 : states_ <= 3 ? 1e-8 : 1e-6;
    const VectorXd widths = split_triangle(y, states_).matrix.diagonal().cwiseAbs();
    const std::vector<double> scales = join_triangle(widths, widths.replicate(1, widths.size()));
    for (std::size_t k = 0; k < y.size(); ++k) {
      allowed[k] = tolerance * scales[k] + 1e-14 * std::abs(y[k]);
    }
  }

  double nu_;
  std::size_t states_;
  bool has_kinks_ = states_ <= 2 && flux_.kinks(model_.start) != nullptr;
  FamilyMetric metric_ = FamilyMetric::moment;
  TailRule nodes_;
  double laid_for_ = 0.0;
};

/// Whether the family is Student's t itself, with no bound to cut it.
bool is_whole_t(const Model& model, const FamilyOptions& family) {
  return family.statistics.empty() && std::ranges::all_of(model.domain, [](const Range& range) {
           return std::isinf(range.lower.at) && std::isinf(range.upper.at);
         });
}

double nu_of(const Model& model, const FamilyOptions& family) {
  if (family.degrees_of_freedom || !family.q) return family.degrees_of_freedom.value_or(default_nu);
  return student_nu(*family.q, model.dimension());
}

double q_of(const Model& model, const FamilyOptions& family) {
  return family.q.value_or(student_q(nu_of(model, family), model.dimension()));
}

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return family.statistics.empty() ? student_statistics(model.dimension()).size()
                                   : family.statistics.size();
}

void check(const Model& model, const FamilyOptions& family) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError(family.place + ": " + cause);
  };
  const bool whole = is_whole_t(model, family);
  const std::size_t most = whole ? max_student_states : max_projection_dimension;
  if (model.dimension() > most) {
    refuse(fmt::format("{} takes up to {} states, not {}",
                       whole ? "Student's t" : "a student family with statistics or bounds", most,
                       model.dimension()));
  }
  if (!(q_of(model, family) > 1.0)) refuse("q must be above 1, which gives heavy tails");
  if (whole && !(nu_of(model, family) > 0.0)) {
    refuse(fmt::format("the family cannot be normalised: with {} states, q must be below {:.6g}",
                       model.dimension(), student_q(0.0, model.dimension())));
  }
  const std::size_t given = family.theta.size() + family.eta.size();
  if (given != 0 && given != dimension(model, family)) {
    refuse(fmt::format("the start needs {} numbers, not {}", dimension(model, family), given));
  }
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  check(model, family);
  if (!is_whole_t(model, family)) return make_q_flow(problem, family, q_of(model, family));
  return std::make_unique<StudentFlow>(problem, family, nu_of(model, family));
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  Record record;
  make(problem, family)->annotate(record, {});
  return fmt::format("{} statistics, q = {:.6g}, in the {} metric",
                     dimension(problem.model, family), q_of(problem.model, family),
                     attribute<std::string>(record, "metric"));
}

Densities read(const Problem& problem, const FamilyOptions& family, const Record& record) {
  const Model& model = problem.model;
  if (!is_whole_t(model, family)) return read_q_densities(model, family, record);
  Densities densities(values_of(record, "psi").size());
  for (std::size_t k = 0; k < densities.size(); ++k) {
    StudentT law{attribute<double>(record, "nu"), at_output(record, "location", k),
                 Matrix(model.dimension(), model.dimension())};
    std::ranges::copy(at_output(record, "scale_factor", k), law.factor.values().begin());
    if (!std::isnan(law.location.front())) densities[k] = std::make_shared<StudentDensity>(law);
  }
  return densities;
}

}  // namespace

FlowEngine student_engine() { return {make, dimension, describe, read}; }

}  // namespace fisherflow
