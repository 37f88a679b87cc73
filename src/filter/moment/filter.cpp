#include <fmt/format.h>

#include "filter/marginal.hpp"
#include "filter/moment/convoy.hpp"
#include "filter/moment/prediction/transition.hpp"
#include "filter/moment/residual.hpp"
#include "filter/moment/slices.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/filter/moment_filter.hpp"

namespace fisherflow {
namespace moment {
namespace {

MomentFilterOptions with_defaults(MomentFilterOptions options, std::size_t states,
                                  std::size_t degree) {
  // A low degree needs its polynomial shape over the whole bulk; a high one is safer when tamer.
  if (options.taming == 0.0) options.taming = degree <= 4 ? 7.0 : degree == 6 ? 4.0 : 3.0;
  if (options.reach == 0.0)
    options.reach = states > 2 ? 7.5 : states == 2 && degree == 4 ? 8.0 : 10.0;
  if (options.tolerance == 0.0) options.tolerance = moment_step_tolerance(degree);
  return options;
}

/// Strong noise smooths the statistics, and then every so many nodes of one state are enough.
std::size_t thinning(const Source& source, std::size_t kicks) {
  constexpr std::size_t strong_kicks = 9;
  constexpr double most_roughness = 0.25;
  if (kicks < strong_kicks) return 1;
  for (std::size_t stride = 4; stride > 1; --stride) {
    const bool is_smooth = static_cast<double>(stride * stride) * source.roughness < most_roughness;
    if (is_smooth && source.nodes.count % (stride * tile) == 0) return stride;
  }
  return 1;
}

class MomentFilter final : public SoloFilter, public MarginalSource {
 public:
  MomentFilter(FilterProblem problem, std::size_t degree, const MomentFilterOptions& options)
      : problem_(std::move(problem)),
        dynamics_(problem_.signal),
        states_(dynamics_.states),
        is_gaussian_(stays_gaussian(problem_)),
        options_(with_defaults(options, states_, is_gaussian_ ? 2 : degree)),
        statistics_(states_, is_gaussian_ ? 2 : degree, options_.taming, options_.reach),
        rules_(states_, degree, options_.taming, options_.tolerance),
        posterior_(problem_, dynamics_, statistics_, options_.tolerance, is_gaussian_) {
    if (dynamics_.is_linear) {
      linear_.emplace(dynamics_, Point{});
    } else {
      splitting_.emplace(Motion(model(), dynamics_.chart), rules_, options_.tolerance);
    }
    has_bounds_ = std::ranges::any_of(dynamics_.chart.domain, [](const Range& range) {
      return range.lower.boundary != Boundary::open || range.upper.boundary != Boundary::open;
    });
    clock_ = {.time = model().start, .is_point = model().initial.kind == InitialLaw::Kind::point};
    if (!clock_.is_point) clock_.flags = posterior_.start();
    start_ = save();
    if (states_ == 1 && linear_ && linear_->is_free_of_time() && !dynamics_.is_charted) {
      convoy_ =
          make_convoy({problem_.observation, statistics_, rules_, *linear_, options_.tolerance,
                       posterior_.gaussian_roughness(), posterior_.allowed_roughness()});
    }
  }

  [[nodiscard]] std::size_t lanes() const override { return convoy_ ? width : 1; }
  void run(std::span<const FilterInput> inputs, std::span<const std::size_t> stops,
           const PosteriorVisitor& visit, std::span<FilterTrack> tracks) override {
    if (!convoy_) return Filter::run(inputs, stops, visit, tracks);
    convoy_->run(*this, inputs, stops, visit, tracks);
  }
  void adopt(double t, const PlainMember& member) override;
  [[nodiscard]] std::optional<PlainMember> plain_member() const override;

  void restart(std::uint64_t /*path*/) override {
    load(start_);
    is_fresh_ = true;
  }
  void predict(double t) override;
  Correction correct(const Datum& datum) override;

  void fill_cloud(Cloud& cloud) const override;
  void fill_nodes(Cloud& cloud) const override {
    clock_.is_point ? fill_cloud(cloud) : posterior_.fill_nodes(cloud);
  }
  [[nodiscard]] Moments moments() const override;
  void write_mean(std::span<double> mean) const override;
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] std::vector<double> marginal_density(std::size_t state,
                                                     std::span<const double> x) const override;
  [[nodiscard]] Matrix quantiles(std::span<const double> levels) const override;
  [[nodiscard]] double residual() const override;

