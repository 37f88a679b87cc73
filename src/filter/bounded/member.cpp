#include "filter/bounded/member.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "filter/moment/residual.hpp"
#include "filter/weights.hpp"
#include "fisherflow/sampling/step_plan.hpp"

namespace fisherflow {
namespace {

using moment::Lanes;
using moment::load;
using moment::store;
using moment::width;

constexpr double taming = 2.5;

/// The basis gives each node at least this weight, which keeps a first guess moderate in the tails.
constexpr double least_measure = 1e-7;

/// The weight, on each node, of a penalty that ties the member's logarithm to that of the density.
/// It acts only in the far tails, where the means say nothing.
constexpr double tie_weight = 1e-10;

/// Newton's decrement, which is twice the Kullback-Leibler divergence from the best member.
constexpr double last_decrement = 1e-13;
constexpr int most_steps = 60;

double background_power(const Side& side) {
  if (side.boundary == Boundary::reflecting) return side.shape - 1.0;
  return side.boundary == Boundary::absorbing && side.is_wall() ? 1.0 : 0.0;
}

}  // namespace

BoundedFamily::BoundedFamily(const Model& model, std::size_t degree)
    : range_(model.domain[0]),
      powers_{background_power(range_.lower), background_power(range_.upper)},
      size_(degree + 1),
      padded_(moment::round_up(size_, moment::unroll)),
      coefficients_(moment::rate_coefficients(model.drift, model.diffusion)),
      hessian_(padded_, padded_),
      vectors_(2, padded_) {}

void BoundedFamily::gather(const Mesh& mesh, std::span<const double> weights, double negligible,
                           std::size_t copies) {
  // A circle is opened opposite the peak.
  const std::size_t size = weights.size();
  const std::size_t peak = std::ranges::max_element(weights) - weights.begin();
  const std::size_t origin = range_.is_periodic() ? (peak + size / 2) % size : 0;
  const auto node = [&](std::size_t k) {
    return origin + k < size ? origin + k : origin + k - size;
  };
  std::size_t first = 0;
  std::size_t end = size;
  while (node(first) != peak && weights[node(first)] <= negligible) ++first;
  while (node(end - 1) != peak && weights[node(end - 1)] <= negligible) --end;
  nodes_.clear();
  for (std::size_t k = first; k < end; ++k) nodes_.push_back(node(k));
  count_ = moment::round_up(nodes_.size(), moment::tile);
  rows_.reserve(row_count, copies * count_);
  basis_.reserve(padded_, copies * count_);

  const std::span<const double> x = mesh.points().row(0);
  for (const Row row : {base, target, measure, tie}) std::fill_n(rows_[row], copies * count_, 0.0);
  std::fill_n(rows_[state], count_, x[peak]);
  for (std::size_t n = 0; n < nodes_.size(); ++n) {
    const std::size_t k = nodes_[n];
    rows_[state][n] =
        range_.is_periodic() ? x[peak] + shortest_difference(range_, x[k] - x[peak]) : x[k];
    double volume = mesh.volumes()[k];
    if (powers_[0] != 0.0)
      volume *= std::pow((x[k] - range_.lower.at) / (x[peak] - range_.lower.at), powers_[0]);
    if (powers_[1] != 0.0)
      volume *= std::pow((range_.upper.at - x[k]) / (range_.upper.at - x[peak]), powers_[1]);
    if (!(volume > 0.0 && std::isfinite(volume))) continue;
    rows_[base][n] = volume;
    rows_[target][n] = weights[k];
    rows_[measure][n] = std::max(weights[k], 0.0) + least_measure;
  }
  const Lanes least(std::max(negligible, 1e-100));
  for (std::size_t n = 0; n < count_; n += width) {
    const Lanes volume = load(rows_[base] + n);
    const auto counts = volume > 0.0;
    const Lanes ratio =
        xsimd::max(load(rows_[target] + n), least) / xsimd::select(counts, volume, Lanes(1.0));
    store(rows_[tie] + n, xsimd::select(counts, xsimd::log(ratio), Lanes(0.0)));
  }
  // The node of an absorbing bound has no weight.
  const Axis& axis = mesh.axis(0);
  choose_frame(first <= 1 && axis.end(0) != End::far, end + 1 >= size && axis.end(1) != End::far);
}

void BoundedFamily::choose_frame(bool touches_lower, bool touches_upper) {
  const std::span<const double> states(rows_[state], count_);
  const std::span<const double> masses(rows_[target], count_);
  const Side& side = touches_lower ? range_.lower : range_.upper;
  const bool has_one_end = !range_.is_periodic() && touches_lower != touches_upper;
  span_ = range_.is_periodic() ? Span::circle
          : has_one_end        ? (side.is_wall() ? Span::half_line : Span::root_half_line)
          : touches_lower      ? Span::interval
                               : Span::line;
  centre_ = has_one_end ? side.at : inner_product(states, masses) / sum_of(masses);
  deviation_ = std::sqrt(std::abs(central_sums(states, masses, centre_)[0]));
  if (has_one_end && touches_upper) deviation_ = -deviation_;
}

std::array<Lanes, 2> BoundedFamily::variable_and_damping(const Lanes& z) const {
  if (span_ == Span::interval) return {z, Lanes(1.0)};
  const Lanes v = span_ == Span::root_half_line ? xsimd::sqrt(z + 0.0625) - 0.25 : z;
  const Lanes w = v * (1.0 / taming);
  const Lanes factor = 1.0 / (span_ == Span::line ? 1.0 + w * w : (1.0 + w) * (1.0 + w));
  Lanes damping(1.0);
  for (std::size_t k = 3; k < size_; k += 2) damping *= factor;
  return {v, damping};
}

void BoundedFamily::explain(const double* values, std::size_t terms, std::size_t count,
                            double* out) {
  for (std::size_t n = 0; n < count_; n += width) {
    store(rows_[work] + n, load(values + n) * load(rows_[measure] + n));
  }
  moment::dot_rows(rows_[work], basis_, moment::round_up(terms, moment::unroll), count_,
                   vectors_[0]);
  moment::combine(vectors_[0], basis_, terms, count, out);
}

// By Arnoldi's method: each function is an earlier one times a factor, less what the others
// explain.
void BoundedFamily::make_basis(std::size_t count) {
  const bool is_circle = range_.is_periodic();
  double* const factor = rows_[trial];
  for (std::size_t k = 1; k < padded_; ++k) std::fill_n(basis_[k], count, 0.0);
  for (std::size_t n = 0; n < count; n += width) {
    const Lanes offset = load(rows_[state] + n) - centre_;
    Lanes first(1.0);
    if (is_circle) {
      const Lanes half_angle = offset * (std::numbers::pi / (range_.upper.at - range_.lower.at));
      const auto [sine, cosine] = xsimd::sincos(half_angle);
      store(basis_[1] + n, sine * cosine);
      store(factor + n, sine * sine);
    } else {
      const auto [variable, damping] = variable_and_damping(offset * (1.0 / deviation_));
      store(factor + n, variable);
      first = damping;
    }
    store(basis_[0] + n, first);
  }
  const std::size_t lag = is_circle ? 2 : 1;
  for (std::size_t k = 0; k < size_; ++k) {
    double* const own = basis_[k];
    for (std::size_t n = 0; k >= lag && n < count; n += width) {
      store(own + n, load(factor + n) * load(basis_[k - lag] + n));
    }
    if (k > 0) explain(own, k, count, rows_[shift]);
    for (std::size_t n = 0; k > 0 && n < count; n += width) {
      store(own + n, load(own + n) - load(rows_[shift] + n));
    }
    Lanes squares(0.0);
    for (std::size_t n = 0; n < count_; n += width) {
      squares += load(rows_[measure] + n) * load(own + n) * load(own + n);
    }
    const double scale = 1.0 / std::sqrt(moment::total(squares));
    for (std::size_t n = 0; n < count; n += width) store(own + n, scale * load(own + n));
  }
}

// The sum of mass - target u + tie_weight (u - tie)^2 / 2. The masses need no normaliser, as the
// constant is among the statistics.
double BoundedFamily::objective(Row exponents) {
  Lanes sum(0.0);
  for (std::size_t n = 0; n < count_; n += width) {
    const Lanes volume = load(rows_[base] + n);
    const Lanes u = xsimd::select(volume > 0.0, load(rows_[exponents] + n), Lanes(0.0));
    const Lanes weight = volume * moment::bounded_exp(u);
    const Lanes miss = u - load(rows_[tie] + n);
    store(rows_[mass] + n, weight);
    sum += weight - load(rows_[target] + n) * u + 0.5 * tie_weight * miss * miss;
  }
  return moment::total(sum);
}

bool BoundedFamily::descend() {
  constexpr double rounding = 1e-10;  // Of the objective, as `bounded_exp` leaves it.
  constexpr double shortest_step = 1e-9;
  double value = objective(exponent);
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    for (std::size_t n = 0; n < count_; n += width) {
      const Lanes pull = xsimd::select(load(rows_[base] + n) > 0.0, Lanes(tie_weight), Lanes(0.0));
      const Lanes weight = load(rows_[mass] + n);
      const Lanes miss = load(rows_[exponent] + n) - load(rows_[tie] + n);
      store(rows_[work] + n, load(rows_[target] + n) - weight - pull * miss);
      store(rows_[shift] + n, weight + pull);
    }
    moment::dot_rows(rows_[work], basis_, padded_, count_, vectors_[0]);
    const std::span<const double> gradient(vectors_[0], size_);
    // The Hessian is close to the identity by then.
    if (inner_product(gradient, gradient) < last_decrement) return true;
    moment::gram_rows(rows_[shift], basis_, padded_, count_, hessian_);
    if (!moment::invert(hessian_, size_)) {
      hessian_ = moment::Rows(padded_, padded_);  // No NaN may stay in the padding.
      return false;
    }
    moment::multiply(hessian_, vectors_[0], padded_, padded_, vectors_[1]);
    const double decrement = inner_product(gradient, {vectors_[1], size_});
    moment::combine(vectors_[1], basis_, size_, count_, rows_[shift]);
    for (double length = 1.0;; length *= 0.25) {
      if (length < shortest_step) {
        objective(exponent);
        return false;
      }
      for (std::size_t n = 0; n < count_; n += width) {
        store(rows_[trial] + n, load(rows_[exponent] + n) + length * load(rows_[shift] + n));
      }
      const double reached = objective(trial);
      if (!(reached <= value - 0.1 * length * decrement + rounding)) continue;
      value = reached;
      break;
    }
    std::copy_n(rows_[trial], count_, rows_[exponent]);
  }
  return false;
}

