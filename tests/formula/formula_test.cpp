#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/parser.hpp"
#include "fisherflow/formula/program.hpp"
#include "fuzz/formula.hpp"

namespace fisherflow {
namespace {

Expr read(std::string_view text) {
  return parse(text, {.symbols = {{"x", Expr::variable(0)},
                                  {"y", Expr::variable(1)},
                                  {"sigma", Expr::parameter(0)}}});
}

double value(const Expr& formula, double x, double y, double t = 0.0) {
  return Program({formula}).at(t, std::vector{x, y})[0];
}

/// A random formula that is smooth and bounded, with its value at (x, y) from the C library.
std::pair<std::string, double> random_formula(std::mt19937& random, int depth, double x, double y) {
  if (depth == 0) {
    const std::vector<std::pair<std::string, double>> leaves{{"x", x}, {"y", y}, {"0.7", 0.7}};
    return leaves[random() % 3];
  }
  const auto [a, u] = random_formula(random, depth - 1, x, y);
  const auto [b, v] = random_formula(random, static_cast<int>(random() % depth), x, y);
  const std::vector<std::pair<std::string, double>> forms{
      {"(" + a + "+" + b + ")", u + v},
      {"(" + a + "-" + b + ")", u - v},
      {"(" + a + "*" + b + ")", u * v},
      {"(" + a + "/(2+cos(" + b + ")))", u / (2 + std::cos(v))},
      {"sin(3*" + a + ")", std::sin(3 * u)},
      {"exp(-" + a + "^2)", std::exp(-u * u)},
      {"((1+" + a + "^2)^-1.3)", std::pow(1 + u * u, -1.3)},
      {"log(sqrt(cosh(" + a + ")))", std::log(std::sqrt(std::cosh(u)))},
      {"tan(tanh(" + a + "))", std::tan(std::tanh(u))},
      {"lgamma(2+erf(" + a + "))", std::lgamma(2 + std::erf(u))},
      {"atan2(" + a + ",2+atan(" + b + "))", std::atan2(u, 2 + std::atan(v))},
      {"((2+sin(" + a + "))**tanh(" + b + "))", std::pow(2 + std::sin(u), std::tanh(v))}};
  return forms[random() % forms.size()];
}

TEST(Formula, FollowsTheUsualPrecedence) {
  EXPECT_EQ(value(read("-x^2"), 3, 0), -9);
  EXPECT_EQ(value(read("2^3^2"), 0, 0), 512);
  EXPECT_EQ(value(read("x^-1*3"), 2, 0), 1.5);
  EXPECT_EQ(value(read("x/y/2 - t"), 8, 2, 0.5), 1.5);
  EXPECT_EQ(value(read("mod(x, 3) + sign(y) + step(0) + min(x, y)"), -1, -2), 0);
}

TEST(Formula, TypesetTextReadsAsPlainText) {
  EXPECT_EQ(read("x \u2212 x\u00b3"), read("x - x**3"));
  EXPECT_EQ(read("x\u00b2\u00b3"), read("x^23"));
  EXPECT_EQ(read("2\u22c5\u03c0\u00d7x\u207b\u00b9\u2009\u00f7 y\u2074"), read("2*pi/x/y^4"));
  EXPECT_THAT(names_in("1e3*\u03c3\u00b2\u2212k2 (?"), testing::ElementsAre("\u03c3", "k2"));
}

TEST(Formula, FurtherFunctionsMatchTheCLibrary) {
  for (const double x : {0.01, 0.4, 0.999}) {
    const std::vector<std::pair<std::string, double>> forms{{"ln(x)", std::log(x)},
                                                            {"log2(x)", std::log2(x)},
                                                            {"log10(x)", std::log10(x)},
                                                            {"log1p(x)", std::log1p(x)},
                                                            {"expm1(x)", std::expm1(x)},
                                                            {"pow(x, y)", std::pow(x, 0.3)},
                                                            {"asin(-x)", std::asin(-x)},
                                                            {"arccos(x)", std::acos(x)},
                                                            {"asinh(x)", std::asinh(x)},
                                                            {"acosh(1/x)", std::acosh(1 / x)},
                                                            {"atanh(x)", std::atanh(x)},
                                                            {"cot(x)", 1 / std::tan(x)},
                                                            {"coth(x)", 1 / std::tanh(x)},
                                                            {"sech(x)", 1 / std::cosh(x)},
                                                            {"floor(-9*x)", std::floor(-9 * x)}};
    for (const auto& [text, expected] : forms) {
      EXPECT_NEAR(value(read(text), x, 0.3), expected, 1e-13 * std::abs(expected)) << text;
    }
  }
  EXPECT_FALSE(is_reserved("floor"));
  EXPECT_EQ(parse("2*floor", {.symbols = {{"floor", 3.0}}}).constant(), 6.0);
}

TEST(Formula, ArraysAgreeWithSingleNumbersAtTheEndsOfTheRange) {
  std::vector<double> values{NAN};
  for (const double size :
       {0.0, 1e-300, 1e-9, 0.3, 1.0, 2.0, 25.0, 700.0, 710.2, 1e9, 1e200, HUGE_VAL}) {
    values.insert(values.end(), {size, -size});
  }
  using enum Function;
  for (const Function f : {exp, expm1, log, log1p, tanh, atan, sinh, cosh, asinh, atan2, pow}) {
    std::vector<Expr> arguments{Expr::variable(0), Expr::variable(1)};
    arguments.resize(arity_of(f));
    const Program program({call(f, arguments)});
    for (const double x : values) {
      for (const double y : values) {
        const double exact = evaluate(f, x, y);
        // A power goes through its logarithm, whose rounding it magnifies.
        const double units = f == pow ? 4 + 2 * std::abs(std::log(std::abs(exact))) : 4;
        const double bound = std::isnormal(exact) ? units * 0x1p-52 * std::abs(exact) : 1e-300;
        EXPECT_THAT(program.at(0, std::vector{x, y})[0],
                    testing::NanSensitiveDoubleNear(exact, bound))
            << name_of(f) << '(' << x << ", " << y << ')';
      }
    }
  }
}

TEST(Formula, SinesAreRightToRounding) {
  const Program program({read("sin(x)"), read("cos(x)")});
  std::mt19937 random(4);
  for (int trial = 0; trial < 2000; ++trial) {
    const double x = std::sinh(std::uniform_real_distribution(-12.0, 12.0)(random));
    EXPECT_THAT(
        program.at(0, std::vector{x}),
        testing::ElementsAre(testing::DoubleEq(std::sin(x)), testing::DoubleEq(std::cos(x))));
  }
}

TEST(Formula, SteepSigmoidsDoNotOverflow) {
  const Expr softplus = read("log(1 + exp(x))");
  const Expr slope = derivative(read("1/(1 + exp(-x))"), Expr::variable(0));
  for (const double x : {-2000.0, -400.0, -30.0, 0.0, 0.7, 30.0, 400.0, 2000.0}) {
    const double small = std::exp(-std::abs(x));
    const auto near = [](double exact) {
      return testing::DoubleNear(exact, 1e-14 * std::abs(exact));
    };
    const double bell = small / (1 + small) / (1 + small);
    EXPECT_THAT(value(read("exp(x)/(1 + exp(x))"), x, 0), near((x > 0 ? 1 : small) / (1 + small)));
    EXPECT_THAT(value(softplus, x, 0), near(std::max(x, 0.0) + std::log1p(small)));
    EXPECT_THAT(value(slope, x, 0), near(bell));
    EXPECT_NEAR(value(derivative(slope, Expr::variable(0)), x, 0), -bell * std::tanh(x / 2), 1e-15);
  }
  EXPECT_NEAR(value(read("log(2 + 3*exp(x))"), 0.5, 0), std::log(2 + 3 * std::exp(0.5)), 1e-15);
  EXPECT_NEAR(value(read("x*exp(x)/(exp(x) - 1)^2"), 0.5, 0),
              0.5 / std::pow(2 * std::sinh(0.25), 2), 1e-14);
}

TEST(Formula, AnyDamagedTextIsReadOrRefused) {
  std::mt19937 random(3);
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string text = damaged(random_formula(random, 3, 0, 0).first, random);
    EXPECT_NO_THROW(accepted += exercise_formula(text) ? 1 : 0) << text;
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(50), testing::Lt(1950)));
}

