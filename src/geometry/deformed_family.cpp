#include "fisherflow/geometry/deformed_family.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/numerics/adaptive_rule.hpp"
#include "fisherflow/numerics/newton.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

Program with_two_derivatives(const Expr& f) {
  const Expr slope = derivative(f, Expr::variable(0));
  return Program({f, slope, derivative(slope, Expr::variable(0))});
}

/// Fills the metrics and the cubic form. `chi` has it and its two derivatives at each node.
void add_tensors(DeformedMember& member, const Matrix& statistics, const Matrix& chi) {
  const std::size_t size = statistics.rows();
  member.fisher_metric = member.hessian_metric = member.moment_metric = Matrix(size, size);
  member.cubic_form = Matrix(size, size * size);
  std::vector<double> c(size);
  std::vector<double> log_mass_slopes(size);
  for (std::size_t n = 0; n < statistics.columns(); ++n) {
    const double weight = member.escort[n];
    const double third = chi(1, n) * chi(1, n) + chi(0, n) * chi(2, n);
    if (weight == 0.0 || !std::isfinite(third)) continue;
    for (std::size_t i = 0; i < size; ++i) c[i] = statistics(i, n) - member.eta[i];
    for (std::size_t i = 0; i < size; ++i) {
      log_mass_slopes[i] += weight * chi(1, n) * c[i];
      for (std::size_t j = 0; j < size; ++j) {
        const double term = weight * c[i] * c[j];
        member.moment_metric(i, j) += member.escort_mass * term;
        member.fisher_metric(i, j) += member.escort_mass * term * (chi(0, n) / member.density[n]);
        member.hessian_metric(i, j) += term * chi(1, n);
        for (std::size_t k = 0; k < size; ++k)
          member.cubic_form(i, j * size + k) += term * third * c[k];
      }
    }
  }
  const Matrix& g = member.hessian_metric;
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      for (std::size_t k = 0; k < size; ++k) {
        member.cubic_form(i, j * size + k) -= g(i, j) * log_mass_slopes[k] +
                                              g(i, k) * log_mass_slopes[j] +
                                              g(j, k) * log_mass_slopes[i];
      }
    }
  }
}

/// The path on nodes y = centre + width sinh(u), at even steps of u.
DeformedPath path_on(const Deformation& deformation, const std::vector<Expr>& statistics,
                     const ValueRange& support,
                     const std::function<std::vector<double>(double)>& theta_at,
                     std::span<const double> times, double centre, double width, double step) {
  constexpr double reach = 40.0;
  DeformedPath path;
  std::vector<double> volumes;
  for (double u = -reach; u <= reach; u += step) {
    const ValueRange::Jet x = support.at(centre + width * std::sinh(u));
    if (!(x.value > support.lower && x.value < support.upper && std::abs(x.value) < 1e30)) continue;
    path.nodes.push_back(x.value);
    volumes.push_back(step * width * std::cosh(u) * x.slope);
  }
  Matrix x(1, volumes.size());
  std::ranges::copy(path.nodes, x.values().begin());
  Matrix values;
  Program(statistics).evaluate(0.0, x, values);
  const DeformedFamily family(deformation, values, volumes);
  for (const double t : times) {
    const DeformedMember& member = path.members.emplace_back(family.member(theta_at(t)));
    if (member.density.front() * volumes.front() + member.density.back() * volumes.back() >
        1e-8 * step) {
      throw NumericalError(
          "a member cannot be normalised: its tails are too heavy for this q or chi");
    }
  }
  const std::vector<double> from = theta_at(0.0);
  const std::vector<double> to = theta_at(1.0);
  const auto speed = [&](double t) {
    const Matrix g = family.member(theta_at(t)).hessian_metric;
    double square = 0.0;
    for (std::size_t i = 0; i < from.size(); ++i) {
      for (std::size_t j = 0; j < from.size(); ++j)
        square += g(i, j) * (to[i] - from[i]) * (to[j] - from[j]);
    }
    return std::sqrt(square);
  };
  // A density that reaches 0 makes the speed rough, and on many nodes each halving is dear.
  constexpr double series_tolerance = 1e-6;
  const AdaptiveRule length(AdaptiveRule::pointwise(speed), std::array{0.0, 0.5, 1.0},
                            series_tolerance, step > 0.01 ? 60 : 4);
  path.length = length.integral();
  path.error_estimate = length.error() > series_tolerance ? length.error() : 0.0;
  return path;
}

}  // namespace

DeformedFamily::DeformedFamily(Deformation deformation, Matrix statistics,
                               std::vector<double> volumes)
    : deformation_(std::move(deformation)),
      chi_(with_two_derivatives(deformation_.chi)),
      statistics_(std::move(statistics)),
      volumes_(std::move(volumes)) {}

