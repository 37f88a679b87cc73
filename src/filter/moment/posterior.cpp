#include "filter/moment/posterior.hpp"

#include "filter/cell_quantiles.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow::moment {
namespace {

/// Nodes with a smaller share of the mass are no part of a cloud.
constexpr double least_mass = 1e-30;

void add(const double* a, const double* b, std::size_t count, double* out) {
  for (std::size_t n = 0; n < count; n += width) store(out + n, load(a + n) + load(b + n));
}

Program log_density_in_chart(const InitialLaw& law, const Chart& chart) {
  if (law.kind == InitialLaw::Kind::point) return Program();
  Expr sum = substitute(expanded_log(law.density), chart.state);
  for (std::size_t i = 0; i < chart.state.size(); ++i) {
    sum = sum + expanded_log(derivative(chart.state[i], Expr::variable(i)));
  }
  return Program({sum});
}

}  // namespace

NodePosterior::NodePosterior(const FilterProblem& problem, const Dynamics& dynamics,
                             const Statistics& statistics, double tolerance, bool is_gaussian)
    : initial_(problem.signal.model.initial),
      dynamics_(dynamics),
      statistics_(statistics),
      states_(dynamics.states),
      channels_(problem.observation.channels()),
      is_gaussian_(is_gaussian),
      chart_(dynamics.chart.state),
      initial_log_density_(log_density_in_chart(initial_, dynamics.chart)),
      sensing_(problem.observation),
      fit_(statistics, tolerance) {
  become_gaussian({.covariance = identity(states_)});
  gaussian_roughness_ = density_.roughness(nodes());
  // The rule's error at roughness 1 is 5e-9 for a Gaussian. Where the answer can be exact, it is
  // kept below that in the stretched tails too.
  // With one state more nodes are cheap, and a high degree can tell a light mode that lacks them.
  const double usual = states_ == 1 && statistics.degree() > 4 ? 0.4 : 1.0;
  allowed_roughness_ = is_gaussian ? std::max(0.4, 1.2 * gaussian_roughness_)
                                   : std::max(usual, 1.6 * gaussian_roughness_);
  // At a kink the rule has only order 2, and more nodes are cheap in few states.
  const ObservationModel& observation = problem.observation;
  const Expr formula = likelihood_formula(observation, observation.all_channels()).varying;
  const bool wraps = std::ranges::any_of(observation.period, [](double p) { return p != 0.0; });
  const auto moves = [&](const Expr& surface) { return surface.depends_on_first(states_); };
  // In four states the roughness counts a kink only half.
  constexpr std::array<double, max_filter_dimension> kink_shares{0.01, 0.25, 1.0, 0.75};
  if (!wraps && std::ranges::any_of(switches(formula), moves))
    kink_share_ = kink_shares.at(states_ - 1);
}

Frame NodePosterior::initial_frame() const {
  const std::vector<AxisMap>& maps = dynamics_.chart.maps;
  MeanAndCovariance law;
  if (initial_.kind == InitialLaw::Kind::density && dynamics_.is_charted) {
    const Rule rule = initial_rule(initial_, 3);
    const std::size_t count = rule.weights.size();
    const std::size_t heaviest = std::ranges::max_element(rule.weights) - rule.weights.begin();
    Rows y(states_ + 1, count);
    std::ranges::copy(rule.weights, y[states_]);
    for (std::size_t i = 0; i < states_; ++i) {
      law.mean[i] = maps[i].coordinate(rule.nodes(i, heaviest));
      for (std::size_t n = 0; n < count; ++n) {
        y[i][n] = coordinate_near(maps[i], rule.nodes(i, n), law.mean[i]);
      }
    }
    return frame_of(states_, weighted_moments(states_, y, y[states_], count, law.mean));
  }
  for (std::size_t i = 0; i < states_; ++i)
    law.mean[i] = maps[i].coordinate(initial_.moments.mean[i]);
  law.covariance = matrix_of(states_, [&](auto i, auto j) {
    return initial_.moments.covariance(i, j) / maps[i].slope(law.mean[i]) /
           maps[j].slope(law.mean[j]);
  });
  return frame_of(states_, law);
}

