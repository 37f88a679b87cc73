#include "filter/flow/tempering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "family/formula_density.hpp"
#include "filter/flow/cubature.hpp"

namespace fisherflow {
namespace {

// A datum is in the tail if it moves `tail_share` of the mass to where the prior had `tail_mass`.
constexpr double tail_mass = 3e-6;
constexpr double tail_share = 0.1;

/// Two posteriors agree if they differ by less than this in L1, and in log-evidence.
constexpr double agreement = 0.05;

/// With one state a higher degree costs little, and is tried unless they agree this well.
constexpr double close_agreement = 2e-3;

/// For a Gaussian sensor and no drift, the likelihood of the datum a time s earlier is the
/// 1 / (1 + sharpness s)-th power of the present one.
double sharpness(const Model& model, const Expr& log_likelihood, const Rule& guess, double t) {
  Expr sum;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Expr slope = derivative(log_likelihood, Expr::variable(i));
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      sum = sum - model.diffusion[i][j] * derivative(slope, Expr::variable(j));
    }
  }
  const Matrix values = values_at({sum}, guess.nodes, t);
  return std::fmax(0.0, as_vector(values.row(0)).dot(as_vector(guess.weights)));
}

Problem twisted(const Problem& problem, const Expr& g, double from, double to) {
  Problem result{problem.model, {from, to}};
  Model& model = result.model;
  model.start = from;
  std::erase_if(model.breaks, [&](double t) { return t <= from || t >= to; });
  Expr growth = derivative(g, Expr::time());
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Expr slope = derivative(g, Expr::variable(i));
    growth = growth + problem.model.drift[i] * slope;
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      const Expr other = derivative(g, Expr::variable(j));
      model.drift[i] = model.drift[i] + model.diffusion[i][j] * other;
      growth = growth +
               0.5 * model.diffusion[i][j] * (derivative(slope, Expr::variable(j)) + slope * other);
    }
  }
  model.killing = model.killing - growth;
  return result;
}

/// The anchor with its tails lowered: by 3% at 3 deviations, by a third at 5, and at most
/// sevenfold. A posterior that owes nothing to those tails does not notice.
Anchor with_lower_tails(const Anchor& anchor) {
  constexpr double radius = 6.3;
  if (anchor.law.weights.empty()) return anchor;
  const Matrix z = AffineFrame::of(anchor.law.nodes, as_vector(anchor.law.weights))
                       .from_states(anchor.law.nodes);
  const Eigen::ArrayXd far =
      (as_matrix(z).colwise().squaredNorm().transpose().array() / (radius * radius)).cube();
  return {anchor.time, reweighted(anchor.law, to_vector(-2.0 * far / (1.0 + far))).law};
}

/// The mass may change by a factor far beyond the range of a double, so it is taken out in pieces.
std::optional<Tempered> follow_twisted(const Problem& problem, std::size_t degree, Anchor anchor) {
  constexpr int most_pieces = 1000;
  constexpr int most_failures = 5;
  constexpr double usual_change = 30.0;
  const double end = problem.times.back();
  double piece = (end - anchor.time) / 8.0;
  Tempered result;
  const std::unique_ptr<Flow> flow = make_flow(problem, {.degree = degree});
  const std::string fresh = flow->remedies();
  for (int count = 0, failures = 0; count < most_pieces && failures < most_failures; ++count) {
    const double t = anchor.time + 1.01 * piece < end ? anchor.time + piece : end;
    try {
      result.density = follow_from(*flow, anchor, t).density;
      if (!std::isnormal(result.density->mass())) throw NumericalError("the mass is out of range");
    } catch (const NumericalError&) {
      flow->set_remedies(fresh);
      piece /= 4.0;
      ++failures;
      continue;
    }
    const double change = std::log(result.density->mass());
    result.log_evidence += change;
    if (t == end) return result;
    piece *= std::min(2.0, usual_change / std::abs(change));
    anchor = {t, result.density->quadrature()};
  }
  return std::nullopt;
}

