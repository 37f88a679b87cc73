#pragma once

#include <atomic>

namespace fisherflow {

/// How a signal handler or another thread asks a run to stop at a checkpoint.
struct StopRequest {
  std::atomic<bool> is_made = false;

  /// Above zero while the run writes a checkpoint, and so is worth waiting for.
  std::atomic<int> saves_under_way = 0;
};

}  // namespace fisherflow