  [[nodiscard]] std::string save() const override {
    return pack_bytes(clock_, clock_.is_point ? std::string() : posterior_.save());
  }
  void load(std::string_view bytes) override {
    is_fresh_ = false;
    std::string posterior;
    unpack_bytes(bytes, clock_, posterior);
    if (!clock_.is_point) posterior_.restore(posterior);
  }

 private:
  struct Clock {
    double time = 0.0;
    double step = std::numeric_limits<double>::infinity();  ///< The next substep's length.
    FilterFlags flags = 0;                                  ///< Raised since the last datum.
    bool is_point = false;
  };

  [[nodiscard]] const Model& model() const { return problem_.signal.model; }
  [[nodiscard]] Frame checked_frame(auto d, const MeanAndCovariance& law) const;
  void advance(double t);
  void leave_point(double t);
  void step_linear(auto d, double t);
  void step_split(double t);
  void check_bounds();

  /// Writes the coordinate y of each value x of a state, and adds log(dy/dx) to `logs`: minus
  /// infinity outside the domain.
  void to_chart(std::size_t state, std::span<const double> x, double* y,
                std::span<double> logs) const;

  FilterProblem problem_;
  Dynamics dynamics_;
  std::size_t states_;
  bool is_gaussian_;
  bool has_bounds_ = false;
  MomentFilterOptions options_;
  Statistics statistics_;
  NoiseRules rules_;
  NodePosterior posterior_;
  std::optional<LinearFlow> linear_;
  std::optional<Splitting> splitting_;
  mutable std::optional<Residual> residual_;
  mutable std::optional<SliceRule> slices_;
  std::unique_ptr<Convoy> convoy_;
  Rows thinned_;  ///< Some of the nodes, and their masses.
  Clock clock_;
  std::string start_;