bool agree(const Tempered& a, const Tempered& b, double tolerance = agreement) {
  const Rule nodes = a.density->quadrature();
  const std::vector<double> own = a.density->log_density(nodes.nodes);
  const std::vector<double> other = b.density->log_density(nodes.nodes);
  const double shift = std::log(a.density->mass()) - std::log(b.density->mass());
  double excess = 0.0;
  for (std::size_t n = 0; n < own.size(); ++n) {
    excess += nodes.weights[n] * std::fmax(0.0, -std::expm1(other[n] + shift - own[n]));
  }
  return 2.0 * excess < tolerance && std::abs(a.log_evidence - b.log_evidence) < tolerance;
}

}  // namespace

FlowState follow_from(Flow& flow, const Anchor& anchor, double t) {
  while (true) {
    try {
      if (anchor.law.weights.empty()) {
        flow.start();
      } else {
        flow.start_from(anchor.time, anchor.law);
      }
      flow.advance_to(t);
      return flow.state();
    } catch (const NumericalError& error) {
      const std::string cause = flow.explain(error);
      if (!flow.remedy(error)) throw NumericalError(cause);
    }
  }
}

std::optional<Tempered> temper(const Problem& problem, const FamilyOptions& family,
                               const Anchor& anchor, double t, const Expr& log_likelihood,
                               const Rule& guess, bool is_exact) {
  const Model& model = problem.model;
  // At a reflecting wall the product p exp(g) has a flux, which the projection cannot be given.
  const auto reflects = [](const Side& side) {
    return side.is_wall() && side.boundary == Boundary::reflecting;
  };
  if (model.dimension() > max_projection_dimension ||
      std::ranges::any_of(model.domain, [&](const Range& range) {
        return reflects(range.lower) || reflects(range.upper);
      })) {
    return std::nullopt;
  }
  const Expr left = t - Expr::time();
  const Expr lambda =
      (1.0 - left / (t - anchor.time)) / (1.0 + sharpness(model, log_likelihood, guess, t) * left);
  const Problem tilted = twisted(problem, lambda * log_likelihood, anchor.time, t);
  const auto attempt = [&](std::size_t degree, const Anchor& start) -> std::optional<Tempered> {
    try {
      return follow_twisted(tilted, std::min(degree, max_degree(model.dimension())), start);
    } catch (const InputError&) {  // The likelihood's derivatives are not finite.
      return std::nullopt;
    }
  };
  const std::size_t degree = family.kind == FamilyKind::tamed ? family.degree : 8;
  std::optional<Tempered> best = attempt(degree, anchor);
  if (best && is_exact) {
    best->is_verified = true;
    return best;
  }
  const std::optional<Tempered> check = attempt(degree + 4, with_lower_tails(anchor));
  if (check && !(best && agree(*best, *check, close_agreement)) && model.dimension() == 1) {
    if (std::optional<Tempered> richer = attempt(degree + 8, anchor)) best = std::move(richer);
  }
  if (best && check) best->is_verified = agree(*best, *check);
  return best ? best : check;
}

bool lies_in_tail(const Cubature& posterior, const std::vector<double>& log_likelihoods,
                  const Rule& prior, const LogDensity& log_prior) {
  if (posterior.law.weights.empty()) return true;
  // No region can gain so much mass unless the likelihood is somewhere far above its mean.
  if (std::ranges::max(log_likelihoods) - posterior.log_integral < std::log(tail_share / tail_mass))
    return false;

  const std::vector<double> heights = log_prior(prior.nodes);
  std::vector<std::size_t> order(heights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t n) { return heights[n]; });
  auto rim = order.begin();
  for (double mass = 0.0; (mass += prior.weights[*rim]) < tail_mass;) ++rim;
  const std::vector<double> seen = log_prior(posterior.law.nodes);
  double share = 0.0;
  for (std::size_t n = 0; n < seen.size(); ++n) {
    if (seen[n] <= heights[*rim]) share += posterior.law.weights[n];
  }
  return share > tail_share;
}

}  // namespace fisherflow
