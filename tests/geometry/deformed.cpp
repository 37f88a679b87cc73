#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/geometry/deformed_family.hpp"
#include "fisherflow/geometry/estimation.hpp"
#include "support/near.hpp"

namespace fisherflow {
namespace {

using Vector = std::vector<double>;

constexpr double q = 4.0 / 3.0;
const Expr x = Expr::variable(0);

StudentT student(double location, double scale) { return {5.0, {location}, Matrix(1, 1, scale)}; }

Vector theta_of(const StudentT& law) {
  return {law.natural().linear[0], -law.natural().quadratic(0, 0)};
}

Matrix one_row(const Vector& values) {
  Matrix row(1, values.size());
  std::ranges::copy(values, row.values().begin());
  return row;
}

TEST(Deformed, StudentsLawHasItsKnownValuesUnderQAndUnderItsChi) {
  for (const Deformation& deformation : {Deformation::tsallis(q), Deformation::of(power(x, q))}) {
    const DeformedPath path =
        deformed_path(deformation, {x, x * x}, {}, theta_of(student(0.5, 1.5)),
                      theta_of(student(0.0, 1.0)), Vector{0.0, 1.0});
    const DeformedMember& member = path.members[0];
    expect_near(member.theta, {0.421587636407, -0.421587636407});
    EXPECT_NEAR(member.psi, 1.84825781868, 1e-9);
    EXPECT_NEAR(member.escort_mass, 0.527108015112, 1e-9);
    expect_near(member.eta, {0.5, 2.5});
    expect_near(member.hessian_metric.values(),
                {1.18599303400, 1.18599303400, 1.18599303400, 7.59035541761});
    EXPECT_NEAR(member.hessian_metric(1, 1), q / member.escort_mass * member.fisher_metric(1, 1),
                1e-9);
    EXPECT_NEAR(deformed_divergence(member, path.members[1]), 0.523472864860, 1e-9);
  }
}

TEST(Deformed, TensorsAreTheDerivativesOfPsiAndDualCoordinatesInvert) {
  Draws draws;
  for (const Deformation& deformation :
       {Deformation::tsallis(0.8), Deformation::tsallis(1.7), Deformation::of(x / (1.0 + x))}) {
    Matrix statistics(2, 7);
    std::ranges::copy(draws.uniform(14, -1.0, 1.0), statistics.values().begin());
    const DeformedFamily family(deformation, statistics, Vector(7, 1.0));
    const Vector theta = draws.uniform(2, -0.5, 0.5);
    const DeformedMember at = family.member(theta);
    const DeformedMember above = family.member(Vector{theta[0], theta[1] + 1e-4});
    const DeformedMember below = family.member(Vector{theta[0], theta[1] - 1e-4});
    EXPECT_NEAR((above.psi - below.psi) / 2e-4, at.eta[1], 1e-7);
    EXPECT_NEAR((above.eta[0] - below.eta[0]) / 2e-4, at.hessian_metric(0, 1), 1e-7);
    EXPECT_NEAR((above.hessian_metric(0, 0) - below.hessian_metric(0, 0)) / 2e-4,
                at.cubic_form(0, 1), 1e-7);
    EXPECT_NEAR((bundle::mean(above.density, statistics.row(0)) -
                 bundle::mean(below.density, statistics.row(0))) /
                    2e-4,
                at.moment_metric(0, 1), 1e-7);
    expect_near(family.dual_member(at.eta, {0.0, 0.0}).theta, theta);
  }
}

TEST(Deformed, TheAlgebraOfQHolds) {
  EXPECT_NEAR(q_product(exp_q(0.3, q), exp_q(-0.8, q), q), exp_q(-0.5, q), 1e-15);
  EXPECT_NEAR(exp_q(q_sum(0.3, -0.8, q), q), exp_q(0.3, q) * exp_q(-0.8, q), 1e-15);
  EXPECT_NEAR(Program({q_derivative(power(1.0 + (1.0 - q) * x, 1.0 / (1.0 - q)), x, q)})
                  .at(0.0, Vector{0.4})[0],
              exp_q(0.4, q), 1e-14);
  EXPECT_NEAR(Deformation::of(x / (1.0 + x)).log(3.0), std::log(3.0) + 2.0, 1e-11);
  EXPECT_THROW(static_cast<void>(Deformation::of(1.0 / x)), InputError);
}

TEST(Deformed, QIndependentStudentsAreOneWithADegreeLess) {
  const auto [joint, constant] = q_independent(student(0.0, 1.0), student(0.0, 2.0));
  EXPECT_NEAR(constant, 3.18611690432, 1e-9);
  EXPECT_EQ(joint.nu, 4.0);
  EXPECT_NEAR(std::pow(joint.factor(0, 0), 2), 2.88105167056, 1e-9);
  EXPECT_NEAR(std::pow(joint.factor(1, 1), 2), 9.14676890525, 1e-9);

  Vector first, second, volumes, wider;
  for (double u = -9.0; u < 9.0; u += 0.125) {
    first.push_back(std::exp(-student(0.0, 1.0).log_normaliser()) *
                    std::pow(1.0 + std::pow(std::sinh(u), 2) / 5.0, -3));
    second.push_back(first.back() / 2.0);
    volumes.push_back(0.125 * std::cosh(u));
    wider.push_back(2.0 * volumes.back());
  }
  EXPECT_NEAR(q_independent(first, volumes, second, wider, q, Normalisation::exponential).constant,
              constant, 1e-9);
  const JointLaw mixed = q_independent(first, volumes, second, wider, q, Normalisation::mixture);
  EXPECT_NEAR(mixed.density(70, 75) * mixed.constant, q_product(first[70], second[75], q), 1e-15);
  double mass = 0.0;
  for (std::size_t i = 0; i < first.size(); ++i)
    mass += volumes[i] * bundle::mean(wider, mixed.density.row(i));
  EXPECT_NEAR(mass, 1.0, 1e-13);
}

TEST(Fit, TheQLikelihoodOfStudentsLawGivesTheSampleMoments) {
  for (const double nu : {1.5, 5.0, 40.0}) {
    const SampleFit fit = fit_samples(*student_family(1, nu), one_row({-1.0, 0.0, 0.5, 2.0, 3.5}),
                                      {.q = student_q(nu, 1)}, {{0.0, 3.0}});
    expect_near(fit.parameters, {1.0, std::sqrt(2.5)});
  }
}

TEST(Fit, TheLikelihoodMatchesMomentsAndScoreMatchingSolvesItsEquations) {
  const Matrix samples = one_row(Draws().uniform(200, -1.0, 2.0));
  const auto quartic =
      exponential_family({x, x * x, power(x, 3.0), power(x, 4.0)}, {"a", "b", "c", "d"}, {{}});
  const SampleFit fit = fit_samples(*quartic, samples, {}, exponential_starts(*quartic, samples));
  const SampleFit matched = fit_samples(*quartic, samples, {.matches_scores = true}, {Vector(4)});
  const Law law = Integrator(fit.log_density, {{}}).law({});
  EXPECT_NEAR(law.log_mass, 0.0, 1e-12);
  const Vector weights(200, 1.0 / 200.0);
  for (const double k : {1.0, 2.0, 3.0, 4.0}) {
    const Expr slope = derivative(power(x, k), x);
    const Program terms(
        {power(x, k), slope * derivative(matched.log_density, x) + derivative(slope, x)});
    Matrix fitted, sampled;
    terms.evaluate(0.0, law.points, fitted);
    terms.evaluate(0.0, samples, sampled);
    EXPECT_NEAR(bundle::mean(law.probabilities, fitted.row(0)),
                bundle::mean(weights, sampled.row(0)), 1e-10);
    EXPECT_NEAR(bundle::mean(weights, sampled.row(1)), 0.0, 1e-10);
  }
  EXPECT_GT(fit.log_likelihood, matched.log_likelihood);
}

}  // namespace
}  // namespace fisherflow
