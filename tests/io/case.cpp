#include "fisherflow/io/case.hpp"

#include <gmock/gmock.h>

#include <limits>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "fuzz/case.hpp"
#include "support/cases.hpp"
#include "support/scratch_file.hpp"

namespace fisherflow {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

constexpr double infinity = std::numeric_limits<double>::infinity();

const std::string minimal = R"([model]
state = ["x", "y"]
drift = ["-rate*x", "-y"]
noise = [[1, 0], [0, 1]]
[initial]
point = [0, 0]
[time]
end = 2
[parameters]
rate = 3
)";

Case read(const std::string& more = "", const Overrides& overrides = {}) {
  return parse_case(minimal + more, "case.toml", overrides);
}

std::string refusal(const std::string& more, const Overrides& overrides = {}) {
  try {
    static_cast<void>(read(more, overrides));
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(CaseFile, HasTheLibrarysDefaults) {
  const Case input = read();
  EXPECT_EQ(input.grid.tolerance, GridOptions{}.tolerance);
  EXPECT_EQ(input.grid.modes, GridOptions{}.modes);
  EXPECT_EQ(input.sample.paths, SampleOptions{}.paths);
  EXPECT_EQ(input.sample.seed, SampleOptions{}.seed);
  EXPECT_EQ(input.times.size(), 21);
  EXPECT_EQ(input.times[10], 1.0);
  EXPECT_EQ(input.text, minimal);
  EXPECT_EQ(input.model.drift[1].place, "case.toml:3: model.drift[2]");
}

TEST(CaseFile, ParametersFollowThoseTheyAreDefinedBy) {
  const Case input = read("a = \"2*b\"\nb = \"rate + 1e0\"\n", {"model.drift=['a', 0]"});
  EXPECT_THAT(input.parameter_names, ElementsAre("rate"));
  EXPECT_EQ(number(input.model.drift[0], input.parameters), 8.0);
  EXPECT_EQ(number(input.model.drift[0], std::vector{4.0}), 10.0);
}

TEST(CaseFile, ReadsEveryFormOfOutputTimes) {
  EXPECT_THAT(read("", {"time.outputs=[0.5, '1/rate*3']"}).times, ElementsAre(0, 0.5, 1, 2));
  EXPECT_THAT(read("", {"time.outputs=[0, 2]"}).times, ElementsAre(0, 2));
  EXPECT_THAT(read("", {"time.start=-1", "time.outputs=rate"}).times, ElementsAre(-1, 0, 1, 2));
  EXPECT_THAT(read("", {"time.end=0.3", "time.outputs=['3*0.1']"}).times, ElementsAre(0, 0.3));
  EXPECT_THAT(read("", {"time.end=inf"}).times, ElementsAre(0, infinity));
  EXPECT_THAT(read("", {"time.end='inf'", "time.outputs=[1]"}).times, ElementsAre(0, 1, infinity));
}

TEST(CaseFile, ReadsTheMethodsSettings) {
  const Case input = read(R"([grid]
points = 40
density = false
memory = 0.5
[sample]
paths = 1e6
seed = 9007199254740993
[[family]]
degree = [8, 2]
[[family]]
degree = 4
)");
  EXPECT_THAT(input.grid.points, ElementsAre(40, 40));
  EXPECT_EQ(input.grid.keep_density, false);
  EXPECT_EQ(input.grid.memory, 536870912.0);
  EXPECT_EQ(input.sample.paths, 1'000'000);
  EXPECT_EQ(input.sample.seed, 9007199254740993);
  const auto degree = [](int n) { return testing::Field(&FamilyOptions::degree, n); };
  EXPECT_THAT(input.members, ElementsAre(degree(2), degree(4), degree(8)));
}

TEST(CaseFile, PutsEachBoundaryOnItsSide) {
  const Case input = read(R"([domain.y]
lower = -1
upper = "rate"
boundary = ["reflecting", "Absorbing"]
)");
  EXPECT_FALSE(input.model.domain[0].lower.at);
  EXPECT_EQ(input.model.domain[1].lower.boundary, Boundary::reflecting);
  EXPECT_EQ(input.model.domain[1].upper.boundary, Boundary::absorbing);
  EXPECT_EQ(number(*input.model.domain[1].upper.at, input.parameters), 3.0);
}

TEST(CaseFile, KeepsOverridesInItsTextAndExpectationsInOrder) {
  const Case input = read("[expectations]\nz = \"x\"\nb = \"y\"\n",
                          {"parameters.rate=0.1+0.2", "expectations.a=x*y", "expectations.z=1",
                           "initial={density='exp(-x^2 - y^2)'}", "time.end=0.7000000000000001"});
  const auto named = [](const char* name) { return testing::Field(&Expectation::name, name); };
  EXPECT_THAT(input.expectations, ElementsAre(named("z"), named("b"), named("a")));
  const Case again = parse_case(input.text, "again.toml");
  EXPECT_THAT(again.parameters, ElementsAre(0.1 + 0.2));
  EXPECT_EQ(again.times.back(), 0.7000000000000001);
  EXPECT_TRUE(again.model.initial.density);
}

TEST(CaseFile, NamesThePlaceAndTheCauseInTheFile) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"[gird]", "case.toml:11: gird: unknown table; did you mean 'grid'?"},
      {"[grid]\ntolerence = 1", ":12: grid.tolerence: unknown key; did you mean 'tolerance'?"},
      {"[grid]\ndegree = 4", "'degree' belongs under [family]"},
      {"rate = 4", "case.toml:11:8: not valid TOML"},
      {"x = 1", ":11: parameters.x: 'x' is defined twice; see case.toml:2: model.state[1]"},
      {"pi = 3", "'pi' is built in"},
      {"a = \"b\"\nb = \"2*a\"", "is defined by itself: a -> b -> a"},
      {"a = \"x\"", "case.toml:11: parameters.a"},
      {"a = nan", "expected a finite number"},
      {"[domain.z]", "domain.z: there is no such state"},
      {"[domain]\nlower = 0", "as in [domain.x]"},
      {"[domain.x]\nlower = 0", "'boundary' is missing"},
      {"[domain.x]\nboundary = \"absorbing\"", "needs a finite 'lower' or 'upper'"},
      {"[domain.x]\nlower = 1\nupper = 0", "domain.x.upper: must be above lower = 1"},
      {"[domain.x]\nlower = 0\nboundary = \"periodic\"", "needs both 'lower' and 'upper'"},
      {"[domain.x]\nlower = 0\nboundary = \"reflective\"", "did you mean 'reflecting'?"},
      {"[expectations]\ntime = \"t\"", "the result keeps 'time'"},
      {"[inputs.u]\nfile = \"none.csv\"\naxes = \"t\"\ncolumn = \"u\"", ":11: inputs.u: none.csv"},
      {"[family]\ndegree = [2, 3]", "case.toml:12: family.degree[2]"},
      {"[family]\ndegree = [2, 2]", "tamed_2 is listed twice"}};
  for (const auto& [more, message] : faults) EXPECT_THAT(refusal(more), HasSubstr(message));
}

