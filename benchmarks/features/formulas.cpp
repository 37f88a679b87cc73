// For inputs.py: formulas NAME POINTS prints the seconds of one evaluation by a Program, those of
// the same formula compiled as C++, and their mean difference.
#include <fmt/format.h>

#include <cmath>
#include <string>

#include "../timing.hpp"
#include "fisherflow/formula/parser.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

template <class Compiled>
void compare(const char* text, std::size_t count, Compiled compiled) {
  const Program program({parse(text, {{{"x", Expr::variable(0)}, {"y", Expr::variable(1)}}})});
  Matrix points(2, count);
  for (std::size_t i = 0; i < count; ++i) {
    points(0, i) = 3.0 * std::sin(static_cast<double>(i));
    points(1, i) = 1.5 + std::cos(static_cast<double>(i) / 7.0);
  }
  const std::size_t rounds = 1 + 1'000'000 / count;
  const auto seconds = [&](const std::function<void()>& once) {
    const auto repeated = [&] {
      for (std::size_t round = 0; round < rounds; ++round) once();
    };
    return best_seconds(repeated, 0.1) / static_cast<double>(rounds);
  };
  Matrix ours;
  std::vector<double> theirs(count);
  const double interpreted = seconds([&] { program.evaluate(0.0, points, ours); });
  const double native = seconds([&] {
    const double* const x = points.row(0).data();
    const double* const y = points.row(1).data();
    double* const out = theirs.data();
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) out[i] = compiled(x[i], y[i]);
  });
  double difference = 0.0;
  for (std::size_t i = 0; i < count; ++i) difference += std::abs(ours(0, i) - theirs[i]);
  fmt::print("{} {} {}\n", interpreted, native, difference / static_cast<double>(count));
}

void run(const std::string& name, std::size_t count) {
  if (name == "rational") {
    compare("x*(1 - x/4) - 0.8*x*y/(1 + x^2) + 0.1*y^3", count, [](double x, double y) {
      return x * (1 - x / 4) - 0.8 * x * y / (1 + x * x) + 0.1 * y * y * y;
    });
  } else if (name == "polynomial") {
    compare("2*(1 - x^2)*y - x + 0.3*x^3 - 0.05*x^5", count, [](double x, double y) {
      return 2 * (1 - x * x) * y - x + 0.3 * x * x * x - 0.05 * x * x * x * x * x;
    });
  } else if (name == "elementary") {
    compare("sin(x)*exp(-y) + tanh(x - y) + y^0.7*log(y)", count, [](double x, double y) {
      return std::sin(x) * std::exp(-y) + std::tanh(x - y) + std::pow(y, 0.7) * std::log(y);
    });
  } else {
    compare("sinh(x)/cosh(y) + atan2(x, y) + y^x + asinh(x)", count, [](double x, double y) {
      return std::sinh(x) / std::cosh(y) + std::atan2(x, y) + std::pow(y, x) + std::asinh(x);
    });
  }
}

}  // namespace
}  // namespace fisherflow

int main(int count, char** words) {
  if (count != 3) return 2;
  fisherflow::run(words[1], std::stoul(words[2]));
}
