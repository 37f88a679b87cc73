// The built-in functions on single numbers.
#include <algorithm>
#include <array>
#include <boost/math/special_functions/polygamma.hpp>
#include <cmath>
#include <limits>

#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

double polygamma(double order, double x) {
  namespace policies = boost::math::policies;
  using Quiet = policies::policy<
      policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
      policies::overflow_error<policies::ignore_error>,
      policies::evaluation_error<policies::ignore_error>, policies::promote_double<false>>;
  constexpr double least = -2e9;  // Boost counts the poles down to x in an int.
  if (!std::isfinite(x) || x < least) return std::numeric_limits<double>::quiet_NaN();
  return boost::math::polygamma(static_cast<int>(order), x, Quiet());
}

}  // namespace

double evaluate(Function function, double first, double second) {
  if (std::isnan(first)) return first;
  if (arity_of(function) == 2 && std::isnan(second)) return second;
  // clang-format off
  switch (function) {
    case Function::exp: return std::exp(first);
    case Function::expm1: return std::expm1(first);
    case Function::log: return std::log(first);
    case Function::log1p: return std::log1p(first);
    case Function::sin: return std::sin(first);
    case Function::cos: return std::cos(first);
    case Function::tan: return std::tan(first);
    case Function::tanh: return std::tanh(first);
    case Function::sinh: return std::sinh(first);
    case Function::cosh: return std::cosh(first);
    case Function::asinh: return std::asinh(first);
    case Function::atan: return std::atan(first);
    case Function::erf: return std::erf(first);
    case Function::lgamma: return std::lgamma(first);
    case Function::abs: return std::abs(first);
    case Function::sign: return first == 0.0 ? 0.0 : std::copysign(1.0, first);
    case Function::step: return first >= 0.0 ? 1.0 : 0.0;
    case Function::floor: return std::floor(first);
    case Function::atan2: return std::atan2(first, second);
    case Function::min: return std::min(first, second);
    case Function::max: return std::max(first, second);
    case Function::pow: return std::pow(first, second);
    case Function::polygamma: break;
  }
  // clang-format on
  return polygamma(first, second);
}

std::string_view name_of(Function function) {
  static constexpr std::array names{"exp",   "expm1",  "log",  "log1p", "sin",      "cos",
                                    "tan",   "tanh",   "sinh", "cosh",  "asinh",    "atan",
                                    "erf",   "lgamma", "abs",  "sign",  "step",     "floor",
                                    "atan2", "min",    "max",  "pow",   "polygamma"};
  return names.at(static_cast<std::size_t>(function));
}

std::size_t arity_of(Function function) { return function >= Function::atan2 ? 2 : 1; }

}  // namespace fisherflow
