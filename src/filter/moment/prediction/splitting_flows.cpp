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
double Splitting::finish_flow(const Leg& block, std::size_t offset) {
  Lanes error(0.0);
  Lanes dropped(0.0);
  const SmallMatrix metric = metric_.inverse;
  for (std::size_t n = 0; n < block.count; n += width) {
    LanePoints<D> move;
    LanePoints<D> miss;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < D; ++i) {
      move[i] = block.duration / 6.0 * (load(slope_sums_[i] + n) + load(slopes_[i] + n));
      miss[i] = move[i] - block.duration * load(midpoint_slopes_[i] + n);
    }
    const Lanes square = squared_norm(mapped(metric, miss));
    const auto followed = square <= Lanes(1.0);
    const Lanes before = load(weights_[0] + block.first + n);
    const Lanes weight = xsimd::select(followed, before, Lanes(0.0));
    store(weights_[0] + block.first + n, weight);
    dropped += before - weight;
    error = xsimd::fma(weight, xsimd::sqrt(xsimd::select(followed, square, Lanes(0.0))), error);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < D; ++i) {
      const Lanes kept = xsimd::select(followed, move[i], Lanes(0.0));
      store(moves_[i] + offset + n, kept);
      store(cloud_[i] + block.first + n, load(cloud_[i] + block.first + n) + kept);
    }
  }
  dropped_ += total(dropped);
  return total(error);
}

double Splitting::flow_block(const Program& field, const Leg& block, std::size_t offset) {
  const double middle = 0.5 * (block.begin + block.end);
  const std::size_t count = block.count;
  // stage = y + reach slopes, and sums = earlier + share slopes.
  const auto advance = [&](const Rows& slopes, double reach, bool is_first) {
    for (std::size_t i = 0; i < states_; ++i) {
      const double* const slope = slopes[i];
      const double* const y = cloud_[i] + block.first;
      double* const stage = stage_[i];
      double* const sum = slope_sums_[i];
      for (std::size_t n = 0; n < count; n += width) {
        const Lanes k = load(slope + n);
        store(stage + n, xsimd::fma(Lanes(reach), k, load(y + n)));
        store(sum + n, is_first ? k : xsimd::fma(Lanes(2.0), k, load(sum + n)));
      }
    }
  };
  evaluate(field, block.begin, cloud_, block.first, count, slopes_);
  advance(slopes_, 0.5 * block.duration, true);
  evaluate(field, middle, stage_, 0, count, midpoint_slopes_);

  advance(midpoint_slopes_, 0.5 * block.duration, false);
  evaluate(field, middle, stage_, 0, count, slopes_);
  advance(slopes_, block.duration, false);
  evaluate(field, block.end, stage_, 0, count, slopes_);
  if (block.first < count_) {
    const std::size_t nodes = std::min(count, count_ - block.first);
    for (std::size_t i = 0; i < states_; ++i)
      std::copy_n(slopes_[i], nodes, end_slopes_[i] + block.first);
  }
  return with_dimension(states_, [&](auto d) { return finish_flow<d>(block, offset); });
}

double Splitting::flow(const Program& field, const Leg& leg) {
  constexpr std::size_t block_size = 256;  // Its four stages then stay in the cache.
  for (Rows* rows : {&stage_, &slope_sums_}) rows->reserve(states_, block_size);
  end_slopes_.reserve(states_, count_);
  moves_.reserve(states_, leg.count);
  double error = 0.0;
  for (std::size_t offset = 0; offset < leg.count; offset += block_size) {
    Leg block = leg;
    block.first += offset;
    block.count = std::min(block_size, leg.count - offset);
    error += flow_block(field, block, offset);
  }
  return error;
}

void Splitting::make_backward(double duration) {
  // The last stage's slope is that at the end, to the order that matters.
  for (std::size_t i = 0; i < states_; ++i) {
    for (std::size_t n = 0; n < count_; n += width) {
      const Lanes end = xsimd::fma(Lanes(duration), load(end_slopes_[i] + n), load(start_[i] + n));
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
