#pragma once

#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "fisherflow/core/stop_request.hpp"
#include "fisherflow/core/stopwatch.hpp"

namespace fisherflow {

/// Turns SIGUSR1, SIGTERM, SIGINT and the approach of a time limit into a request to stop. Signals
/// belong to the process, so a program has one of these.
class Watchdog {
 public:
  /// Catches the signals from now on, and starts the clock of the time limit.
  Watchdog();

  [[nodiscard]] static StopRequest& request();

  /// As in "on SIGTERM".
  [[nodiscard]] static std::string cause();

  /// For a program with nothing to save: lets the signals end it, as they do by default.
  static void release_signals();

  /// @param walltime    seconds from construction within which the run must have stopped
  /// @param on_overdue  is called from another thread, with the cause, if the run is too deep in
  /// one
  ///                    step to stop in time. Its finished work is on the disk by then.
  void start(std::optional<double> walltime, std::function<void(const std::string&)> on_overdue);

  /// Once the run has stopped or finished.
  void end() { thread_ = {}; }

 private:
  Stopwatch age_;
  std::jthread thread_;
};

}  // namespace fisherflow
