// With dX = f dt + s dW, dY = h dt + dN, d<N> = S dt and d<N, W> = K dt, the data reveal part of W:
//
//     dX = f dt + G (dY - h dt) + s (I - K^T S^-1 K)^(1/2) dB,      G = s K^T S^-1,
//
// with B independent of Y. Between data Y is taken as a straight line, which makes its integrals
// Stratonovich's (Wong and Zakai), so the drift and the likelihood each get Ito's correction.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "fisherflow/filter/filter.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/interpolation.hpp"

namespace fisherflow {
namespace {

/// The data as functions of time that are constant between the `knots`.
class Pieces {
 public:
  Pieces(const Observations& data, double start) : data_(data), knots_{start} {
    for (std::size_t k = 0; k < data.size(); ++k) {
      if (!(data.times[k] > knots_.back())) continue;
      rows_.push_back(k);
      knots_.push_back(data.times[k]);
    }
  }

  [[nodiscard]] const std::vector<double>& knots() const { return knots_; }

  /// `value` of the datum that covers the time, and `after` past the last one.
  template <class Value>
  [[nodiscard]] Expr during(const std::string& name, const Value& value, double after) const {
    return table(name, knots_, value, after);
  }

  /// `value` of the datum at whose time it is read.
  template <class Value>
  [[nodiscard]] Expr at_data(const std::string& name, const Value& value) const {
    std::vector<double> middles = knots_;
    for (std::size_t k = 0; k + 1 < knots_.size(); ++k) {
      middles[k] = std::midpoint(knots_[k], knots_[k + 1]);
    }
    middles.back() = 2.0 * knots_.back() - knots_.front();
    return table(name, middles, value, 0.0);
  }

 private:
  template <class Value>
  [[nodiscard]] Expr table(const std::string& name, const std::vector<double>& axis,
                           const Value& value, double last) const {
    std::vector<double> values;
    for (const std::size_t k : rows_) values.push_back(value(data_[k]));
    values.push_back(last);
    return call(interpolate(name, {axis}, values, Interpolation::hold), {Expr::time()});
  }

  const Observations& data_;
  std::vector<double> knots_;
  std::vector<std::size_t> rows_;
};

/// What holds while one set of channels is present.
struct Revealed {
  std::vector<Expr> drift;  ///< Added to the model's.
  ExprMatrix noise;
  ExprMatrix diffusion;  ///< Taken from the model's.
  Expr term;             ///< Added to the log-likelihood.
};

Revealed reveal(const FilterProblem& problem, ChannelSet present, const std::vector<Expr>& slopes) {
  const Model& model = problem.signal.model;
  const ObservationModel& observation = problem.observation;
  const std::size_t d = model.dimension();
  const Expr interval = Expr::variable(d + observation.channels());
  std::vector<std::size_t> channels;
  for (std::size_t j = 0; j < observation.channels(); ++j) {
    if ((present >> j & 1U) != 0) channels.push_back(j);
  }
  ExprMatrix covariance;
  ExprMatrix coupling;
  ExprMatrix misses;  // Columns: the data's slope less the sensor, and the same for an increment.
  std::vector<Expr> sensor;
  for (const std::size_t j : channels) {
    covariance.emplace_back();
    for (const std::size_t k : channels) covariance.back().push_back(observation.covariance[j][k]);
    coupling.push_back(observation.coupling[j]);
    sensor.push_back(observation.sensor[j]);
    misses.push_back({slopes[j] - sensor.back(), Expr::variable(d + j) - sensor.back() * interval});
  }
  // In channels whose noise is white, S is the identity.
  const ExprMatrix root = cholesky(covariance);
  coupling = solve_lower(root, coupling);
  misses = solve_lower(root, misses);
  const ExprMatrix gain = product(model.noise, transposed(coupling));
  const ExprMatrix response = product(solve_lower(root, jacobian_of(sensor, d)), gain);
  const ExprMatrix hidden =
      difference(identity_matrix(coupling[0].size()), product(transposed(coupling), coupling));

  Revealed result{std::vector<Expr>(d), product(model.noise, cholesky(hidden)),
                  product(gain, transposed(gain)), Expr()};
  for (std::size_t a = 0; a < channels.size(); ++a) {
    for (std::size_t i = 0; i < d; ++i) {
      result.drift[i] = result.drift[i] + gain[i][a] * misses[a][0];
      for (std::size_t j = 0; j < d; ++j) {
        result.drift[i] =
            result.drift[i] - 0.5 * derivative(gain[i][a], Expr::variable(j)) * gain[j][a];
      }
    }
    // Ito's correction, and the change of the sensor from the middle of the interval to its end.
    for (std::size_t b = 0; b < channels.size(); ++b) {
      const Expr square = misses[a][1] * misses[b][1] + (a == b ? interval : Expr());
      result.term = result.term - 0.5 * response[a][b] * square;
    }
  }
  return result;
}

}  // namespace

FilterProblem condition_on(const FilterProblem& problem, const Observations& data) {
  if (!problem.observation.is_correlated()) return problem;
  const Model& plain = problem.signal.model;
  const Pieces pieces(data, plain.start);
  FilterProblem result = problem;
  result.observation.coupling.clear();
  if (pieces.knots().size() == 1) return result;

  std::vector<Expr> slopes;
  for (std::size_t j = 0; j < problem.observation.channels(); ++j) {
    const auto slope = [j](const Datum& datum) {
      return std::isnan(datum.values[j]) ? 0.0 : datum.values[j] / datum.interval;
    };
    slopes.push_back(pieces.during(fmt::format("slope of channel {}", j), slope, 0.0));
  }
  std::set<ChannelSet> patterns;
  for (std::size_t k = 0; k < data.size(); ++k) patterns.insert(data[k].present());
  patterns.erase(0);

  Model& model = result.signal.model;
  for (const ChannelSet pattern : patterns) {
    const auto matches = [&](const Datum& datum) { return datum.present() == pattern ? 1.0 : 0.0; };
    const Expr holds = pieces.during(fmt::format("channels {}", pattern), matches, 0.0);
    const Revealed revealed = reveal(problem, pattern, slopes);
    for (std::size_t i = 0; i < model.dimension(); ++i) {
      model.drift[i] = model.drift[i] + holds * revealed.drift[i];
      for (std::size_t j = 0; j < model.dimension(); ++j) {
        model.diffusion[i][j] = model.diffusion[i][j] - holds * revealed.diffusion[i][j];
      }
      for (std::size_t j = 0; j < model.noise[i].size(); ++j) {
        model.noise[i][j] = model.noise[i][j] + holds * (revealed.noise[i][j] - plain.noise[i][j]);
      }
    }
    result.observation.terms.push_back(
        revealed.term * pieces.at_data(fmt::format("channels {} at data", pattern), matches));
  }
  model.breaks.clear();
  std::ranges::set_union(plain.breaks, std::span(pieces.knots()).subspan(1),
                         std::back_inserter(model.breaks));
  return result;
}

}  // namespace fisherflow
