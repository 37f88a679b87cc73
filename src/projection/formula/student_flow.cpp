// The flow of Student's t on the whole space.
#include <fmt/format.h>

#include <cmath>

#include "family/formula/student.hpp"

#include "projection/formula/flow.hpp"
#include "projection/formula/q_flow.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;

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
    const AffineFrame frame = split_triangle(unknowns(), states_);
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
  [[nodiscard]] TailRule standard_nodes(double t, const AffineFrame& frame, double more) const {
    return radial_rule(states_, nu_, more * refinement_, frame.pull_back(flux_.kinks(t)));
  }

  void lay_nodes() {
    if (laid_for_ != refinement_) nodes_ = radial_rule(states_, nu_, refinement_, {});
    laid_for_ = refinement_;
  }

  /// A member on which to try whether integrals exist.
  [[nodiscard]] AffineFrame probe() const {
    if (model_.initial.kind == InitialLaw::Kind::point) return spread_start().second;
    const Moments& bump = model_.initial.bumps.front();
    return AffineFrame::of(as_vector(bump.mean), as_matrix(bump.covariance));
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

  [[nodiscard]] AffineFrame given_start() const {
    const bool natural = !family_.theta.empty();
    const auto [first, triangle] = split_triangle(natural ? family_.theta : family_.eta, states_);
    MatrixXd second = triangle + triangle.transpose();
    try {
      if (natural) {
        const StudentT::Natural given{to_vector(first), to_matrix(-0.5 * second)};
        return StudentDensity(StudentT::from_natural(nu_, given)).frame();
      }
      second.diagonal() /= 2.0;
      return AffineFrame::of(first, second - outer(first, first));
    } catch (const NumericalError& error) {
      throw InputError(fmt::format("{}: this {} is that of no t law: {}", family_.place,
                                   natural ? "theta" : "eta", error.what()));
    }
  }

  void begin_at(double t, const AffineFrame& frame) {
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
  [[nodiscard]] RowMajor terms(double t, const AffineFrame& frame, const MatrixXd& back,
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
  [[nodiscard]] StudentMotion motion(double t, const AffineFrame& frame, const TailRule& usual,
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
    const AffineFrame frame = split_triangle(y, states_);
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

}  // namespace

std::unique_ptr<Flow> make_student_flow(const Problem& problem, const FamilyOptions& family,
                                        double nu) {
  return std::make_unique<StudentFlow>(problem, family, nu);
}

}  // namespace fisherflow