DeformedMember DeformedFamily::member(std::span<const double> theta) const {
  std::vector<double> exponent(volumes_.size());
  for (std::size_t k = 0; k < theta.size(); ++k) {
    for (std::size_t n = 0; n < exponent.size(); ++n) exponent[n] += theta[k] * statistics_(k, n);
  }
  Matrix density(1, exponent.size());
  const auto shortfall = [&](double psi) {
    for (std::size_t n = 0; n < exponent.size(); ++n)
      density(0, n) = deformation_.exp(exponent[n] - psi);
    return -std::clamp(std::log(bundle::mean(volumes_, density.values())), -50.0, 50.0);
  };
  DeformedMember member{{theta.begin(), theta.end()},
                        rising_root(shortfall, std::ranges::max(exponent), 1.0)};
  if (!(std::abs(shortfall(member.psi)) < 1e-8))
    throw NumericalError("a member cannot be normalised");
  member.density.assign(density.values().begin(), density.values().end());

  Matrix chi;
  chi_.evaluate(0.0, density, chi);
  for (std::size_t n = 0; n < exponent.size(); ++n) {
    member.escort.push_back(density(0, n) > 0.0 ? volumes_[n] * chi(0, n) : 0.0);
    member.escort_mass += member.escort.back();
  }
  for (double& probability : member.escort) probability /= member.escort_mass;
  for (std::size_t k = 0; k < theta.size(); ++k)
    member.eta.push_back(bundle::mean(member.escort, statistics_.row(k)));
  member.dual_potential = bundle::mean(theta, member.eta) - member.psi;
  add_tensors(member, statistics_, chi);
  return member;
}

DeformedMember DeformedFamily::dual_member(std::span<const double> eta,
                                           std::vector<double> theta) const {
  const auto legendre = [&](std::span<const double> trial) {
    try {
      const DeformedMember at = member(trial);
      Expansion result{at.psi - bundle::mean(trial, eta), at.eta, at.hessian_metric};
      for (std::size_t k = 0; k < eta.size(); ++k) result.gradient[k] -= eta[k];
      return result;
    } catch (const NumericalError&) {
      return Expansion{NAN};
    }
  };
  const auto best = newton_minimum(legendre, std::move(theta));
  if (!best) throw NumericalError("no member has those escort means");
  return member(*best);
}

double deformed_divergence(const DeformedMember& p, const DeformedMember& r) {
  return r.psi + p.dual_potential - bundle::mean(r.theta, p.eta);
}

DeformedPath deformed_path(const Deformation& deformation, const std::vector<Expr>& statistics,
                           const ValueRange& support, std::span<const double> from,
                           std::span<const double> to, std::span<const double> times) {
  const auto theta_at = [&](double t) {
    std::vector<double> theta;
    for (std::size_t k = 0; k < from.size(); ++k) theta.push_back((1.0 - t) * from[k] + t * to[k]);
    return theta;
  };
  // The plain exponential family shows where the mass lies.
  Expr exponent;
  for (std::size_t k = 0; k < from.size(); ++k)
    exponent = exponent + theta_at(0.5)[k] * statistics[k];
  const Law guide = Integrator(on_the_line(exponent, {&support, 1}), {support}).law({});
  const std::vector<double> offsets = bundle::centred(guide.probabilities, guide.points.row(0));
  const double centre = guide.points(0, 0) - offsets[0];
  const double width = std::sqrt(bundle::inner(guide.probabilities, offsets, offsets));

  constexpr double finest = 1.0 / 1024.0;
  DeformedPath coarse;
  for (double step = 1.0 / 16.0;; step /= 4.0) {
    DeformedPath path =
        path_on(deformation, statistics, support, theta_at, times, centre, width, step);
    path.error_estimate =
        coarse.members.empty()
            ? INFINITY
            : std::max(path.error_estimate,
                       std::abs(path.length - coarse.length) / std::max(path.length, 1.0));
    for (std::size_t k = 0; k < coarse.members.size(); ++k) {
      const double change = path.members[k].escort_mass / coarse.members[k].escort_mass - 1.0;
      path.error_estimate = std::max(path.error_estimate, std::abs(change));
    }
    if (path.error_estimate < (step > finest ? 1e-9 : 1e-4)) return path;
    if (step <= finest)
      throw NumericalError(
          "the metric cannot be resolved: a density reaches 0 too steeply, or the members differ "
          "too much");
    coarse = std::move(path);
  }
}

}  // namespace fisherflow