TEST(CaseFile, NamesThePlaceAndTheCauseInAnOverride) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"grid", "expected table.key=value"},
      {"parameters.rat=1", "no such parameter; did you mean 'rate'?"},
      {"model.drift=[-x, -y]", "to keep the quotes"},
      {"model.drift=[1]", "case.toml: --set model.drift: expected a list of 2"},
      {"model.noise=[1, 1]", "model.noise[1]: expected a row in brackets"},
      {"model.noise=[[1, 0], [1]]", "model.noise[2]: expected a list of 2"},
      {"model.correlation=[[1]]", "expected a list of 2 rows"},
      {"model.conductivity=[[1, 0], [0, 1]]", "cannot be given together with 'conductivity'"},
      {"initial.mean=[0, 0]", "cannot be given together with 'point'"},
      {"time.end=0", "expected a time after start = 0, found 0"},
      {"time.end=2020-01-01", "found a date"},
      {"time.outputs=0.1", "expected a whole number from 1 to 100000"},
      {"time.outputs=[1, 0.5]", "expected a time later than 1"},
      {"time.outputs=[3]", "expected a time from 0 to 2"},
      {"grid.tolerance=0", "between 0 and 1"},
      {"grid.points=[10]", "expected a list of 2"},
      {"sample.step=-1", "expected a positive number"}};
  for (const auto& [change, message] : faults) {
    EXPECT_THAT(refusal("", {change}), HasSubstr(message));
  }
}

