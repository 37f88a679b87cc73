#include "filter/moment/prediction/splitting.hpp"

#include <fmt/format.h>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"

namespace fisherflow::moment {
namespace {

/// The cloud has a copy of the nodes for each point of the noise's rule. With three or more states
/// only this many fit in memory, and a step may then add only so much of the variance along an
/// axis.
constexpr std::size_t few_kicks = 27;
constexpr double few_kicks_growth = 0.3;

/// A node is left behind if its probability is below this share of the squared tolerance.
constexpr double negligible_share = 1e-5;

/// Far out, a drift may be too stiff for the step or have no value. Points there are dropped, up to
/// this much probability.
constexpr double droppable_mass = 1e-8;

/// The midpoint rule may err by this share of the tolerance. The method used is of order 4.
constexpr double flow_share = 0.5;

/// If it errs by less than this share on the nodes, two of Euler's steps are enough.
constexpr double gentle_share = 0.02;

/// The noise counts as adding at least this share of the variance, so that a noise which does not
/// matter need not be followed closely.
constexpr double least_growth = 1e-4;

constexpr double safety = 0.85;
constexpr double most_growth = 3.0;
constexpr double most_shrinkage = 0.1;

}  // namespace

Splitting::Splitting(const Motion& motion, NoiseRules& rules, double tolerance)
    : states_(motion.drift.size()),
      rules_(rules),
      tolerance_(tolerance),
      noise_varies_(motion.noise_varies),
      noise_has_time_(std::ranges::any_of(entries_of({motion.diffusion}), &Expr::depends_on_time)),
      drift_has_time_(std::ranges::any_of(motion.drift, &Expr::depends_on_time)),
      orders_(motion.fields_commute ? 1 : 2),
      negligible_mass_(negligible_share * tolerance * tolerance),
      has_few_kicks_(states_ > 2 && motion.noises > 1),
      leaves_chart_(motion.differs),
      from_chart_(motion.from_chart),
      to_chart_(motion.to_chart),
      drift_(motion.drift),
      noise_(entries_of({noise_varies_ ? motion.fields : motion.diffusion})),
      fields_(motion.fields.begin(), motion.fields.end()) {}

void Splitting::gather(const Source& source) {
  const std::size_t all = source.nodes.count;
  start_.reserve(states_ + 1, all + width);
  const double* const mass = source.density.mass[0];
  const double least = negligible_mass_ * source.density.sum;
  const double scale = 1.0 / source.density.sum;
  std::size_t kept = 0;
  with_dimension(states_, [&](auto d) {
    const double* const from = source.nodes.z[0];
    double* const to = start_[0];
    const std::size_t from_stride = source.nodes.z.stride();
    const std::size_t to_stride = start_.stride();
    std::size_t place = 0;
    for (std::size_t n = 0; n < all; ++n) {
      const double weight = mass[n];
#pragma GCC unroll 4
      for (std::size_t i = 0; i < decltype(d)::value; ++i)
        to[i * to_stride + place] = from[i * from_stride + n];
      to[d * to_stride + place] = scale * weight;
      place += static_cast<std::size_t>(weight > least);
    }
    kept = place;
  });
  count_ = round_up(kept, width);
  for (std::size_t i = 0; i <= states_; ++i) {
    std::fill(start_[i] + kept, start_[i] + count_, i < states_ ? start_[i][kept / 2] : 0.0);
  }
  map_points(states_, source.frame.lower, source.frame.origin, start_, count_, start_);
  start_law_ = source.law;
  if (!leaves_chart_) return;
  evaluate(from_chart_, 0.0, start_, 0, count_, stage_);
  for (std::size_t i = 0; i < states_; ++i) std::copy_n(stage_[i], count_, start_[i]);
  Point centre{};
  for (std::size_t i = 0; i < states_; ++i) centre[i] = start_[i][kept / 2];
  start_law_ = weighted_moments(states_, start_, start_[states_], count_, centre);
}

SmallMatrix Splitting::mean_diffusion(double t) {
  const std::size_t d = states_;
  evaluate(noise_, t, start_, 0, noise_varies_ ? count_ : 1, noise_before_);
  if (!noise_varies_)
    return matrix_of(d, [&](auto i, auto j) { return noise_before_[i * d + j][0]; });
  return matrix_of(d, [&](auto i, auto j) {
    Lanes sum(0.0);
    for (std::size_t row = 0; row < noise_.outputs(); row += d) {
      for (std::size_t n = 0; n < count_; n += width) {
        const Lanes term = load(noise_before_[row + i] + n) * load(noise_before_[row + j] + n);
        sum += xsimd::select(xsimd::isfinite(term), load(start_[d] + n) * term, Lanes(0.0));
      }
    }
    return total(sum);
  });
}

void Splitting::replicate(std::span<const Kick> rule, std::size_t orders) {
  middle_.reserve(states_ + 1, count_);
  for (std::size_t i = 0; i < states_; ++i) std::copy_n(cloud_[i], count_, middle_[i]);
  std::copy_n(weights_[0], count_, middle_[states_]);
  copies_ = rule.size() * orders;
  cloud_.reserve(states_, count());
  weights_.reserve(1, count());
  for (std::size_t copy = 0; copy < copies_; ++copy) {
    const Kick& kick = rule[copy / orders];
    const double share = kick.weight / static_cast<double>(orders);
    for (std::size_t i = 0; i <= states_; ++i) {
      const double* const from = middle_[i];
      double* const to = (i < states_ ? cloud_[i] : weights_[0]) + copy * count_;
      const Lanes factor(i < states_ ? 1.0 : share);
      const Lanes shift(i < states_ && !noise_varies_ ? kick.shift[i] : 0.0);
      for (std::size_t n = 0, end = count_; n < end; n += width) {
        store(to + n, xsimd::fma(factor, load(from + n), shift));
      }
    }
  }
}

void Splitting::add_noise(const SmallMatrix& covariance, double sharpness) {
  const auto in_frame = rules_.gaussian_kicks(states_, covariance, sharpness, {},
                                              has_few_kicks_ ? few_kicks : most_kicks);
  kicks_.assign(in_frame.begin(), in_frame.end());
  for (Kick& kick : kicks_) kick.shift = times(states_, metric_.lower, kick.shift);
  replicate(kicks_, 1);
}

double Splitting::flow_noise(double t, double length, double sharpness) {
  const std::size_t noises = fields_.size();
  Point strengths{};
  with_dimension(states_, [&](auto d) {
    for (std::size_t j = 0; j < noises; ++j) {
      Lanes sum(0.0);
      for (std::size_t n = 0; n < count_; n += width) {
        LanePoints<d> field;
        for (std::size_t i = 0; i < d; ++i) field[i] = load(noise_before_[j * d + i] + n);
        const Lanes weight = load(weights_[0] + n);
        sum += xsimd::select(weight > 0.0, weight * squared_norm(mapped(metric_.inverse, field)),
                             Lanes(0.0));
      }
      strengths[j] = sharpness * length * total(sum);
    }
  });
  const std::vector<Kick>& rule =
      rules_.rule(noises, strengths, has_few_kicks_ ? few_kicks : most_kicks);
  replicate(rule, orders_);
  double error = 0.0;
  for (std::size_t copy = orders_; copy < copies_; ++copy) {
    for (std::size_t k = 0; k < noises; ++k) {
      const std::size_t j = copy % orders_ == 0 ? k : noises - 1 - k;
      const double duration = rule[copy / orders_].shift[j] * std::sqrt(length);
      if (duration != 0.0) error += flow(fields_[j], {copy * count_, count_, duration, t, t});
    }
  }
  return error;
}

double Splitting::mean_square_change(const Rows& a, const Rows& b, std::size_t vectors,
                                     std::size_t copies) const {
  return with_dimension(states_, [&](auto d) {
    Lanes sum(0.0);
    for (std::size_t row = 0; row < vectors * d; row += d) {
      for (std::size_t first = 0; first < copies * count_; first += count_) {
        for (std::size_t n = 0; n < count_; n += width) {
          LanePoints<d> change;
#pragma GCC unroll 4
          for (std::size_t i = 0; i < decltype(d)::value; ++i) {
            change[i] = load(a[row + i] + first + n) - load(b[row + i] + n);
          }
          const Lanes term =
              load(weights_[0] + first + n) * squared_norm(mapped(metric_.inverse, change));
          sum += xsimd::select(xsimd::isfinite(term), term, Lanes(0.0));
        }
      }
    }
    return total(sum);
  });
}

double Splitting::attempt(double sharpness, double from, double to) {
  const std::size_t d = states_;
  const double length = to - from;
  const double middle = from + 0.5 * length;
  // A coefficient may jump at either end, so the clock stays just inside.
  const double inset = std::min(1e-9 * length + 2e-14 * std::abs(to), 0.25 * length);
  const SmallMatrix diffusion = mean_diffusion(noise_varies_ ? from + inset : middle);
  const SmallMatrix added = matrix_of(d, [&](auto i, auto j) { return length * diffusion[i][j]; });
  // A direction in which the law is all but flat need not be followed on its own scale.
  constexpr double blur = 1e-8;
  const auto widened = [&](auto i, auto j) {
    return (start_law_.covariance[i][j] + added[i][j]) * (i == j ? 1.0 + blur : 1.0);
  };
  metric_ = frame_of(d, {start_law_.mean, matrix_of(d, widened)});
  if (!metric_.is_finite(d)) return 1.0 / most_shrinkage;
  const SmallMatrix growth = sandwich(d, metric_.inverse, added);
  double scale = least_growth;
  double strongest = 0.0;
  for (std::size_t i = 0; i < d; ++i) {
    scale += growth[i][i];
    strongest = std::max(strongest, growth[i][i]);
  }
  if (has_few_kicks_ && strongest > few_kicks_growth) {
    // The noise's share of the variance is g / (1 + g), where g goes with the length.
    return strongest * (1.0 - few_kicks_growth) / std::max(1.0 - strongest, 1e-3) /
           few_kicks_growth;
  }

  cloud_.reserve(d, count_);
  weights_.reserve(1, count_);
  for (std::size_t i = 0; i < d; ++i) std::copy_n(start_[i], count_, cloud_[i]);
  std::copy_n(start_[d], count_, weights_[0]);
  dropped_ = 0.0;
  double flow_error = flow(drift_, {0, count_, 0.5 * length, from + inset, middle});

  const bool is_gentle =
      !drift_has_time_ && !noise_varies_ && flow_error < gentle_share * tolerance_ * scale;
  if (is_gentle) make_backward(0.5 * length);

  // Each of these is an error of the covariance, over what the noise adds: so of second order.
  double split_error = 0.0;
  if (noise_varies_) {
    evaluate(noise_, middle, cloud_, 0, count_, noise_after_);
    split_error +=
        length * mean_square_change(noise_after_, noise_before_, fields_.size(), 1) / scale;
    std::swap(noise_before_, noise_after_);
    split_error += std::pow(flow_noise(middle, length, sharpness), 2) / scale;
    evaluate(noise_, middle, cloud_, 0, count(), noise_after_);
    split_error += std::pow(
        length * mean_square_change(noise_after_, noise_before_, fields_.size(), copies_) / scale,
        2);
  } else {
    add_noise(growth, sharpness);
    split_error += noise_drift(from + inset, to - inset, growth) / scale;
  }
  if (is_gentle) {
    step_forward(0.5 * length);
  } else {
    flow_error += flow(drift_, {0, count(), 0.5 * length, middle, to - inset});
  }
  // Noise that acts all through the step would have felt the drift's change for other lengths of
  // time. For a linear drift the covariance errs by 1/3 to 2/3 of the square of that change.
  split_error += 0.5 * mean_square_change(moves_, moves_, 1, copies_) / scale;

  const double excess = std::max(std::sqrt(split_error / tolerance_),
                                 std::cbrt(flow_error / (flow_share * tolerance_)));
  return dropped_ > droppable_mass ? std::max(excess, 2.0) : excess;
}

double Splitting::noise_drift(double begin, double end, const SmallMatrix& growth) {
  if (!noise_has_time_) return 0.0;
  // Simpson's rule less the midpoint rule.
  const std::size_t d = states_;
  const SmallMatrix first = sandwich(d, metric_.inverse, mean_diffusion(begin));
  const SmallMatrix last = sandwich(d, metric_.inverse, mean_diffusion(end));
  double error = 0.0;
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      error += std::abs((end - begin) * (first[i][j] + last[i][j]) - 2.0 * growth[i][j]) / 6.0;
    }
  }
  return error;
}