bool BoundedFamily::project(const Mesh& mesh, std::span<double> weights, double negligible) {
  gather(mesh, weights, negligible, 1);
  // On so few nodes, the family holds every density.
  if (nodes_.size() <= size_ + 2) return true;
  make_basis(count_);
  // Least squares give a close start, unless they raise a bump where the density has next to no
  // weight. A Gaussian is the safe one.
  explain(rows_[tie], size_, count_, rows_[exponent]);
  const double best = objective(tie);
  if (!(objective(exponent) < best + 1.0)) {
    const std::span<double> variable(rows_[trial], count_);
    const std::span<const double> masses(rows_[target], count_);
    const double mean = inner_product(variable, masses);
    const double precision = 1.0 / central_sums(variable, masses, mean)[0];
    for (double& v : variable)
      v = span_ == Span::circle ? -0.5 * v / mean : -0.5 * precision * (v - mean) * (v - mean);
    objective(trial);
    const double log_sum = std::log(sum_of({rows_[mass], count_}));
    for (std::size_t n = 0; n < count_; n += width)
      store(rows_[exponent] + n, load(rows_[trial] + n) - log_sum);
  }
  const bool converged = descend();
  std::ranges::fill(weights, 0.0);
  for (std::size_t n = 0; n < nodes_.size(); ++n) weights[nodes_[n]] = rows_[mass][n];
  normalise(weights);
  return converged;
}

