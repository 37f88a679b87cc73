#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/observation.hpp"
#include "fisherflow/numerics/random.hpp"

namespace fisherflow {

/// Evaluates the log-likelihood of data over arrays of states, with SIMD. Each set of present
/// channels is compiled when it is first met.
class Likelihood {
 public:
  explicit Likelihood(ObservationModel observation);

  /// Writes log p(datum | state) for as many states as `values` holds; state i is read from
  /// `states[i]`. A datum with no channel gives 0. Where the formulas have no value, as for a
  /// negative variance, the result is minus infinity and never NaN.
  void evaluate(const Datum& datum, std::span<const double* const> states,
                std::span<double> values);

  /// `points` has a row for each state.
  void evaluate(const Datum& datum, const Matrix& points, std::span<double> values);

 private:
  struct Compiled {
    Program varying;
    Program constant;
  };

  ObservationModel observation_;
  std::map<ChannelSet, Compiled> compiled_;
  Matrix repeated_;  ///< The datum, once for each point of a block.
  std::vector<const double*> variables_;
};

/// Draws data, given the state.
class DatumSampler {
 public:
  /// @throws InputError if the observations are known only by their log-likelihood.
  explicit DatumSampler(const ObservationModel& observation);

  /// Writes a datum for each column of `states` into that column of `values`, which is reshaped to
  /// a row for each channel. Column i depends only on path `first.path + i` and on `event`. It
  /// takes the purposes from `first.purpose` to that plus `event`.
  ///
  /// For continuous observations it is the increment over a step of length `interval`, short enough
  /// for the sensor to count as constant; add such steps to make a longer increment. With
  /// correlated noise, `states` are those at the step's start, and `brownian` holds the increments
  /// that `Stepper::advance` takes for the step. It is not read otherwise.
  void draw(double t, double interval, const Matrix& states, const Matrix& brownian,
            const StreamName& first, std::uint32_t event, Matrix& values);

 private:
  void draw_gaussian(double length, NormalStreams& normals, const Matrix& brownian, Matrix& values);

  ObservationModel observation_;
  Program coefficients_;
  Matrix evaluated_;
  Matrix noise_;
};

}  // namespace fisherflow
