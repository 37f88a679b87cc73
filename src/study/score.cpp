#include "fisherflow/study/score.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/divergences.hpp"
#include "numerics/dense.hpp"
#include "study/surroundings.hpp"

namespace fisherflow {
namespace {

using Batch = Scorer::Batch;
using Lanes = xsimd::batch<double>;

constexpr std::size_t batch_size = 1024;
constexpr int most_fits = 4;

/// What rounding leaves of a divergence, for each unit of mass.
constexpr double rounding = 1e-15;

/// Appends the nodes that have a weight. `on_grid` says whether the truth has values at them.
void add_batches(std::vector<Batch>& batches, const Matrix& points, std::span<const double> weights,
                 bool on_grid) {
  std::vector<std::size_t> places;
  for (std::size_t k = 0; k < weights.size(); ++k) {
    if (weights[k] != 0.0) places.push_back(k);
  }
  for (std::size_t first = 0; first < places.size(); first += batch_size) {
    const auto some = std::span(places).subspan(first, std::min(batch_size, places.size() - first));
    Batch& batch = batches.emplace_back(Batch{Matrix(points.rows(), some.size()), {}, {}});
    for (std::size_t k = 0; k < some.size(); ++k) {
      for (std::size_t i = 0; i < points.rows(); ++i) batch.points(i, k) = points(i, some[k]);
      batch.weights.push_back(weights[some[k]]);
    }
    if (on_grid) batch.places.assign(some.begin(), some.end());
  }
}

std::vector<Batch> batches_of(const Communicator& comm, const Model& model,
                              const DensityShare& share) {
  std::vector<Batch> batches;
  add_batches(batches, share.points, share.weights, true);
  const Rule beyond = surroundings(comm, model, share.points);
  add_batches(batches, beyond.nodes, beyond.weights, false);
  return batches;
}

double sum_of_lanes(Lanes lanes) {
  std::array<double, Lanes::size> values{};
  lanes.store_unaligned(values.data());
  return std::reduce(values.begin(), values.end());
}

struct Integrals {
  double kl = 0.0;
  double squared_roots = 0.0;  ///< Of (sqrt p - sqrt q)^2.
  double ripple = 0.0;         ///< What `kl` would get from the nodes where p < 0, if p were |p|.
  double surplus = 0.0;        ///< Of p - q, where q has a density.
  double outside = 0.0;        ///< Of p, where q has no density.
};

/// The divergence is summed in the form p log(p/q) - p + q, which is of second order in p - q at
/// every node. So neither the quadrature's error nor that of q's normaliser enters at first order.
/// Where the grid undershoots, p counts as zero.
Integrals integrate(const Communicator& comm, const std::vector<Batch>& batches,
                    std::span<const double> truth, const Density& density) {
  const Lanes zero(0.0);
  std::array<Lanes, 5> sums{zero, zero, zero, zero, zero};
  std::vector<double> values;
  std::vector<double> weights;
  for (const Batch& batch : batches) {
    const std::size_t padded = (batch.weights.size() + Lanes::size - 1) / Lanes::size * Lanes::size;
    std::vector<double> logs = density.log_density(batch.points);
    logs.resize(padded);
    weights = batch.weights;
    weights.resize(padded);
    values.assign(padded, 0.0);
    std::ranges::transform(batch.places, values.begin(), [&](std::size_t k) { return truth[k]; });
    for (std::size_t k = 0; k < padded; k += Lanes::size) {
      const Lanes w = Lanes::load_unaligned(&weights[k]);
      const Lanes p = Lanes::load_unaligned(&values[k]);
      const Lanes log_q = Lanes::load_unaligned(&logs[k]);
      const auto outside = xsimd::isinf(log_q);
      const auto negative = p < zero;
      const Lanes q = xsimd::exp(log_q);
      const Lanes size = xsimd::abs(p);
      const Lanes log_size = xsimd::log(xsimd::max(size, Lanes(1e-300)));
      const Lanes term = xsimd::select(outside, zero, size * (log_size - log_q) - size + q);
      const Lanes gap = xsimd::sqrt(xsimd::max(p, zero)) - xsimd::sqrt(q);
      sums[0] += w * xsimd::select(negative, q, term);
      sums[1] += w * gap * gap;
      sums[2] += w * xsimd::select(negative && size > q, term, zero);
      sums[3] += w * xsimd::select(outside, zero, p - q);
      sums[4] += w * xsimd::select(outside, p, zero);
    }
  }
  std::array<double, 5> totals{};
  std::ranges::transform(sums, totals.begin(), sum_of_lanes);
  comm.sum_in_place(totals);
  // In this order, max keeps a NaN.
  return {std::max(totals[0], 0.0), totals[1], totals[2], totals[3], std::max(totals[4], 0.0)};
}

/// The truth's mass, and the size of its negative part.
std::array<double, 2> masses_of(const Communicator& comm, const DensityShare& share) {
  std::array<double, 2> masses{};
  for (std::size_t k = 0; k < share.weights.size(); ++k) {
    if (share.weights[k] == 0.0) continue;
    masses[0] += share.weights[k] * share.density[k];
    masses[1] -= share.weights[k] * std::min(share.density[k], 0.0);
  }
  comm.sum_in_place(masses);
  return masses;
}

/// The integral of each of the statistics times the truth, less `fit` if
/// there is one.
std::vector<double> integrate_statistics(const Communicator& comm,
                                         const std::vector<Batch>& batches,
                                         std::span<const double> truth,
                                         const Statistics& statistics, const Density* fit) {
  Matrix values;
  std::vector<double> sums;
  std::vector<double> masses;
  for (const Batch& batch : batches) {
    if (batch.places.empty() && fit == nullptr) continue;
    const std::size_t count = batch.weights.size();
    masses.assign(count, 0.0);
    std::ranges::transform(batch.places, masses.begin(), [&](std::size_t k) { return truth[k]; });
    if (fit != nullptr) {
      const std::vector<double> logs = fit->log_density(batch.points);
      for (std::size_t k = 0; k < count; ++k) masses[k] -= std::exp(logs[k]);
    }
    std::ranges::transform(masses, batch.weights, masses.begin(), std::multiplies<>());
    statistics(batch.points, values);
    sums.resize(values.rows());
    for (std::size_t j = 0; j < values.rows(); ++j) {
      const double* const row = values.row(j).data();
      double sum = 0.0;
#pragma omp simd reduction(+ : sum)
      for (std::size_t k = 0; k < count; ++k) sum += row[k] * masses[k];
      sums[j] += sum;
    }
  }
  // A rank without nodes has not learnt how many statistics there are.
  sums.resize(static_cast<std::size_t>(comm.max(static_cast<double>(sums.size()))));
  comm.sum_in_place(sums);
  return sums;
}

}  // namespace

Scorer::Scorer(const Communicator& comm, const Model& model, const GridSnapshot& snapshot)
    : comm_(comm),
      fine_(batches_of(comm, model, snapshot.fine)),
      coarse_(batches_of(comm, model, snapshot.coarse)) {}

Score Scorer::score(const GridSnapshot& truth, double edge_mass, const Density& q) const {
  const Integrals fine = integrate(comm_, fine_, truth.fine.density, q);
  const Integrals coarse = integrate(comm_, coarse_, truth.coarse.density, q);
  const auto [mass, negative_mass] = masses_of(comm_, truth.fine);
  // Ripples rise as far as they fall, so the troughs tell what the crests add to the divergence.
  const double floor = truth.error_factor * std::abs(fine.kl - coarse.kl) + negative_mass +
                       fine.ripple + std::abs(edge_mass) + rounding * std::abs(mass);
  return {.kl = fine.kl,
          .hellinger = std::sqrt(0.5 * fine.squared_roots),
          .kl_floor = floor,
          .outside_mass = fine.outside};
}

// The fit matches the statistics' integrals on the family's nodes to those on the grid's. Where the
// two rules disagree, as they do next to a square-root edge, that is not quite the least
// divergence. The sign of it is a fit whose mass is wrong on the grid, and the cure is to fit again
// with the integrals corrected by what the last fit left over.
double Scorer::best_kl(const GridSnapshot& truth, const Density& q, const Score& score) const {
  if (score.kl == 0.0) return 0.0;  // As when all the mass has been absorbed.
  if (!q.is_exponential()) return scored_kl(truth, q, score);
  const std::span<const double> p = truth.fine.density;
  double mass = masses_of(comm_, truth.fine)[0] - score.outside_mass;
  std::vector<double> integrals = integrate_statistics(comm_, fine_, p, statistics_of(q), nullptr);
  std::unique_ptr<Density> fit;
  double least = Score::unknown;
  for (int round = 1;; ++round) {
    try {
      comm_.agree([&] { fit = (fit ? *fit : q).best_fit(mass, integrals); });
    } catch (const NumericalError&) {
      break;
    }
    const Integrals found = integrate(comm_, fine_, p, *fit);
    const bool has_stalled = found.kl > 0.9 * least;
    least = std::fmin(least, found.kl);
    const bool rules_agree = std::abs(found.surplus) < std::max(0.3 * found.kl, score.kl_floor);
    if (has_stalled || rules_agree || round == most_fits) break;
    mass += found.surplus;
    std::ranges::transform(integrals,
                           integrate_statistics(comm_, fine_, p, statistics_of(q), fit.get()),
                           integrals.begin(), std::plus<>());
  }
  // q is itself in the family, and below the floor it can come out ahead of the fit.
  return std::min(least, score.kl);
}

// Each fit is one step of Fisher scoring, from the scores at the last.
double Scorer::scored_kl(const GridSnapshot& truth, const Density& q, const Score& score) const {
  constexpr int most_steps = 30;
  const std::span<const double> p = truth.fine.density;
  const double mass = masses_of(comm_, truth.fine)[0] - score.outside_mass;
  std::unique_ptr<Density> fit;
  double last = score.kl;
  double least = Score::unknown;
  for (int step = 0; step < most_steps; ++step) {
    const Density& from = fit ? *fit : q;
    const std::vector<double> integrals =
        integrate_statistics(comm_, fine_, p, statistics_of(from), nullptr);
    try {
      comm_.agree([&] { fit = from.best_fit(mass, integrals); });
    } catch (const NumericalError&) {
      break;
    }
    const Integrals found = integrate(comm_, fine_, p, *fit);
    // A fit gains nothing by having no density where the truth has some.
    if (found.outside <= score.outside_mass + 1e-3 * found.kl) least = std::fmin(least, found.kl);
    if (!(std::abs(found.kl - std::exchange(last, found.kl)) > 1e-4 * found.kl)) break;
  }
  return std::min(least, score.kl);
}

void Scorer::add_distances(const GridSnapshot& truth, const Density& q, double alpha,
                           Score& score) const {
  std::array<double, 2> sums{};
  for (const Batch& batch : fine_) {
    const std::vector<double> logs = q.log_density(batch.points);
    for (std::size_t k = 0; k < logs.size(); ++k) {
      const double p = batch.places.empty() ? 0.0 : truth.fine.density[batch.places[k]];
      const double own = std::exp(logs[k]);
      sums[0] += batch.weights[k] * 0.5 * std::abs(p - own);
      sums[1] += batch.weights[k] * alpha_divergence_term(std::max(p, 0.0), own, alpha);
    }
  }
  comm_.sum_in_place(sums);
  score.total_variation = sums[0];
  score.alpha_divergence = std::max(sums[1], 0.0);
  score.fisher_rao = fisher_rao_distance(2.0 * score.hellinger * score.hellinger,
                                         masses_of(comm_, truth.fine)[0], q.mass());
}

std::vector<double> Scorer::eta_errors(const GridSnapshot& truth, const Density& q,
                                       const Score& score, const Statistics& statistics) const {
  const std::span<const double> p = truth.fine.density;
  const double mass = masses_of(comm_, truth.fine)[0] - score.outside_mass;
  std::vector<double> errors = integrate_statistics(comm_, fine_, p, statistics, nullptr);
  const Rule own = q.quadrature();
  Matrix values;
  statistics(own.nodes, values);
  for (std::size_t k = 0; k < errors.size(); ++k) {
    errors[k] = errors[k] / mass - as_vector(values.row(k)).dot(as_vector(own.weights));
  }
  return errors;
}

double fisher_norm(const Density& q, std::span<const double> eta_errors) {
  // Directions that only the far tails tell apart would otherwise magnify the grid's ripples.
  constexpr double ridge = 1e-10;
  const Rule rule = q.quadrature();
  Matrix table;
  q.statistics(rule.nodes, table);
  const MatrixXd values =
      Eigen::Map<const MatrixXd>(table.values().data(), std::ssize(rule.weights),
                                 std::ssize(eta_errors))
          .transpose();
  const VectorXd weights = as_vector(rule.weights);
  MatrixXd metric = gram(values, values * weights, weights);
  metric.diagonal() *= 1.0 + ridge;
  Cholesky cholesky;
  if (!cholesky.factor(metric)) return Score::unknown;
  return std::sqrt(as_vector(eta_errors).dot(cholesky.solve(as_vector(eta_errors)).col(0)));
}

}  // namespace fisherflow
