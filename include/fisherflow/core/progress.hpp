#pragma once

#include <functional>
#include <iosfwd>
#include <string_view>

namespace fisherflow {

/// Told, as often as is convenient, what a solver is doing and which fraction of that is done.
/// Never collective: the receiver thins out the calls, and only one rank prints.
using Progress = std::function<void(std::string_view stage, double fraction)>;

inline void ignore_progress(std::string_view /*stage*/, double /*fraction*/) {}

/// Shows progress to a person. It is silent at first, so that a quick run prints nothing.
class ProgressDisplay {
 public:
  enum class Style {
    bar,   ///< One line, redrawn ten times a second and erased at the end.
    lines  ///< For a log: a line each time the run's age has doubled, and at least one a minute.
  };

  ProgressDisplay(std::ostream& out, Style style);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  /// @param seconds  since the run began
  void show(std::string_view stage, double fraction, double seconds);

 private:
  std::ostream& out_;
  Style style_;
  double next_seconds_;
  bool has_bar_ = false;
};

}  // namespace fisherflow
