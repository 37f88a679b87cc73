#include "fisherflow/core/progress.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

namespace fisherflow {
namespace {

/// What is shown of a run that reports a hundred times a second.
std::string shown(ProgressDisplay::Style style, int reports) {
  std::ostringstream out;
  {
    ProgressDisplay display(out, style);
    for (int k = 0; k < reports; ++k) display.show("grid", 1.0 * k / reports, 0.01 * k);
  }
  return out.str();
}

TEST(ProgressDisplay, IsSilentInAQuickRun) {
  EXPECT_EQ(shown(ProgressDisplay::Style::bar, 10), "");
  EXPECT_EQ(shown(ProgressDisplay::Style::lines, 10), "");
}

TEST(ProgressDisplay, WritesFewPlainLinesToALog) {
  const std::string log = shown(ProgressDisplay::Style::lines, 20'000);
  EXPECT_EQ(std::ranges::count(log, '\n'), 9);  // At 1, 2, 4, ..., 64, 124 and 184 seconds.
  EXPECT_THAT(log, testing::HasSubstr("[64 s] grid: 32%\n"));
  EXPECT_EQ(log.find_first_of("\r\x1b"), std::string::npos);
}

TEST(ProgressDisplay, RedrawsOneLineAndErasesIt) {
  const std::string screen = shown(ProgressDisplay::Style::bar, 200);
  EXPECT_THAT(screen, testing::HasSubstr("[############ "));
  EXPECT_THAT(screen, testing::EndsWith("\r\x1b[K"));
  EXPECT_EQ(screen.find('\n'), std::string::npos);
}

}  // namespace
}  // namespace fisherflow
