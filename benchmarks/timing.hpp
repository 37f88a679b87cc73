#pragma once

#include <algorithm>
#include <ctime>
#include <functional>
#include <limits>

namespace fisherflow {

/// The least processor time that `work` takes, over as many runs as fit in `budget` seconds.
inline double best_seconds(const std::function<void()>& work, double budget = 1.0) {
  double best = std::numeric_limits<double>::infinity();
  for (double spent = 0.0; spent < budget;) {
    const std::clock_t begin = std::clock();
    work();
    const double seconds = static_cast<double>(std::clock() - begin) / CLOCKS_PER_SEC;
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

}  // namespace fisherflow