FilterFlags NodePosterior::start() {
  const Frame frame = initial_frame();
  if (initial_.kind == InitialLaw::Kind::gaussian && !dynamics_.is_charted) {
    become_gaussian(frame.carry(states_, {.covariance = identity(states_)}));
    return 0;
  }
  // The density's integral is 1, so a bump that falls between the nodes is missed.
  constexpr double missing_mass = 1e-4;
  fit_.reset();
  data_.clear();
  state_ = {.nodes = {frame}};
  state_.member.frame = frame;
  double missed = 0.0;
  for (;; ++state_.nodes.level) {
    evaluate_on_nodes();
    temper(1.0);
    state_.roughness = density_.roughness(nodes());
    missed = std::abs(density_.log_integral() + frame.log_volume(states_));
    const bool resolved = state_.roughness <= allowed_roughness_ && missed <= missing_mass;
    if (resolved || state_.nodes.level + 1 == statistics_.ladder().levels()) break;
  }
  state_.law =
      frame.carry(states_, weighted_moments(states_, nodes().z, density_.mass[0], nodes().count));
  return missed <= std::sqrt(missing_mass) ? 0 : bit(FilterFlag::unresolved);
}

void NodePosterior::adopt_member(const MeanAndCovariance& law, const NodePlace& placement) {
  state_.has_member = state_.on_member_nodes = true;
  state_.member = state_.nodes = placement;
  state_.typical_exponent = density_.shift;
  state_.law = law;
  data_.clear();
}

void NodePosterior::become_gaussian(const MeanAndCovariance& law) {
  become_plain(law, statistics_.gaussian());
}

void NodePosterior::become_plain(const MeanAndCovariance& law, const double* parameters) {
  const NodeSet& first = statistics_.ladder()[0];
  fit_.assign(parameters);
  density_.reserve(first);
  combine(theta(), statistics_.table(0), statistics_.size(), first.count, density_.log[0]);
  density_.weigh(first, 0.0);
  state_.roughness = gaussian_roughness_;
  adopt_member(law, {with_dimension(states_, [&](auto d) { return frame_of(d, law); })});
  state_.typical_exponent = density_.mean_of(first, density_.log[0]);
}

FilterFlags NodePosterior::become_member(const MeanAndCovariance& law, const Frame& frame,
                                         const KickedPoints& cloud) {
  constexpr double hysteresis = 0.6;
  const NodeLadder& ladder = statistics_.ladder();
  const std::size_t top = statistics_.levels() - 1;
  statistics_.means(cloud, fit_.target());
  std::size_t level = state_.nodes.level;
  if (level > 0 && state_.roughness * ladder.coarsening() < hysteresis * allowed_roughness_)
    --level;
  level = std::min(level, top);
  // A posterior with a jump asks for the finest nodes, but no member has one.
  if (state_.has_member) level = std::min(level, state_.member.level + 2);

  // The next datum will measure the roughness anyway, so a member that differs little from a smooth
  // posterior on the same level is not measured.
  const bool was_smooth = !data_.empty() && level == state_.nodes.level &&
                          state_.roughness < hysteresis * allowed_roughness_;
  FilterFlags flags = 0;
  for (;; ++level) {
    const bool converged = fit_.fit(level, density_);
    if (converged && was_smooth && fit_.was_easy()) break;
    state_.roughness = density_.roughness(ladder[level]);
    if (converged && state_.roughness <= allowed_roughness_) break;
    if (level == top) {
      if (!converged) flags |= bit(FilterFlag::unfitted);
      if (state_.roughness > 3.0 * allowed_roughness_) flags |= bit(FilterFlag::unresolved);
      break;
    }
    fit_.undo();
  }
  adopt_member(law, {frame, level});
  return flags;
}

Datum NodePosterior::datum(std::size_t k) const {
  const double* const row = &data_[k * (channels_ + 1)];
  return {state_.data_time, {row + 1, channels_}, row[0]};
}

void NodePosterior::place_points() const {
  const Frame& frame = state_.nodes.frame;
  points_.reserve(states_, nodes().count);
  map_points(states_, frame.lower, frame.origin, nodes().z, nodes().count, points_);
}

std::array<const double*, max_filter_dimension> NodePosterior::states_at(const Rows& y,
                                                                         std::size_t count) const {
  std::array<const double*, max_filter_dimension> rows{};
  for (std::size_t i = 0; i < states_; ++i) rows[i] = y[i];
  if (!dynamics_.is_charted) return rows;
  scratch_.reserve(states_, count);
  std::array<double*, max_filter_dimension> states{};
  for (std::size_t i = 0; i < states_; ++i) states[i] = scratch_[i];
  chart_.evaluate(0.0, rows, std::span(states).first(states_), count);
  std::ranges::copy(states, rows.begin());
  return rows;
}

