// How a Splitting moves its points along a field.
#include "filter/moment/prediction/splitting.hpp"

namespace fisherflow::moment {

void Splitting::evaluate(const Program& program, double t, const Rows& points, std::size_t first,
                         std::size_t count, Rows& results) const {
  std::array<const double*, max_filter_dimension> in{};
  std::array<double*, max_filter_dimension * max_filter_dimension> out{};
  const std::size_t outputs = program.outputs();
  results.reserve(outputs, count);
  for (std::size_t i = 0; i < states_; ++i) in[i] = points[i] + first;
  for (std::size_t k = 0; k < outputs; ++k) out[k] = results[k];
  program.evaluate(t, in, std::span(out).first(outputs), count);
}

template <std::size_t D>
double Splitting::finish_flow(const Leg& leg) {
  Lanes error(0.0);
  Lanes dropped(0.0);
  const SmallMatrix metric = metric_.inverse;
  for (std::size_t n = 0; n < leg.count; n += width) {
    LanePoints<D> move;
    LanePoints<D> miss;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < D; ++i) {
      move[i] = leg.duration / 6.0 * (load(moves_[i] + n) + load(slopes_[i] + n));
      miss[i] = move[i] - leg.duration * load(midpoint_slopes_[i] + n);
    }
    const Lanes square = squared_norm(mapped(metric, miss));
    const auto followed = square <= Lanes(1.0);
    const Lanes before = load(weights_[0] + leg.first + n);
    const Lanes weight = xsimd::select(followed, before, Lanes(0.0));
    store(weights_[0] + leg.first + n, weight);
    dropped += before - weight;
    error = xsimd::fma(weight, xsimd::sqrt(xsimd::select(followed, square, Lanes(0.0))), error);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < D; ++i) {
      const Lanes kept = xsimd::select(followed, move[i], Lanes(0.0));
      store(moves_[i] + n, kept);
      store(cloud_[i] + leg.first + n, load(cloud_[i] + leg.first + n) + kept);
    }
  }
  dropped_ += total(dropped);
  return total(error);
}

double Splitting::flow(const Program& field, const Leg& leg) {
  for (Rows* rows : {&stage_, &moves_}) rows->reserve(states_, leg.count);
  const double middle = 0.5 * (leg.begin + leg.end);
  const std::size_t count = leg.count;
  // stage = y + reach slopes, and moves = earlier + share slopes.
  const auto advance = [&](const Rows& slopes, double reach, bool is_first) {
    for (std::size_t i = 0; i < states_; ++i) {
      const double* const slope = slopes[i];
      const double* const y = cloud_[i] + leg.first;
      double* const stage = stage_[i];
      double* const sum = moves_[i];
      for (std::size_t n = 0; n < count; n += width) {
        const Lanes k = load(slope + n);
        store(stage + n, xsimd::fma(Lanes(reach), k, load(y + n)));
        store(sum + n, is_first ? k : xsimd::fma(Lanes(2.0), k, load(sum + n)));
      }
    }
  };
  evaluate(field, leg.begin, cloud_, leg.first, count, slopes_);
  advance(slopes_, 0.5 * leg.duration, true);
  evaluate(field, middle, stage_, 0, count, midpoint_slopes_);

  advance(midpoint_slopes_, 0.5 * leg.duration, false);
  evaluate(field, middle, stage_, 0, count, slopes_);
  advance(slopes_, leg.duration, false);
  evaluate(field, leg.end, stage_, 0, count, slopes_);
  return with_dimension(states_, [&](auto d) { return finish_flow<d>(leg); });
}

void Splitting::make_backward(double duration) {
  // The last stage's slope is that at the end, to the order that matters.
  for (std::size_t i = 0; i < states_; ++i) {
    for (std::size_t n = 0; n < count_; n += width) {
      const Lanes end = xsimd::fma(Lanes(duration), load(slopes_[i] + n), load(start_[i] + n));
      store(cloud_[i] + n, xsimd::select(load(weights_[0] + n) > 0.0, end, load(cloud_[i] + n)));
    }
  }
}

void Splitting::step_forward(double duration) {
  const std::size_t points = count();
  evaluate(drift_, 0.0, cloud_, 0, points, moves_);
  double* const weights = weights_[0];
  Lanes dropped(0.0);
  for (std::size_t i = 0; i < states_; ++i) {
    double* const moves = moves_[i];
    double* const y = cloud_[i];
    for (std::size_t n = 0; n < points; n += width) {
      Lanes move = duration * load(moves + n);
      if (const auto followed = xsimd::isfinite(move); !xsimd::all(followed)) {
        dropped += xsimd::select(followed, Lanes(0.0), load(weights + n));
        store(weights + n, xsimd::select(followed, load(weights + n), Lanes(0.0)));
        move = xsimd::select(followed, move, Lanes(0.0));
      }
      store(moves + n, move);
      store(y + n, load(y + n) + move);
    }
  }
  dropped_ += total(dropped);
}

}  // namespace fisherflow::moment