TEST(CaseFile, SaysHowToMendWhatWasTypedInAHurry) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"\u03c3 = 0.7", "in quotes, as in \"\u03c3\""},
      {"a = \u201crate\u201d", "curly quotes"},
      {"a =\u00a01", "no-break space"},
      {"a = 0,7", "decimals with a point"},
      {"a = .5", "numbers like 0.5"},
      {"a = 1d-3", "-1e-3"},
      {"a = \u22121", "-1e-3"},
      {"a = 2*rate", "formulas and words in double quotes"},
      {"a = 2 * rate", "formula in double quotes"},
      {"a = \"rate\n", "closing quote"},
      {"a: 1", "key = value"},
      {"a = [1 0; 0 1]", "commas between items"},
      {"[grid]\rpoints = 9", "line ends"},
      {"[sample]\ndt = 0.1", "[sample] has paths, seed"},
      {"[domain.x]\nupper = \"Infinity\"", "write infinity as inf"},
      {"[inputs.u]\nfile = \"\"\naxes = \"t\"\ncolumn = \"u\"",
       "inputs.u.file: expected the name of a file"}};
  for (const auto& [more, message] : faults) EXPECT_THAT(refusal(more), HasSubstr(message));
}

TEST(CaseFile, NeverTakesADateForAFormula) {
  for (const std::string end : {"2024/03/09", "2024-3-9", "2024.03.09", "2024/3/9 00:00"}) {
    EXPECT_EQ(
        read("", {"time.start='2024-03'", "time.unit=day", "time.end='" + end + "'"}).times.back(),
        8);
  }
  EXPECT_THAT(refusal("", {"time.end='9/3/2024'"}), HasSubstr("such as 2024-03-09"));
  EXPECT_EQ(read("", {"time.end='2000/10'"}).times.back(), 200);
}

TEST(CaseFile, FindsALaterParameterInTypesetText) {
  const std::string more = "a = \"2\u00d7\u03c3\u00b2\"\n\"\u03c3\" = 3\n";
  EXPECT_EQ(read(more, {"time.end=a"}).times.back(), 18);
}

TEST(CaseFile, LeavesNoColumnOfQuotesUnreadForItsSpelling) {
  const ScratchFile file("quotes.csv");
  const auto quotes = [&](const std::string& text) {
    const std::string path = file.holding(text).string();
    return read_market_case(read("[market]\nasset = 'x'\nrate = 0\nquotes = '" + path + "'"))
        .market.quotes;
  };
  EXPECT_EQ(quotes("Maturity,Strike,Implied Vol\n1,100,0.2\n")[0].implied_vol, 0.2);
  for (const std::string titles : {"implied_vol,Dividend Yield", "price,option_type",
                                   "implied_vol,weights", "a,impliedVolatility"}) {
    EXPECT_THAT([&] { quotes("maturity,strike," + titles + "\n1,100,0.2,0.1\n"); },
                testing::ThrowsMessage<InputError>(HasSubstr(":1: the column")));
  }
}

TEST(CaseFile, EveryReaderTakesOrRefusesADamagedShippedCase) {
  std::mt19937 random(2);
  for (const char* name :
       {"families", "bearings", "set_point", "heston_calibration", "graph", "ascent", "lagrangian",
        "beta_geodesic", "density_geodesic", "well_fit"}) {
    const std::string clean =
        parse_case(read_case_text(shipped_case_path(name)), shipped_case_path(name), {"sweep={}"})
            .text;
    EXPECT_TRUE(exercise_case(clean)) << name;
    for (int trial = 0; trial < 150; ++trial) {
      const std::string text = damaged(clean, random);
      EXPECT_NO_THROW(exercise_case(text)) << text;
    }
  }
}

TEST(CaseFile, ReadsOrRefusesAnyDamagedFile) {
  const std::string clean = read_case_text(shipped_case_path("heston"));
  const std::string letters = "[]{}\"'=,.#\n -01ex";
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = clean;
    for (int k = 0; k < 2; ++k) text[random() % text.size()] = letters[random() % letters.size()];
    try {
      EXPECT_EQ(parse_case(text, "case.toml").model.drift.size(), 2);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("case.toml:"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace fisherflow