void NodePosterior::evaluate_prior(const Rows& y, std::size_t count, double* out) const {
  const Frame& frame = state_.member.frame;
  if (state_.has_member) {
    scratch_.reserve(states_, count);
    Point back = frame.origin;
    for (double& entry : back) entry = -entry;
    map_points(states_, identity(states_), back, y, count, scratch_);
    map_points(states_, frame.inverse, {}, scratch_, count, scratch_);
    statistics_.exponent(theta(), scratch_, count, out);
  } else {
    std::array<const double*, max_filter_dimension> rows{};
    for (std::size_t i = 0; i < states_; ++i) rows[i] = y[i];
    initial_log_density_.evaluate(0.0, rows, std::array{out}, count);
    // A periodic state is unwrapped about its centre.
    for (std::size_t i = 0; i < states_; ++i) {
      const AxisMap& map = dynamics_.chart.maps[i];
      for (std::size_t n = 0; map.kind == AxisMap::Kind::periodic && n < count; ++n) {
        if (std::abs(y[i][n] - frame.origin[i]) > 0.5 * map.scale) out[n] = log_zero;
      }
    }
  }
  for (std::size_t n = 0; n < count; n += width) store(out + n, floored(load(out + n)));
}

void NodePosterior::evaluate_on_nodes() {
  const std::size_t count = nodes().count;
  density_.reserve(nodes());
  for (Rows* row : {&prior_, &earlier_, &latest_}) row->reserve(1, count);
  place_points();
  if (state_.on_member_nodes) {
    combine(theta(), statistics_.table(state_.nodes.level), statistics_.size(), count, prior_[0]);
  } else {
    evaluate_prior(points_, count, prior_[0]);
  }
  std::copy_n(prior_[0], count, earlier_[0]);
  std::fill_n(latest_[0], count, 0.0);
  const auto states = states_at(points_, count);
  for (std::size_t k = 0; k < data(); ++k) {
    add(latest_[0], earlier_[0], count, earlier_[0]);
    sensing_.evaluate(datum(k), std::span(states).first(states_), count, latest_[0]);
  }
}

void NodePosterior::temper(double power) {
  for (std::size_t n = 0; n < nodes().count; n += width) {
    store(density_.log[0] + n,
          xsimd::fma(Lanes(power), load(latest_[0] + n), load(earlier_[0] + n)));
  }
  density_.weigh(nodes(), density_.peak(nodes()));
}

Correction NodePosterior::correct(const Datum& datum) {
  const std::size_t count = nodes().count;
  double* const u = density_.log[0];
  if (data_.empty()) {
    prior_.reserve(1, count);
    for (std::size_t n = 0; n < count; n += width) store(prior_[0] + n, load(u + n));
  }
  state_.data_time = datum.time;
  data_.push_back(datum.interval);
  for (const double value : datum.values) data_.push_back(value);

  latest_.reserve(1, count);
  place_points();
  const auto states = states_at(points_, count);
  sensing_.evaluate(datum, std::span(states).first(states_), count, latest_[0]);
  add(latest_[0], u, count, u);
  const double shift_before = density_.shift;
  const double sum_before = density_.sum;
  density_.weigh(nodes(), density_.peak(nodes()));

  Correction correction;
  if (!is_resolved()) {
    correction.log_evidence = -state_.nodes.frame.log_volume(states_);
    correction.flags = resolve();
    correction.log_evidence += state_.nodes.frame.log_volume(states_);
  }
  correction.log_evidence += density_.shift - shift_before + std::log(density_.sum / sum_before);
  const MeanAndCovariance in_frame =
      weighted_moments(states_, nodes().z, density_.mass[0], nodes().count);
  with_dimension(states_, [&](auto d) { state_.law = state_.nodes.frame.carry(d, in_frame); });

  if (state_.has_member && !is_gaussian_) {
    const double surprise = state_.typical_exponent - density_.mean_of(nodes(), prior_[0]);
    if (surprise > allowed_surprise(states_)) correction.flags |= bit(FilterFlag::tail);
  }
  return correction;
}

