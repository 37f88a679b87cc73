#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/model/spec.hpp"

namespace fisherflow {

inline constexpr std::size_t max_channels = 24;

/// A set of channels: bit j stands for channel j.
using ChannelSet = std::uint32_t;

/// One row of data.
struct Datum {
  double time = 0.0;
  std::span<const double> values{};  ///< One for each channel; NaN where it is missing.

  /// For continuous observations, the length of time that the increments cover. Otherwise 1.
  double interval = 1.0;

  /// The channels that are not missing.
  [[nodiscard]] ChannelSet present() const;
};

/// Observed data. Times never decrease, and equal times are successive updates.
struct Observations {
  std::vector<double> times{};
  Matrix values{};  ///< A row for each time and a column for each channel. Increments, not a path.

  /// For continuous observations, the positive length of each increment, which ends at its time.
  std::vector<double> intervals{};

  [[nodiscard]] std::size_t size() const { return times.size(); }
  [[nodiscard]] Datum operator[](std::size_t k) const {
    return {times[k], values.row(k), intervals.empty() ? 1.0 : intervals[k]};
  }
};

enum class ObservationMode {
  discrete,   ///< y = sensor + noise N(0, I), or a distribution, or a log-likelihood.
  continuous  ///< dY = sensor dt + noise dV.
};

/// The law of one channel, given the state.
struct ChannelLaw {
  enum class Kind { bernoulli, poisson, normal, student };
  Kind kind = Kind::normal;
  Formula location{};  ///< The probability, the rate, the mean or the centre.
  Formula scale{};     ///< Of `normal`, where it is the standard deviation, and of `student`.
  Formula freedom{};   ///< The degrees of freedom of `student`.
};

/// How data arise, as the user gave it, with the parameters still free. It has either `sensor`
/// with one of `noise` and `covariance`, or `distributions`, or `log_likelihood`.
///
/// With d states, channel j is variable d + j. Only `log_likelihood` may use it.
struct ObservationSpec {
  ObservationMode mode = ObservationMode::discrete;
  std::vector<std::string> columns{};  ///< The name of each channel.

  std::vector<Formula> sensor{};
  FormulaMatrix noise{};
  FormulaMatrix covariance{};
  std::vector<Formula> period{};  ///< Empty, or one for each channel, with 0 for none.

  /// Of dV and the model's dW: a row for each column of `noise`, and a column for each Brownian
  /// motion of the model. Empty if they are independent.
  FormulaMatrix correlation{};

  std::vector<ChannelLaw> distributions{};  ///< One for each channel; they are independent.

  /// Terms of a sum. A term is left out when a channel that it uses is missing.
  std::vector<Formula> log_likelihood{};
};

/// How data arise, with the parameters bound. Formulas are in the state and t.
struct ObservationModel {
  ObservationMode mode = ObservationMode::discrete;
  std::size_t states = 0;
  std::vector<std::string> columns{};

  /// The mean and covariance of a datum, given the state; for continuous observations, of an
  /// increment per unit time. Also set for `distributions`. Empty for `log_likelihood`.
  std::vector<Expr> sensor{};
  ExprMatrix covariance{};
  std::vector<double> period{};  ///< One for each channel, with 0 for none.

  std::vector<ChannelLaw> distributions{};

  /// Terms that are added to the log-likelihood of the sensors, if there are any. Variables are
  /// as in `likelihood_formula`.
  std::vector<Expr> terms{};

  /// d<Y, W>/dt: a row for each channel and a column for each column of `Model::noise`. Empty if
  /// the noises are independent. No filter reads it: see `condition_on`.
  ExprMatrix coupling{};

  std::vector<Formula> sources{};  ///< The formulas as typed, for messages.

  [[nodiscard]] std::size_t channels() const { return columns.size(); }
  [[nodiscard]] ChannelSet all_channels() const { return (ChannelSet{1} << channels()) - 1; }
  [[nodiscard]] bool is_continuous() const { return mode == ObservationMode::continuous; }
  [[nodiscard]] bool is_correlated() const { return !coupling.empty(); }
  [[nodiscard]] bool is_gaussian() const { return !sensor.empty() && distributions.empty(); }
  [[nodiscard]] bool can_be_simulated() const { return !sensor.empty(); }
};

/// Binds the parameters and checks every value. `model` is `make_model(model_spec, parameters)`.
/// @throws InputError naming the formula to blame.
[[nodiscard]] ObservationModel make_observation_model(const ObservationSpec& spec,
                                                      const ModelSpec& model_spec,
                                                      const Model& model,
                                                      std::span<const double> parameters);

/// The logarithm of the density of a datum, as the sum of two formulas. With d states and m
/// channels, variable d + j is the value of channel j, and variable d + m is `Datum::interval`.
/// An increment over a time D counts as N(sensor D, covariance D), at the state where it ends.
struct LikelihoodFormula {
  Expr varying;   ///< Depends on the state.
  Expr constant;  ///< Does not.
};

[[nodiscard]] LikelihoodFormula likelihood_formula(const ObservationModel& observation,
                                                   ChannelSet present);

/// Why the datum cannot arise, such as a count that is negative; nothing if it can.
[[nodiscard]] std::optional<std::string> datum_fault(const ObservationModel& observation,
                                                     const Datum& datum);

}  // namespace fisherflow