  // All paths of an ensemble share their first prediction, which is the dearest.
  bool is_fresh_ = true;
  double first_time_ = 0.0;
  std::string first_;
};

Frame MomentFilter::checked_frame(auto d, const MeanAndCovariance& law) const {
  const Frame frame = frame_of(d, law);
  if (!frame.is_finite(d)) {
    throw NumericalError(
        fmt::format("the mean or the covariance overflows after t = {:.6g}", clock_.time));
  }
  return frame;
}

void MomentFilter::leave_point(double t) {
  Point point{};
  for (std::size_t i = 0; i < states_; ++i) {
    point[i] = dynamics_.chart.maps[i].coordinate(model().initial.moments.mean[i]);
  }
  const Spread spread = spread_point(dynamics_, point, clock_.time, t);
  static_cast<void>(checked_frame(states_, spread.law));
  posterior_.become_gaussian(spread.law);
  clock_ = {.time = spread.time, .step = spread.time - clock_.time};
}

void MomentFilter::step_linear(auto d, double t) {
  const Transition& transition = linear_->over(clock_.time, t, posterior_.law());
  const MeanAndCovariance law = transition.carry(d, posterior_.law());
  const Frame frame = checked_frame(d, law);
  clock_.time = t;
  if (statistics_.degree() == 2) return posterior_.become_gaussian(law);

  // From the old frame to the new one, about the old mean.
  const Source source = posterior_.source();
  const SmallMatrix forward = times(d, frame.inverse, transition.map);
  const SmallMatrix map = times(d, forward, source.frame.lower);
  Point offset{};
  for (std::size_t i = 0; i < d; ++i) offset[i] = source.frame.origin[i] - source.law.mean[i];
  const auto kicks = rules_.gaussian_kicks(d, sandwich(d, frame.inverse, transition.noise),
                                           source.sharpness, times(d, forward, offset));
  const std::size_t stride = states_ == 1 ? thinning(source, kicks.size()) : 1;
  if (stride == 1) {
    clock_.flags |= posterior_.become_member(
        law, frame, {source.nodes.z, source.density.mass[0], source.nodes.count, map, kicks});
    return;
  }
  const std::size_t count = source.nodes.count / stride;
  thinned_.reserve(2, count);
  for (std::size_t n = 0; n < count; ++n) {
    thinned_[0][n] = source.nodes.z[0][n * stride + stride / 2];
    thinned_[1][n] = source.density.mass[0][n * stride + stride / 2];
  }
  clock_.flags |= posterior_.become_member(law, frame, {thinned_, thinned_[1], count, map, kicks});
}

void MomentFilter::step_split(double t) {
  const double reached = splitting_->step(posterior_.source(), clock_.time,
                                          dynamics_.span_end(clock_.time, t), clock_.step);
  const MeanAndCovariance law = splitting_->law();
  const Frame frame = checked_frame(states_, law);
  clock_.time = reached;
  if (statistics_.degree() == 2) return posterior_.become_gaussian(law);

  std::array centre{Kick{times(states_, frame.inverse, frame.origin)}};
  for (double& entry : centre[0].shift) entry = -entry;
  clock_.flags |= posterior_.become_member(
      law, frame,
      {splitting_->points(), splitting_->weights(), splitting_->count(), frame.inverse, centre});
}

void MomentFilter::check_bounds() {
  // A Gaussian has 1e-4 of its mass beyond this many standard deviations.
  constexpr double clearance = 3.7;
  const MeanAndCovariance& law = posterior_.law();
  for (std::size_t i = 0; i < states_; ++i) {
    const auto& [lower, upper] = dynamics_.chart.domain[i];
    const double margin = clearance * std::sqrt(law.covariance[i][i]);
    if (lower.boundary == Boundary::periodic) {
      // Once unwrapped, a wider law would get a bump for each turn.
      if (margin > upper.at - lower.at) clock_.flags |= bit(FilterFlag::unresolved);
    } else if (law.mean[i] - margin < lower.at || law.mean[i] + margin > upper.at) {
      throw NumericalError(fmt::format(
          "{} reaches a wall at t = {:.6g}, which the projection filter can follow only with one "
          "or two states; use the particle filter",
          model().state[i], clock_.time));
    }
  }
}

void MomentFilter::predict(double t) {
  if (!(t > clock_.time)) return;
  if (!std::exchange(is_fresh_, false)) return advance(t);
  if (!first_.empty() && t == first_time_) return load(first_);
  advance(t);
  first_time_ = t;
  first_ = save();
}

void MomentFilter::advance(double t) {
  constexpr std::size_t most_substeps = 10'000'000;
  if (clock_.is_point) leave_point(t);
  for (std::size_t substeps = 0; clock_.time < t; ++substeps) {
    if (substeps == most_substeps) {
      throw NumericalError(fmt::format("{} substeps did not reach t = {:.6g}", substeps, t));
    }
    if (linear_) {
      with_dimension(states_, [&](auto d) { step_linear(d, t); });
    } else {
      step_split(t);
    }
    if (has_bounds_) check_bounds();
  }
}

Correction MomentFilter::correct(const Datum& datum) {
  is_fresh_ = false;
  Correction correction;
  if (clock_.is_point) {
    Cloud point;
    fill_cloud(point);
    Likelihood(problem_.observation).evaluate(datum, point.points, {&correction.log_evidence, 1});
    if (!std::isfinite(correction.log_evidence)) {
      throw NumericalError(
          fmt::format("the datum at t = {:.6g} is impossible at the initial point", datum.time));
    }
  } else if (!std::ranges::all_of(datum.values, [](double value) { return std::isnan(value); })) {
    correction = posterior_.correct(datum);
  }
  correction.flags |= std::exchange(clock_.flags, 0);
  return correction;
}

void MomentFilter::adopt(double t, const PlainMember& member) {
  is_fresh_ = false;
  clock_ = {.time = t};
  posterior_.become_plain({{member.mean}, {Point{member.variance}}}, member.theta.data());
}

std::optional<PlainMember> MomentFilter::plain_member() const {
  if (clock_.is_point || clock_.flags != 0 || !posterior_.is_plain()) return std::nullopt;
  PlainMember member{{}, posterior_.law().mean[0], posterior_.law().covariance[0][0]};
  std::copy_n(posterior_.theta(), statistics_.size(), member.theta.begin());
  return member;
}

void MomentFilter::fill_cloud(Cloud& cloud) const {
  if (!clock_.is_point) return posterior_.fill_cloud(cloud);
  cloud = {Matrix(states_, 1), {1.0}, {}};
  std::ranges::copy(model().initial.moments.mean, cloud.points.values().begin());
}

Moments MomentFilter::moments() const {
  if (clock_.is_point || dynamics_.is_charted) return Filter::moments();
  const MeanAndCovariance& law = posterior_.law();
  Moments moments{{law.mean.begin(), law.mean.begin() + states_}, Matrix(states_, states_)};
  for (std::size_t i = 0; i < states_; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      moments.covariance(j, i) = moments.covariance(i, j) = law.covariance[i][j];
    }
  }
  return moments;
}

void MomentFilter::write_mean(std::span<double> mean) const {
  if (clock_.is_point || dynamics_.is_charted) return Filter::write_mean(mean);
  for (std::size_t i = 0; i < states_; ++i) mean[i] = posterior_.law().mean[i];
}

void MomentFilter::to_chart(std::size_t state, std::span<const double> x, double* y,
                            std::span<double> logs) const {
  const AxisMap& map = dynamics_.chart.maps[state];
  const auto& [lower, upper] = model().domain[state];
  const double centre = posterior_.law().mean[state];
  for (std::size_t n = 0; n < x.size(); ++n) {
    y[n] = dynamics_.is_charted ? coordinate_near(map, x[n], centre) : x[n];
    if (!std::isfinite(y[n]) || x[n] < lower.at || x[n] > upper.at) {
      y[n] = centre;
      logs[n] = -std::numeric_limits<double>::infinity();
    } else if (dynamics_.is_charted) {
      logs[n] -= std::log(map.slope(y[n]));
    }
  }
}

std::vector<double> MomentFilter::log_density(const Matrix& points) const {
  if (clock_.is_point) return {};
  const std::size_t count = points.columns();
  std::vector<double> logs(count);
  Rows y(states_ + 1, count);
  for (std::size_t i = 0; i < states_; ++i) to_chart(i, points.row(i), y[i], logs);
  posterior_.log_density(y, round_up(count, width), y[states_]);
  for (std::size_t n = 0; n < count; ++n) {
    logs[n] = std::isfinite(y[states_][n]) ? logs[n] + y[states_][n] : y[states_][n];
  }
  return logs;
}

std::vector<double> MomentFilter::marginal_density(std::size_t state,
                                                   std::span<const double> x) const {
  std::vector<double> logs(x.size());
  std::vector<double> densities(x.size(), 1.0);
  if (states_ == 1) {
    Matrix points(1, x.size());
    std::ranges::copy(x, points.row(0).begin());
    logs = log_density(points);
  } else {
    std::vector<double> y(x.size());
    to_chart(state, x, y.data(), logs);
    if (!slices_) slices_.emplace(states_);
    densities = slices_->density(posterior_, state, y);
  }
  for (std::size_t n = 0; n < x.size(); ++n) densities[n] *= std::exp(logs[n]);
  return densities;
}

Matrix MomentFilter::quantiles(std::span<const double> levels) const {
  Matrix result(1, levels.size());
  if (clock_.is_point || !posterior_.quick_quantiles(levels, result.values())) {
    return Filter::quantiles(levels);
  }

  return result;
}

double MomentFilter::residual() const {
  if (clock_.is_point || posterior_.member() == nullptr) return Filter::residual();
  if (is_gaussian_) return 0.0;
  if (!residual_) residual_.emplace(dynamics_, statistics_);
  // The coefficients are those of the prediction that has just ended.
  const double t = std::max(model().start, clock_.time - 1e-13 * std::abs(clock_.time));
  return (*residual_)(t, *posterior_.member(), posterior_.theta());
}

}  // namespace
}  // namespace moment

std::unique_ptr<Filter> make_moment_filter(const FilterProblem& problem, const FilterMethod& method,
                                           const MomentFilterOptions& options) {
  if (const auto obstacle = moment_filter_obstacle(problem, method)) {
    throw InputError("the moment-matching predictor " + *obstacle);
  }
  return std::make_unique<moment::MomentFilter>(problem, method.family.degree, options);
}

}  // namespace fisherflow
