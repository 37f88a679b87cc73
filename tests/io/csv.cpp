#include "fisherflow/io/csv.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/input_table.hpp"
#include "fuzz/csv.hpp"
#include "support/scratch_file.hpp"

namespace fisherflow {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;

class Csv : public testing::Test {
 protected:
  CsvColumns columns(const std::string& text) {
    return {file_.holding(text), std::vector<std::string>{"t", "u"}};
  }

  std::vector<double> column_u(const std::string& text) { return columns(text).numbers(1); }

  std::shared_ptr<const Table> table(const std::string& text, std::vector<std::string> axes) {
    return read_input_table({"f", file_.holding(text), std::move(axes), "u"});
  }

 private:
  ScratchFile file_{"table.csv"};
};

TEST_F(Csv, FilesAsPeopleSaveThemReadAlike) {
  for (const char* text : {
           "t,u\n0,1.5\n1,-2\n",
           "t;u\n0;1,5\n1;-2",
           "t;u\n0;1.5\n1;-2",
           "t\tu\n0\t1,5\n1\t-2\n",
           "\xEF\xBB\xBFt,u\r\n0,1.5\r\n1,-2\r\n",
           "t,u\r0,1.5\r1,-2\r",
           "\"t\",\"u\"\n\"0\",\"1,5\"\n\"1\",\"-2\"\n",
           "Run 7; the 5\" valve, open\n\n T , U ,,\n\n0, +1.5,,\n,,,\n1,\u22122\n\n",
           "note,u,t\n\"a, \"\"b\"\"\nc\",15e-1,0\n,-2,1\n",
           "# t,u\n0,1.5\n1,-2\n",
           "t,U,u\n0,7,1.5\n1,7,-2\n",
           "# t u\n0.0e+00 1.5e+00\n1.0e+00 -2.0e+00\n",
           "   t \t  u  note\n\n  0.0  0.15D+01 \"a b\"\n  1.0 -0.20D+01 c \n",
           "t and u of run 7\nt,u\n0,1.5\n1,-2\n",
       }) {
    EXPECT_THAT(column_u(text), ElementsAre(1.5, -2.0)) << text;
  }
}

TEST_F(Csv, MissingValuesAreNan) {
  EXPECT_THAT(column_u("t,u\n0,\n1,NA\n2,nan\n3\n"),
              ElementsAre(IsNan(), IsNan(), IsNan(), IsNan()));
}

TEST_F(Csv, FaultsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "is empty"},
      {"title\nt,v\n0,1\n", ":2: no column is named \"u\""},
      {"t,u,u\n0,1,2\n", ":1: columns 2 and 3"},
      {"t,u\n\n", "no rows"},
      {"t,u\n0,1\n\n1,2 kg\n", ":4: \"2 kg\""},
      {"t,u\n0,inf\n", ":2: \"inf\""},
      {"t,u\n0,1,5\n", ":2: this row has 3 cells"},
      {"t,u\n0,\"1\n1,2\n", ":2: a quotation mark"},
      {"t,u\n0,\"1,234\"\n", "thousands"},
      {"t,u\n0,\"1,234.5\"\n", "no thousands separator"},
      {"t x u\n0 1 2\n1   3\n", ":3: this row has 2 cells"},
      {"0,1.5\n1,-2\n", "needs a row of names"},
      {"t;u\n0;1.234\n1;2,5\n", "thousands"},
      {std::string("t\0,\0u\0", 6), "UTF-8"}};
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { column_u(fault.first); }, ThrowsMessage<InputError>(HasSubstr(fault.second)));
  }
}

TEST_F(Csv, EightDigitsAreDatesIfAllRowsAre) {
  Calendar calendar{.unit = "day"};
  EXPECT_THAT(columns("t,u\n20240228,1\n20240301,1\n").times(0, calendar), ElementsAre(0, 2));
  EXPECT_THAT(columns("t,u\n20240228,1\n20240299,1\n").times(0, calendar),
              ElementsAre(20240228, 20240299));
  calendar = {};
  EXPECT_THAT([&] { return columns("t,u\n20240228,1\n").times(0, calendar); },
              ThrowsMessage<InputError>(HasSubstr("time.unit")));
}

TEST_F(Csv, AnyDamagedFileIsReadOrRefused) {
  std::mt19937 random(1);
  int accepted = 0;
  for (const char* clean :
       {"Run 7\nt;x;u\n0;0;1,5\n0;1;\"2\"\n1;0;-3e2\n1;1;4\n", "# t u\n0.5 1.0D-03\n1 NA\n",
        "t,u\n2024-03-09T14:05:30.25+01:00,1.5\n2024-03-10 00:00Z,2\n"}) {
    for (int trial = 0; trial < 300; ++trial) {
      const std::string text = damaged(clean, random);
      EXPECT_NO_THROW(accepted += exercise_csv(text) ? 1 : 0) << text;
    }
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(100), testing::Lt(800)));
}

TEST_F(Csv, TableRowsMayComeInAnyOrder) {
  const auto f = table("t,x,u\n1,0,10\n0,4,2\n0,0,0\n1,4,12\n", {"t", "x"});
  const double t = 0.5;
  const double x = 1.0;
  double value = 0.0;
  f->evaluate(std::array{&t, &x}, {&value, 1});
  EXPECT_DOUBLE_EQ(value, 5.5);
}

TEST_F(Csv, TablesHaveOneValueAtEveryKnot) {
  EXPECT_THAT([&] { table("t,u\n0,1\n0,2\n", {"t"}); },
              ThrowsMessage<InputError>(HasSubstr(":3: t = 0 already has")));
  EXPECT_THAT([&] { table("t,u\n0,1\n1,\n", {"t"}); },
              ThrowsMessage<InputError>(HasSubstr(":3: column \"u\" has no value")));
  EXPECT_THAT(
      [&] {
        table("t,x,u\n0,0,1\n1,1,2\n", {"t", "x"});
      },
      ThrowsMessage<InputError>(HasSubstr("no row has t = 0, x = 1")));
}

}  // namespace
}  // namespace fisherflow
