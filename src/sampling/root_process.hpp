#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/numerics/random.hpp"

namespace fisherflow {

/// Square-root processes dq = (inflow - decay q) dt + sqrt(spread q) dW, one for each of some
/// paths, which take a step from their exact laws with SIMD. Each array has an entry for each
/// process.
class RootProcesses {
 public:
  /// Makes room for `count` processes, whose entries the caller then fills.
  void resize(std::size_t count);

  /// Each value rises with its normal number, so that paths with different steps stay together.
  /// @param stops  whether zero stops a process. It does in any case where the inflow is negative.
  void advance(double h, bool stops, const StreamName& first, std::uint32_t event);

  std::vector<std::size_t> offsets;  ///< Of each path's number from the first.
  std::vector<double> inflow;
  std::vector<double> decay;
  std::vector<double> spread;
  std::vector<double> value;   ///< q before the step, and then after it.
  std::vector<double> normal;  ///< The step's normal number, and then the one that q implies.
  std::vector<double> touch;   ///< The fraction of the step at which it stopped; or above 1.

 private:
  void draw_gammas(const StreamName& first, std::uint32_t event, std::vector<double>& numbers);

  // The law after the step is scale * Gamma(shape + Poisson(memory)).
  std::vector<double> scale_;
  std::vector<double> shape_;
  std::vector<double> memory_;

  std::vector<double> used_;
  std::vector<double> gamma_;
  std::uint32_t calls_ = 0;
  std::vector<std::size_t> waiting_;
  std::vector<std::size_t> waiting_offsets_;
  std::vector<double> trials_;
  EventNumbers random_;
};

}  // namespace fisherflow