TEST(Formula, SimplifiesOnlyWhatHoldsForEverySign) {
  EXPECT_EQ(read("sqrt(2*x*y) * sqrt(x*y*2) / y").constant(), std::nullopt);
  EXPECT_EQ(read("sqrt(x*y)^2 / y"), read("x"));
  EXPECT_EQ(value(read("sqrt(x^2)"), -3, 0), 3);
  EXPECT_EQ(value(read("sqrt(-4*x)"), -1, 0), 2);
  EXPECT_TRUE(bind_parameters(read("sigma*sqrt(x)"), std::vector{0.0}).is_zero());
  EXPECT_NEAR(value(expanded_log(read("3*x^2*exp(-x^2)")), -100, 0), std::log(3e4) - 1e4, 1e-10);
}

TEST(Formula, NanIsNeverSwallowed) {
  for (const char* text : {"max(log(x), 0)", "min(0, log(x))", "step(sqrt(x))", "exp(log(x))",
                           "x^0.3", "sin(log(x))", "tanh(log(x))"}) {
    EXPECT_TRUE(std::isnan(value(read(text), -1, 0))) << text;
  }
  EXPECT_EQ(value(read("x^0.3"), 0, 0), 0);
}

TEST(Formula, RandomFormulasMatchTheCLibraryAndTheirDifferences) {
  std::mt19937 random(1);
  const std::vector<std::string> names{"x", "y"};
  for (int trial = 0; trial < 400; ++trial) {
    const double x = std::uniform_real_distribution(-2.0, 2.0)(random);
    const auto [text, expected] = random_formula(random, 4, x, 0.4);
    const Expr f = read(text);
    EXPECT_NEAR(value(f, x, 0.4), expected, 1e-12) << text;
    EXPECT_NEAR(value(read(to_string(f, names)), x, 0.4), expected, 1e-12) << text;
    const double slope = (value(f, x + 1e-6, 0.4) - value(f, x - 1e-6, 0.4)) / 2e-6;
    EXPECT_NEAR(value(derivative(f, Expr::variable(0)), x, 0.4), slope, 1e-7) << text;
  }
}

