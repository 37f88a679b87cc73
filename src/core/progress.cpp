#include "fisherflow/core/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>
#include <string>

namespace fisherflow {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
constexpr double bar_width = 24;

}  // namespace

ProgressDisplay::ProgressDisplay(std::ostream& out, Style style)
    : out_(out), style_(style), next_seconds_(style == Style::bar ? 0.2 : 1.0) {}

ProgressDisplay::~ProgressDisplay() {
  if (has_bar_) out_ << erase_line << std::flush;
}

void ProgressDisplay::show(std::string_view stage, double fraction, double seconds) {
  if (seconds < next_seconds_) return;
  const double done = fraction > 0.0 ? std::min(fraction, 1.0) : 0.0;
  if (style_ == Style::bar) {
    const std::string filled(static_cast<std::size_t>(done * bar_width), '#');
    out_ << fmt::format("{}[{:<24}] {:3.0f}% {:4.0f} s  {:.38}", erase_line, filled, 100 * done,
                        seconds, stage);
    has_bar_ = true;
    next_seconds_ = seconds + 0.1;
  } else {
    out_ << fmt::format("[{:.0f} s] {}: {:.0f}%\n", seconds, stage, 100 * done);
    next_seconds_ = seconds + std::min(seconds, 60.0);
  }
  out_ << std::flush;
}

}  // namespace fisherflow
