// A fixed family does not depend on the frame, which only says where the nodes are. So a member
// moves to new nodes unchanged, whenever it has shifted, spread or shrunk.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "family/affine_frame.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "model/bumps.hpp"
#include "projection/fixed/far_field.hpp"
#include "projection/tensor/fitter.hpp"
#include "projection/tensor/layout.hpp"

namespace fisherflow {
namespace {

// A box grows until its rim holds less than this, so that it stands for the whole domain.
constexpr double quiet_rim = 1e-13;
constexpr double most_reach = 1e4;
constexpr double reach_growth = 1.5;

// A member outgrows its frame by a shift of so many deviations, or such a factor in a variance.
constexpr double most_shift = 2.0;
constexpr double most_stretch = 4.0;

/// A member as its frame sees it.
struct Shape {
  Moments moments;
  double rim = 0.0;
  double log_normaliser = 0.0;
};

double uncorrelated_share(const Matrix& covariance) {
  if (covariance.rows() == 1) return 1.0;
  return 1.0 - covariance(0, 1) * covariance(0, 1) / (covariance(0, 0) * covariance(1, 1));
}

VectorXd after_one(const std::vector<double>& values) {
  VectorXd all(values.size() + 1);
  all << 1.0, as_vector(values);
  return all;
}

class FixedFitter final : public Fitter {
 public:
  FixedFitter(const ChartCoefficients& coefficients, FixedFamily family, FamilyOptions options)
      : model_(coefficients.model()),
        chart_(coefficients.chart()),
        fixed_(std::move(family)),
        options_(std::move(options)) {}

  Placement fit(Start start, const Resolution& resolution) override {
    wrap(start.law);
    const Moments moments = moments_of(start.law);
    lay_out(moments, resolution, reach_for(start.law, frame_for(moments), resolution.reach));
    for (;; lay_out(moments, resolution, reach_growth * family().basis().reach)) {
      fit_here(start);
      if (!needs_wider_box()) return settle();
    }
  }

  Placement place(const Start& start, const Resolution& resolution) override {
    if (options_.theta.empty()) return place_eta(start, resolution);
    const Rule law = in_chart(*chart_, initial_rule(law_of_theta()));
    carry(options_.theta, {}, moments_of(law), resolution);
    if (turns_upward(now_.theta)) reject_theta();
    return settle();
  }

  Placement refit(const TensorMember& density, const VectorXd& theta, double /*t*/,
                  const Resolution& resolution) override {
    carry(density.theta(), fixed().centring(), chart_moments(theta), resolution);
    return settle();
  }

  [[nodiscard]] bool is_outgrown(double /*t*/, const MovingFrame& /*frame*/,
                                 const VectorXd& theta) const override {
    const Shape shape = shape_of(theta);
    if (far_->turns_upward(theta, shape.log_normaliser)) return true;
    if (shape.rim > 100.0 * std::max(first_.rim, quiet_rim)) return true;
    const auto& [mean, covariance] = shape.moments;
    for (std::size_t i = 0; i < mean.size(); ++i) {
      if (chart_->domain[i].is_periodic()) continue;
      const double stretch = covariance(i, i) / first_.moments.covariance(i, i);
      if (std::abs(mean[i] - first_.moments.mean[i]) > most_shift ||
          std::max(stretch, 1.0 / stretch) > most_stretch) {
        return true;
      }
    }
    return most_stretch * uncorrelated_share(covariance) <
           uncorrelated_share(first_.moments.covariance);
  }

  void check(double t, const VectorXd& theta) const override {
    if (turns_upward(theta)) {
      throw LeavesFamily(fmt::format(
          "the density leaves the family at t = {:.6g}: its exponent turns upward far out, as when "
          "the leading coefficient reaches zero, so that it cannot be normalised",
          t));
    }
    if (const double rim = shape_of(theta).rim; rim > most_rim_mass) {
      throw LeavesFamily(fmt::format(
          "the density leaves the family at t = {:.6g}: its tails are too heavy, with a mass of "
          "{:.1e} on the rim of the widest box",
          t, rim));
    }
  }

  void report(FlowState& state) const override {
    const VectorXd theta = fixed().recentred(state.theta);
    const VectorXd eta = change_of_centring(fixed_, {}, fixed().centring()) * after_one(state.eta);
    state.theta.assign(theta.begin() + 1, theta.end());
    state.eta.assign(eta.begin() + 1, eta.end());
  }

 private:
  [[nodiscard]] const TensorFamily& family() const { return *now_.family; }
  [[nodiscard]] const FixedStatistics& fixed() const { return *family().basis().fixed; }