TEST(Formula, APointDoesNotDependOnItsNeighbours) {
  const Program program({read("sin(x)*cos(t) + tanh(x)"), read("atan(x) + exp(x/99)"), read("t")});
  std::mt19937 random(2);
  Matrix points(1, 301);
  for (double& x : points.values()) x = std::sinh(std::uniform_real_distribution(-6., 6.)(random));
  Matrix results;
  program.evaluate(0.3, points, results);
  for (std::size_t i = 0; i < points.columns(); ++i) {
    EXPECT_THAT(program.at(0.3, std::vector{points(0, i)}),
                testing::ElementsAre(results(0, i), results(1, i), 0.3));
  }
}

TEST(Formula, FindsItsKinks) {
  EXPECT_THAT(
      switches(read("max(x, 1) * abs(1 - x) + step(t - y)")),
      testing::UnorderedElementsAre(testing::AnyOf(read("x - 1"), read("1 - x")), read("t - y")));
}

TEST(Formula, ErrorsNameTheCauseAndTheColumn) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"x + sigam", "did you mean 'sigma'? (column 5"},
      {"Log(x)", "did you mean 'log'"},
      {"", "is empty"},
      {"e^x", "write exp(x)"},
      {"x\u00b2 \u2212 X", "did you mean 'x'? (column 6"},
      {"1d-3", "as in 1e-3"},
      {"1_000", "without '_'"},
      {"|x|", "abs(x)"},
      {"x*(x > 0)", "step("},
      {"[x + 1]*2", "round brackets"},
      {"np.exp(x)", "no point"},
      {"x.^2", "no point"},
      {"dx = -x", "right-hand side"},
      {"\u221a2", "sqrt("},
      {"2x", "write a product with '*' (column 2"},
      {"(x + 1", "')' is missing"},
      {"x *", "ends where"},
      {"0,5", "decimals with a point"},
      {"min(x)", "takes 2 arguments"},
      {"1e999", "out of range"},
      {std::string(5000, '('), "nested more than"},
      {std::string(200'000, '1'), "the limit is"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { read(entry.first); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace fisherflow