double Splitting::step(const Source& source, double from, double to, double& hint) {
  constexpr int most_attempts = 60;
  gather(source);
  for (int tries = 0; tries < most_attempts; ++tries) {
    const double steps = std::ceil((to - from) / hint);
    const double end = steps <= 1.0 ? to : from + (to - from) / steps;
    if (end == from) break;
    const double length = end - from;
    const double excess = attempt(source.sharpness, from, end);
    if (excess <= 1.0) {
      hint = std::min(safety * length / excess, std::max(most_growth * length, hint));
      // A step that passed is tried again, before one of half its length.
      hint = std::max(hint, 1.001 * length);
      if (leaves_chart_) {
        evaluate(to_chart_, 0.0, cloud_, 0, count(), stage_);
        std::swap(cloud_, stage_);
      }
      return end;
    }
    hint = length * (excess < safety / most_shrinkage ? safety / excess : most_shrinkage);
  }
  throw NumericalError(
      fmt::format("no step from t = {:.6g} is short enough: a coefficient is not finite, or "
                  "explodes, where the density has mass",
                  from));
}

MeanAndCovariance Splitting::law() const {
  // Sums about a point of the cloud lose no digits, however far the step went.
  Point centre{};
  for (std::size_t i = 0; i < states_; ++i) centre[i] = cloud_[i][count_ / 2];
  return weighted_moments(states_, cloud_, weights(), count(), centre);
}

}  // namespace fisherflow::moment