double BoundedFamily::residual(const Mesh& mesh, std::span<const double> weights, double t) {
  // The exponent is differenced on two more copies of the nodes.
  gather(mesh, weights, 1e-30, 3);
  if (nodes_.size() <= size_ + 2) return 0.0;
  const double h = 1e-3 * std::abs(deviation_);
  double* const x = rows_[state];
  for (std::size_t n = 0; n < count_; ++n) {
    x[count_ + n] = x[n] - h;
    x[2 * count_ + n] = x[n] + h;
    rows_[measure][n] = rows_[target][n];
  }
  make_basis(3 * count_);
  const double* const u = rows_[exponent];
  explain(rows_[tie], size_, 3 * count_, rows_[exponent]);

  points_.reshape(1, count_);
  std::copy_n(x, count_, points_.values().begin());
  coefficients_.evaluate(t, points_, values_);
  double* const rate = rows_[mass];
  double* const slopes = rows_[trial];
  std::array<double, 2> motion{};  // Of the frame: its shift and its stretch.
  for (std::size_t n = 0; n < count_; ++n) {
    double slope = slopes[n] = (u[2 * count_ + n] - u[count_ + n]) / (2.0 * h);
    double bend = (u[2 * count_ + n] + u[count_ + n] - 2.0 * u[n]) / (h * h);
    for (const int side : {0, 1}) {
      if (powers_.at(side) == 0.0) continue;
      const double inverse = 1.0 / (x[n] - side_of(range_, side).at);
      slope += powers_.at(side) * inverse;
      bend -= powers_.at(side) * inverse * inverse;
    }
    rate[n] = values_(0, n) + values_(1, n) * slope + 0.5 * values_(2, n) * (bend + slope * slope);
    if (!std::isfinite(rate[n]) || rows_[measure][n] == 0.0) rate[n] = 0.0;
  }
  const double mean_rate = inner_product({rate, count_}, {rows_[measure], count_});
  for (std::size_t n = 0; n < count_ && span_ != Span::interval && span_ != Span::circle; ++n) {
    const double z = (x[n] - centre_) / deviation_;
    const double term = rows_[measure][n] * (rate[n] - mean_rate) * z;
    motion = {span_ == Span::line ? motion[0] + term : 0.0, motion[1] + 0.5 * term * z};
  }
  for (std::size_t n = 0; n < count_; ++n) {
    rate[n] += (motion[0] * deviation_ + motion[1] * (x[n] - centre_)) * slopes[n];
  }
  explain(rate, size_, count_, rows_[shift]);
  for (std::size_t n = 0; n < count_; ++n) rate[n] -= rows_[shift][n];
  return std::sqrt(central_sums({rate, count_}, {rows_[measure], count_}, 0.0)[0]);
}

}  // namespace fisherflow