  [[nodiscard]] MovingFrame frame_for(const Moments& moments) const {
    return window_frame(*chart_, moments, fixed_.limits.empty());
  }

  void wrap(Rule& law) const {
    for (std::size_t i = 0; i < chart_->maps.size(); ++i) {
      const AxisMap& map = chart_->maps[i];
      if (map.kind != AxisMap::Kind::periodic) continue;
      for (double& y : law.nodes.row(i)) y -= map.scale * std::floor((y - map.origin) / map.scale);
    }
  }

  [[nodiscard]] static double reach_for(const Rule& law, const MovingFrame& frame, double reach) {
    const Matrix z = frame.from_chart(law.nodes);
    for (std::size_t n = 0; n < z.columns(); ++n) {
      for (std::size_t i = 0; i < z.rows() && law.weights[n] > quiet_rim; ++i) {
        reach = std::clamp(std::abs(z(i, n)), reach, most_reach);
      }
    }
    return reach;
  }

  void lay_out(const Moments& moments, const Resolution& resolution, double reach) {
    const MovingFrame frame = frame_for(moments);
    const Basis basis = fixed_basis(fixed_, *chart_, frame, reach);
    now_ = {std::make_shared<TensorFamily>(basis, resolution.nodes, options_.penalty.value_or(0.0),
                                           false),
            std::make_shared<TensorSetting>(chart_, basis, resolution.fine_nodes()), frame};
    far_.emplace(family(), *chart_, frame);
    const Matrix& z = family().nodes().z;
    rim_ = VectorXd::NullaryExpr(family().nodes().weights.size(),
                                 [&](Eigen::Index n) { return basis.on_rim(z, n) ? 1.0 : 0.0; });
  }

  [[nodiscard]] Shape shape_of(const VectorXd& theta) const {
    const Nodes& nodes = family().nodes();
    const Weighing weighing = nodes.weigh(theta);
    return {moments_of({nodes.z, to_vector(weighing.masses)}), rim_.dot(weighing.masses),
            weighing.log_normaliser};
  }

  [[nodiscard]] Moments chart_moments(const VectorXd& theta) const {
    const VectorXd masses = family().nodes().weigh(theta).masses;
    return moments_of({now_.frame.to_chart(family().nodes().z), {masses.begin(), masses.end()}});
  }

  [[nodiscard]] bool turns_upward(const VectorXd& theta) const {
    return far_->turns_upward(theta, family().nodes().weigh(theta).log_normaliser);
  }

  [[nodiscard]] bool needs_wider_box() const {
    const auto is_at_reach = [this](const BasisAxis& axis) {
      const double reach = family().basis().reach;
      return axis.lower.at == -reach || axis.upper.at == reach;
    };
    return family().basis().reach < most_reach &&
           std::ranges::any_of(family().basis().axes, is_at_reach) &&
           shape_of(now_.theta).rim > quiet_rim && !turns_upward(now_.theta);
  }

  [[nodiscard]] Placement settle() {
    first_ = shape_of(now_.theta);
    return now_;
  }

  /// Puts the member with these parameters, for this centring, on nodes that suit it.
  void carry(const std::vector<double>& theta, Centring centring, const Moments& moments,
             const Resolution& resolution) {
    for (double reach = resolution.reach; true; reach *= reach_growth) {
      lay_out(moments, resolution, reach);
      const MatrixXd change = change_of_centring(fixed_, centring, fixed().centring());
      const Eigen::Index size = std::ssize(theta);
      now_.theta =
          family().from_basis(change.bottomRightCorner(size, size).transpose() * as_vector(theta));
      if (!needs_wider_box()) return;
    }
  }

  void fit_here(const Start& start) {
    constexpr double same_means = 1e-7;
    const Nodes& nodes = family().nodes();
    const VectorXd means = means_in_box(family().basis(), now_.frame, start.law, start.time);
    // A Gaussian may be a member on the very edge of the family, which a fit would just miss.
    now_.theta = family().reference();
    const VectorXd gap =
        family().from_basis_means(means) - nodes.values() * nodes.weigh(now_.theta).masses;
    if (gap.cwiseAbs().maxCoeff() < same_means && !turns_upward(now_.theta)) return;
    try {
      now_.theta = family().fit(means);
    } catch (const NumericalError&) {
      refuse_if_empty();
      throw LeavesFamily(fmt::format(
          "at t = {:.6g} no member of the family could be fitted: the law's moments cannot be "
          "attained, or only just",
          start.time));
    }
    if (!turns_upward(now_.theta)) return;
    refuse_if_empty();
    throw LeavesFamily(fmt::format(
        "at t = {:.6g} the law's moments cannot be attained in the family: the exponent that has "
        "them turns upward far out, so that it cannot be normalised",
        start.time));
  }

