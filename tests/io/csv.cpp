#include "fisherflow/io/csv.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/input_table.hpp"

namespace fisherflow {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;

class Csv : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(file_); }

  std::vector<double> column_u(const std::string& text) {
    std::ofstream(file_, std::ios::binary) << text;
    return CsvColumns(file_, std::vector<std::string>{"t", "u"}).numbers(1);
  }

  std::shared_ptr<const Table> table(const std::string& text, std::vector<std::string> axes) {
    std::ofstream(file_, std::ios::binary) << text;
    return read_input_table({"f", file_, std::move(axes), "u"});
  }

 private:
  std::filesystem::path file_ = fmt::format("{}table_{}.csv", testing::TempDir(), getpid());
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
      {"t;u\n0;1.234\n1;2,5\n", "thousands"},
      {std::string("t\0,\0u\0", 6), "UTF-8"}};
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { column_u(fault.first); }, ThrowsMessage<InputError>(HasSubstr(fault.second)));
  }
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
