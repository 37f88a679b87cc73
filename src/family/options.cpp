#include "fisherflow/family/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr std::array<std::string_view, 6> kind_names{"tamed",          "polynomial", "custom",
                                                     "eigenfunctions", "mixture",    "student"};

std::vector<Expr> formulas_of(const FamilyOptions& family) {
  std::vector<Expr> all{family.background ? family.background->expr : Expr()};
  for (const Formula& formula : family.statistics) all.push_back(formula.expr);
  for (const Formula& formula : family.components) all.push_back(formula.expr);
  return all;
}

bool is_student_t(const FamilyOptions& family) {
  return family.kind == FamilyKind::student && family.statistics.empty();
}

std::size_t highest_degree(const FamilyOptions& family, std::size_t states) {
  switch (family.kind) {
    case FamilyKind::tamed:
      return max_degree(states);
    case FamilyKind::polynomial:  // Higher powers cannot be told apart in double precision.
      return states == 1 ? 24 : 16;
    case FamilyKind::eigenfunctions:
      return 40;
    default:
      return std::max(family.statistics.size(), family.components.size());
  }
}

}  // namespace

bool operator==(const FamilyOptions& a, const FamilyOptions& b) {
  const auto plain = [](const FamilyOptions& f) {
    return std::tie(f.kind, f.degree, f.tolerance, f.label, f.q, f.degrees_of_freedom, f.metric,
                    f.penalty, f.coordinates, f.theta, f.eta, f.designed_drift);
  };
  return plain(a) == plain(b) && formulas_of(a) == formulas_of(b);
}

std::string_view kind_name(FamilyKind kind) {
  return kind_names.at(static_cast<std::size_t>(kind));
}

FamilyKind kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kind_names, name);
  if (found == kind_names.end()) throw std::invalid_argument("no such kind of family");
  return static_cast<FamilyKind>(found - kind_names.begin());
}

std::string member_name(const FamilyOptions& family) {
  return fmt::format("{}_{}", family.label.empty() ? kind_name(family.kind) : family.label,
                     family.tolerance ? "auto" : std::to_string(family.degree));
}

std::size_t max_degree(std::size_t states) {
  constexpr std::array<std::size_t, 7> highest{150, 20, 14, 10, 8, 6, 2};
  return highest.at(std::clamp<std::size_t>(states, 1, highest.size()) - 1);
}

std::vector<std::size_t> admissible_degrees(const FamilyOptions& family, std::size_t states) {
  if (is_student_t(family)) return {2};
  const bool is_even = family.kind == FamilyKind::tamed || family.kind == FamilyKind::polynomial;
  const std::size_t step = is_even ? 2 : 1;
  std::vector<std::size_t> degrees;
  for (std::size_t n = step; n <= highest_degree(family, states); n += step) degrees.push_back(n);
  return degrees;
}

FamilyOptions with_degree(FamilyOptions family, std::size_t degree) {
  family.degree = degree;
  family.tolerance.reset();
  family.statistics.resize(std::min(degree, family.statistics.size()));
  family.components.resize(std::min(degree, family.components.size()));
  return family;
}

std::size_t count_statistics(const FamilyOptions& family, std::size_t states) {
  if (family.kind != FamilyKind::tamed && family.kind != FamilyKind::polynomial &&
      !is_student_t(family)) {
    return family.degree;
  }
  std::size_t monomials = 1;  // Of this degree or less: a binomial coefficient.
  for (std::size_t i = 1; i <= states; ++i) monomials = monomials * (family.degree + i) / i;
  return monomials - 1;
}

void check_family(const FamilyOptions& family, std::size_t states) {
  const std::size_t n = family.degree;
  if (family.kind == FamilyKind::tamed) {
    // Many states are the projection's to refuse: such a case can still be sampled.
    const std::size_t most = max_degree(std::min(states, max_projection_dimension));
    if (n >= 2 && n % 2 == 0 && n <= most) return;
    throw InputError(
        fmt::format("the degree must be even and from 2 to {}, not {}", max_degree(states), n));
  }
  if (is_student_t(family)) {
    if (n == 2) return;
    throw InputError("Student's t has degree 2; list statistics for a richer family");
  }
  if (const std::size_t most = highest_degree(family, states); n < 1 || n > most) {
    throw InputError(fmt::format(R"(the degree of this "{}" family must be from 1 to {}, not {})",
                                 kind_name(family.kind), most, n));
  }
}

}  // namespace fisherflow
