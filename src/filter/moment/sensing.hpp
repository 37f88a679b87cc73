#pragma once

#include "filter/moment/rows.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow::moment {

/// Stands for the logarithm of 0, so that differences of exponents stay finite.
inline constexpr double log_zero = -1e200;

/// An exponent below this stands for a density of 0.
inline constexpr double impossible = -1e100;

/// NaN counts as the logarithm of 0 too.
[[nodiscard]] inline Lanes floored(const Lanes& exponent) {
  return xsimd::select(exponent > log_zero, exponent, Lanes(log_zero));
}

/// `Likelihood` on few nodes, where the fixed cost of each operation of a formula counts. Sensors
/// with independent Gaussian noises of constant size take a shorter way.
class Sensing {
 public:
  explicit Sensing(const ObservationModel& observation);

  /// Writes the log-likelihood at `count` states, a whole number of lanes. It is at least
  /// `log_zero`.
  void evaluate(const Datum& datum, std::span<const double* const> states, std::size_t count,
                double* out);

 private:
  struct Channel {
    double variance = 0.0;
    double weight = 0.0;    ///< Of the squared miss, over `interval_`.
    double constant = 0.0;  ///< The logarithm of the density's peak.
  };

  Likelihood general_;
  bool is_continuous_;
  std::vector<Channel> channels_;  ///< Empty if there is no shorter way.
  double interval_ = 0.0;
  Program sensors_;
  Rows readings_;
};

}  // namespace fisherflow::moment
