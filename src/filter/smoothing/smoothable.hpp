#pragma once

#include <cstdint>
#include <vector>

#include "fisherflow/core/matrix.hpp"

// What smoothers need of filters, beyond the interface that all share.
namespace fisherflow {

/// A Gaussian filter.
class GaussianPredictor {
 public:
  virtual ~GaussianPredictor() = default;

  /// Predicts, and returns the slope of the regression of the state at `t` on that before the call.
  virtual Matrix predict_with_slope(double t) = 0;
};

/// A particle filter.
class Lineage {
 public:
  virtual ~Lineage() = default;

  /// For each particle, its parent's place before the last call of `predict`. Empty if each has
  /// kept its place.
  [[nodiscard]] virtual const std::vector<std::uint32_t>& parents() const = 0;
};

/// A filter that follows its tails only as far as the data so far have needed.
class TailFollower {
 public:
  virtual ~TailFollower() = default;

  /// From the next `restart` on, takes all data with the most care that any of this run needed.
  virtual void keep_most_care() = 0;
};

}  // namespace fisherflow