  void refuse_if_empty() const {
    if (far_->can_fall_off()) return;
    throw InputError(fmt::format(
        "{}: {} cannot be normalised: no combination of its statistics falls off in every "
        "direction; add a statistic that does, a background, or bounds to the domain",
        options_.place, member_name(options_)));
  }

  [[noreturn]] void reject_theta() const {
    throw InputError(fmt::format("{}.theta: the density with these parameters cannot be normalised",
                                 options_.place));
  }

  [[nodiscard]] InitialLaw law_of_theta() const {
    Expr exponent = fixed_.log_background.expr;
    for (std::size_t k = 0; k < options_.theta.size(); ++k) {
      exponent = exponent + options_.theta[k] * fixed_.statistics[k].expr;
    }
    try {
      double top = -std::numeric_limits<double>::infinity();
      for (const Bump& bump : find_bumps(call(Function::exp, {exponent}), model_.domain)) {
        top = std::max(top, Program({exponent}).at(0.0, bump.centre)[0]);
      }
      if (!std::isfinite(top)) reject_theta();
      return density_law({call(Function::exp, {exponent - top})}, model_.domain);
    } catch (const InputError&) {
      reject_theta();
    }
  }

  /// Takes from eta whatever means and variances it holds.
  [[nodiscard]] Moments guess_moments(Moments moments) const {
    const auto given = [this](const Expr& statistic) -> std::optional<double> {
      const auto found = std::ranges::find(fixed_.statistics, statistic, &Formula::expr);
      if (found == fixed_.statistics.end()) return std::nullopt;
      return options_.eta[found - fixed_.statistics.begin()];
    };
    for (std::size_t i = 0; i < moments.mean.size(); ++i) {
      const Expr x = Expr::variable(i);
      const std::optional<double> mean = given(x);
      if (!mean || !std::isfinite(chart_->maps[i].coordinate(*mean))) continue;
      moments.mean[i] = chart_->maps[i].coordinate(*mean);
      const std::optional<double> square = given(x * x);
      if (!square || *square <= *mean * *mean) continue;
      moments.covariance(i, i) =
          (*square - *mean * *mean) / std::pow(chart_->maps[i].slope(moments.mean[i]), 2);
    }
    if (moments.mean.size() == 2) moments.covariance(0, 1) = moments.covariance(1, 0) = 0.0;
    return moments;
  }

  // Moments that can be attained form a convex set. So walk straight to eta, taking the nodes
  // along.
  Placement place_eta(const Start& start, const Resolution& resolution) {
    constexpr int most_rounds = 60;
    lay_out(guess_moments(moments_of(start.law)), resolution, resolution.reach);
    now_.theta = family().reference();
    for (int round = 0; round < most_rounds; ++round) {
      const VectorXd means =
          change_of_centring(fixed_, fixed().centring(), {}) * after_one(options_.eta);
      const VectorXd wanted = family().from_basis_means(means.tail(means.size() - 1));
      const VectorXd here = family().nodes().values() * family().nodes().weigh(now_.theta).masses;
      static_cast<void>(settle());
      double share = 1.0;
      VectorXd theta = now_.theta;
      for (; share > 1e-6 && !family().approach(theta, here + share * (wanted - here));
           share /= 4.0) {
        theta = now_.theta;
      }
      now_.theta = theta;
      if (share <= 1e-6 || (share == 1.0 && turns_upward(theta))) break;
      if (share == 1.0 && !is_outgrown(start.time, now_.frame, theta)) return settle();
      const VectorXd plain = family().to_basis(theta);
      carry({plain.begin(), plain.end()}, fixed().centring(), chart_moments(theta), resolution);
    }
    refuse_if_empty();
    throw InputError(fmt::format(
        "{}.eta: these moments cannot be attained: no member of {} that can be normalised has them",
        options_.place, member_name(options_)));
  }

  const Model& model_;
  std::shared_ptr<const Chart> chart_;
  FixedFamily fixed_;
  FamilyOptions options_;
  Placement now_;
  std::optional<FarField> far_;
  VectorXd rim_;  ///< 1 at the nodes on the rim of the box, and 0 at the others.
  Shape first_;   ///< Of the present placement's own member.
};

}  // namespace

std::unique_ptr<Fitter> make_fixed_fitter(const ChartCoefficients& coefficients, FixedFamily family,
                                          FamilyOptions options) {
  return std::make_unique<FixedFitter>(coefficients, std::move(family), std::move(options));
}

}  // namespace fisherflow
