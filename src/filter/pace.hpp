#pragma once

#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// The times at which a prediction must stop, so that it steps over no jump or pulse.
class Timeline {
 public:
  explicit Timeline(const Problem& problem);

  /// The first stop after `t`, or `limit` if that comes first.
  [[nodiscard]] double next(double t, double limit) const;

  /// The last stop before `t`, or `limit` if that is later.
  [[nodiscard]] double previous(double t, double limit) const;

 private:
  std::vector<double> stops_;
};

/// Fills `sample` with at most `most` of the points, evenly spaced among them.
void thin_out(const Matrix& points, std::size_t most, Matrix& sample);

/// How fast a model changes the points that it moves: a step of weak order 2 and length h has a
/// relative error of about (h rate)^2 / 10.
class Pace {
 public:
  explicit Pace(const Model& model);

  [[nodiscard]] bool is_constant() const { return is_constant_; }

  /// The root mean square of the rate over some of the points, within a span of the `Timeline`.
  [[nodiscard]] double rate(double t, double span, const Matrix& points);

 private:
  Program rate_;
  bool is_constant_ = false;
  bool varies_in_time_ = false;
  Matrix sample_;
  Matrix values_;
};

}  // namespace fisherflow
