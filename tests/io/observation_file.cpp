#include "fisherflow/io/observation_file.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;
using Values = ObservationFileSpec::Values;

class DataFile : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(spec.file); }

  ObservationFile read(const std::string& rows) {
    std::ofstream(spec.file, std::ios::binary) << "t,y\n" << rows;
    return read_observation_file(spec);
  }

  std::vector<double> values(const std::string& rows) {
    const ObservationFile file = read(rows);
    return {file.values.values().begin(), file.values.values().end()};
  }

  void expect_fault(const std::string& rows, const std::string& message) {
    EXPECT_THAT([&] { read(rows); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }

  ObservationFileSpec spec{fmt::format("{}data_{}.csv", testing::TempDir(), getpid()), "t", {"y"}};
};

TEST(Dates, CountFromTheEpoch) {
  EXPECT_EQ(parse_date("2001-09-09T01:46:40Z")->seconds, 1'000'000'000);
  EXPECT_EQ(parse_date("2001-09-09 03:16:40+01:30")->seconds, 1'000'000'000);
  EXPECT_EQ(parse_date("1969/12/31")->seconds, -86'400);
  EXPECT_EQ(parse_date("1970-01-01T00:00:01,25")->fraction, 0.25);
  for (const char* text :
       {"2023-02-29", "03/04/2024", "2024.03", "2024", "2024-01-01T25:00", "1234-5e"}) {
    EXPECT_FALSE(parse_date(text)) << text;
  }
}

TEST(Dates, SurviveBeingWritten) {
  std::mt19937_64 random(1);
  std::uniform_int_distribution<std::int64_t> seconds(-30'000'000'000, 30'000'000'000);
  for (int trial = 0; trial < 1000; ++trial) {
    const Date date{seconds(random), 0.125 * (trial % 8), trial % 3 == 0};
    EXPECT_NEAR(parse_date(format_date(date)).value().seconds_since(date), 0.0, 1e-12);
  }
}

TEST_F(DataFile, DatesBecomeTimesInTheGivenUnit) {
  const std::string rows = "2024-02-28,1\n2024-03-01T06:00,2\n";
  expect_fault(rows, "time.unit");
  spec.unit = "days";
  EXPECT_THAT(read(rows).times, ElementsAre(0.0, 2.25));
  spec.start = *parse_date("2024-02-27");
  EXPECT_THAT(read(rows).times, ElementsAre(1.0, 3.25));
  spec.start = {};
  spec.unit = "microsecond";
  EXPECT_THAT(read("2024-01-01T00:00:00.000001,1\n2024-01-01T00:00:00.000004,1\n").times,
              ElementsAre(0.0, DoubleNear(3.0, 1e-9)));
}

TEST_F(DataFile, FaultsNameTheLine) {
  spec.unit = "day";
  expect_fault("1,0\n\n3,0\n2,0\n", ":5: \"2\" in column \"t\" is earlier than \"3\" on line 4");
  expect_fault("1,0\n,0\n", ":3: this row has no time");
  expect_fault("01/02/2024,0\n", ":2: \"01/02/2024\" in column \"t\" is neither");
  expect_fault("2024-01-01,0\n2024-02-30,0\n", ":3: \"2024-02-30\"");
  expect_fault("2024-01-01T10:00Z,0\n2024-01-01T11:00,0\n", "has no time zone");
  spec.start = 2.0;
  spec.end = 3.0;
  expect_fault("1,0\n", ":2: \"1\" in column \"t\" is before time.start = 2");
  expect_fault("2,0\n4,0\n", ":3: \"4\" in column \"t\" is after time.end = 3");
  EXPECT_THAT(read("2,0\n2,1\n3.0000000000000004,0\n").times, ElementsAre(2.0, 2.0, 3.0));
}

TEST_F(DataFile, APathBecomesItsIncrements) {
  spec.values = Values::path;
  EXPECT_THAT(values("0,5\n1,7\n2,\n3,8\n4,4\n"),
              ElementsAre(IsNan(), 2.0, IsNan(), IsNan(), -4.0));
  expect_fault("0,5\n0,7\n", ":3: \"0\" in column \"t\" repeats");
}

TEST_F(DataFile, TheFirstIncrementBeginsBeforeItsRow) {
  spec.values = Values::increments;
  EXPECT_EQ(read("0.1,1\n0.2,1\n0.3,1\n").start, 0.0);
  EXPECT_THAT(values("0,0\n1,3\n"), ElementsAre(IsNan(), 3.0));
  expect_fault("0.1,1\n0.2,1\n0.4,1\n",
               ":2: this increment ends at its row's time; give time.start");
  spec.start = 0.1;
  expect_fault("0.1,1\n0.2,1\n", ":2: this increment ends at time.start");
}

}  // namespace
}  // namespace fisherflow