Source NodePosterior::source() const {
  double sharpness = state_.roughness / gaussian_roughness_;
  for (std::size_t level = 0; level < state_.nodes.level; ++level) {
    sharpness *= statistics_.ladder().coarsening();
  }
  return {nodes(),         density_, state_.nodes.frame, state_.law, std::max(sharpness, 1.0),
          state_.roughness};
}

void NodePosterior::fill_cloud(Cloud& cloud) const {
  const double* const mass = density_.mass[0];
  const auto counts = [&](double m) { return m > least_mass * density_.sum; };
  const double log_integral = density_.log_integral() + state_.nodes.frame.log_volume(states_);
  place_points();
  const auto states = states_at(points_, nodes().count);
  cloud.points.reshape(states_, std::count_if(mass, mass + nodes().count, counts));
  cloud.weights.resize(cloud.points.columns());
  cloud.log_density.resize(cloud.points.columns());
  const double scale = 1.0 / density_.sum;
  for (std::size_t n = 0, kept = 0; kept < cloud.weights.size(); ++n) {
    if (!counts(mass[n])) continue;
    double log_density = density_.log[0][n] - log_integral;
    for (std::size_t i = 0; i < states_; ++i) {
      cloud.points(i, kept) = states[i][n];
      if (dynamics_.is_charted)
        log_density -= std::log(dynamics_.chart.maps[i].slope(points_[i][n]));
    }
    cloud.weights[kept] = scale * mass[n];
    cloud.log_density[kept++] = log_density;
  }
}

void NodePosterior::fill_nodes(Cloud& cloud) const {
  const std::size_t count = nodes().count;
  place_points();
  const auto states = states_at(points_, count);
  cloud.points.reshape(states_, count);
  for (std::size_t i = 0; i < states_; ++i) std::copy_n(states[i], count, &cloud.points(i, 0));
  cloud.weights.resize(count);
  const Lanes least(least_mass * density_.sum);
  const double scale = 1.0 / density_.sum;
  for (std::size_t n = 0; n < count; n += width) {
    const Lanes mass = load(density_.mass[0] + n);
    store(&cloud.weights[n], xsimd::select(mass > least, scale * mass, Lanes(0.0)));
  }
}

void NodePosterior::log_density(const Rows& y, std::size_t count, double* out) const {
  evaluate_prior(y, count, out);
  latest_.reserve(1, count);
  const auto states = states_at(y, count);
  for (std::size_t k = 0; k < data(); ++k) {
    sensing_.evaluate(datum(k), std::span(states).first(states_), count, latest_[0]);
    add(latest_[0], out, count, out);
  }
  const double log_integral = density_.log_integral() + state_.nodes.frame.log_volume(states_);
  for (std::size_t n = 0; n < count; ++n) {
    out[n] =
        out[n] > 0.5 * log_zero ? out[n] - log_integral : -std::numeric_limits<double>::infinity();
  }
}

bool NodePosterior::quick_quantiles(std::span<const double> levels, std::span<double> y) const {
  const bool is_smooth = states_ == 1 && state_.has_member && kink_share_ == 1.0 && !data_.empty();
  constexpr double most_roughness = 0.13;  // About three cells in a standard deviation.
  if (!is_smooth || state_.roughness > most_roughness ||
      !cell_quantiles({density_.mass[0], nodes().count}, density_.sum, {}, levels, y)) {
    return false;
  }
  const Frame& frame = state_.nodes.frame;
  points_.reserve(1, y.size());
  std::ranges::copy(y, points_[0]);
  for (std::size_t k = 0; k < y.size(); k += width) {
    store(points_[0] + k, frame.origin[0] + frame.lower[0][0] * nodes().z_at(load(points_[0] + k)));
  }
  std::copy_n(states_at(points_, y.size())[0], y.size(), y.begin());
  return true;
}

std::string NodePosterior::save() const {
  return pack_bytes(state_, density_.shift, data_, fit_.save());
}

void NodePosterior::restore(std::string_view bytes) {
  double shift = 0.0;
  std::vector<double> fit;
  unpack_bytes(bytes, state_, shift, data_, fit);
  fit_.restore(fit);
  evaluate_on_nodes();
  add(latest_[0], earlier_[0], nodes().count, density_.log[0]);
  density_.weigh(nodes(), shift);
}

}  // namespace fisherflow::moment
