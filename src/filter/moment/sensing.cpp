#include "filter/moment/sensing.hpp"

namespace fisherflow::moment {

Sensing::Sensing(const ObservationModel& observation)
    : general_(observation),
      is_continuous_(observation.is_continuous()),
      sensors_(observation.sensor) {
  bool is_plain = observation.is_gaussian() && observation.terms.empty();
  for (std::size_t j = 0; is_plain && j < observation.channels(); ++j) {
    const std::vector<Expr>& row = observation.covariance[j];
    channels_.push_back({row[j].constant().value_or(0.0)});
    is_plain = channels_.back().variance > 0.0 && observation.period[j] == 0.0 &&
               std::ranges::count_if(row, &Expr::is_zero) + 1 == std::ssize(row);
  }
  if (!is_plain) channels_.clear();
}

void Sensing::evaluate(const Datum& datum, std::span<const double* const> states, std::size_t count,
                       double* out) {
  const std::size_t channels = channels_.size();
  if (channels == 0) {
    general_.evaluate(datum, states, {out, count});
    for (std::size_t n = 0; n < count; n += width) store(out + n, floored(load(out + n)));
    return;
  }
  const double interval = is_continuous_ ? datum.interval : 1.0;
  if (interval != interval_) {
    for (Channel& channel : channels_) {
      channel.weight = -0.5 / (channel.variance * interval);
      channel.constant = -0.5 * std::log(2.0 * std::numbers::pi * channel.variance * interval);
    }
    interval_ = interval;
  }
  readings_.reserve(channels, count);
  std::array<double*, max_channels> rows;
  for (std::size_t j = 0; j < channels; ++j) rows[j] = readings_[j];
  sensors_.evaluate(datum.time, states, {rows.data(), channels}, count);
  for (std::size_t n = 0; n < count; n += width) {
    Lanes sum(0.0);
    for (std::size_t j = 0; j < channels; ++j) {
      if (std::isnan(datum.values[j])) continue;
      const Lanes miss = xsimd::fnma(Lanes(interval), load(rows[j] + n), Lanes(datum.values[j]));
      sum = xsimd::fma(channels_[j].weight * miss, miss, sum + channels_[j].constant);
    }
    store(out + n, floored(sum));
  }
}

}  // namespace fisherflow::moment
