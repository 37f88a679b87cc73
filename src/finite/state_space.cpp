#include "fisherflow/finite/state_space.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "family/dense.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/newton.hpp"

namespace fisherflow {
namespace {

/// A covariance is a difference of moments, so that rounding hides directions of far smaller
/// variance than this. They are held still.
constexpr double least_variance = 1e-10;

Eigen::Map<Eigen::ArrayXd> array(StateVector& values, std::size_t size) {
  return {values.local().data(), static_cast<long>(size)};
}

}  // namespace

StateVector::StateVector(const Communicator& comm, std::size_t local_size) : values_(local_size) {
  Vec raw = nullptr;
  check(VecCreateMPIWithArray(comm.raw(), 1, static_cast<PetscInt>(local_size), PETSC_DETERMINE,
                              values_.data(), &raw));
  vector_.reset(raw);
}

Vec StateVector::raw() const {
  PetscScalar* values = nullptr;
  check(VecGetArray(vector_.get(), &values));
  check(VecRestoreArray(vector_.get(), &values));
  return vector_.get();
}

StateSpace::StateSpace(const Communicator& comm, std::size_t spins, std::size_t states)
    : comm_(comm),
      spins_(spins),
      states_(states),
      local_bits_(spins - std::min<std::size_t>(
                              spins, std::bit_width(static_cast<unsigned>(comm.size())) - 1)) {
  const auto rank = static_cast<std::size_t>(comm.rank());
  if (rank >> (spins - local_bits_) != 0) return;
  first_ = rank << local_bits_;
  size_ = std::size_t{1} << local_bits_;
}

std::size_t StateSpace::possible() const {
  return std::clamp(states_, first_, first_ + size_) - first_;
}

double StateSpace::sign(Mask set) const {
  return std::popcount(set & first_) % 2 == 0 ? 1.0 : -1.0;
}

void StateSpace::synthesise(std::span<const Mask> sets, std::span<const double> coefficients,
                            StateVector& values) const {
  if (size_ == 0) return;
  std::ranges::fill(values.local(), 0.0);
  for (std::size_t k = 0; k < sets.size(); ++k)
    values.local()[sets[k] & (size_ - 1)] += sign(sets[k]) * coefficients[k];
  walsh_hadamard(values.local());
}

void StateSpace::synthesise(const SpinPolynomial& polynomial, StateVector& values) const {
  std::vector<Mask> sets;
  std::vector<double> coefficients;
  for (const auto& [set, coefficient] : polynomial) {
    sets.push_back(mask_of(set));
    coefficients.push_back(coefficient);
  }
  synthesise(sets, coefficients, values);
}

std::vector<double> StateSpace::analyse(StateVector& values, std::span<const Mask> sets) const {
  std::vector<double> sums(sets.size());
  walsh_hadamard(values.local());
  for (std::size_t k = 0; k < sets.size() && size_ > 0; ++k)
    sums[k] = sign(sets[k]) * values.local()[sets[k] & (size_ - 1)];
  comm_.sum_in_place(sums);
  return sums;
}

double StateSpace::normalise(StateVector& values) const {
  auto logs = array(values, possible());
  const double top = comm_.max(possible() > 0 ? logs.maxCoeff() : -INFINITY);
  logs = (logs - top).max(-600.0).exp();
  const double total = comm_.sum(logs.sum());
  logs *= 1.0 / total;
  std::ranges::fill(values.local().subspan(possible()), 0.0);
  return top + std::log(total);
}

SpinFamily::SpinFamily(const StateSpace& space, const std::vector<SpinSet>& sets, Scratch& scratch)
    : space_(space), scratch_(scratch) {
  // On the first N states, the products whose masks are below N are independent.
  for (const SpinSet& set : sets) {
    if (mask_of(set) < space.states()) sets_.push_back(mask_of(set));
  }
  pairs_ = sets_;
  for (const Mask a : sets_) {
    for (const Mask b : sets_) pairs_.push_back(a ^ b);
  }
}

double SpinFamily::weigh(std::span<const double> theta) const {
  space_.synthesise(sets_, theta, scratch_.law);
  return space_.normalise(scratch_.law);
}

std::pair<std::vector<double>, Matrix> SpinFamily::moments() const {
  std::ranges::copy(scratch_.law.local(), scratch_.work.local().begin());
  std::vector<double> means = space_.analyse(scratch_.work, pairs_);
  const std::size_t size = dimension();
  Matrix covariance(size, size);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j)
      covariance(i, j) = means[size * (i + 1) + j] - means[i] * means[j];
    covariance(i, i) += least_variance;
  }
  means.resize(size);
  return {means, covariance};
}

std::vector<double> SpinFamily::fit(std::span<const double> eta, std::vector<double> theta) const {
  // The slight pull toward the start keeps a minimum when the means lie on the family's edge.
  const VectorXd anchor = as_vector(theta);
  const auto dual = [&](std::span<const double> trial) {
    const VectorXd away = as_vector(trial) - anchor;
    const double value = weigh(trial) - as_vector(trial).dot(as_vector(eta)) +
                         least_variance / 2.0 * away.squaredNorm();
    auto [means, covariance] = moments();
    for (std::size_t k = 0; k < means.size(); ++k)
      means[k] += least_variance * away[static_cast<long>(k)] - eta[k];
    return Expansion{value, std::move(means), std::move(covariance)};
  };
  const auto best = newton_minimum(dual, std::move(theta));
  if (!best) throw NumericalError("no member has the means of the law");
  return *best;
}

std::vector<double> SpinFamily::project(std::span<const double> theta, const LawRate& rate) const {
  weigh(theta);
  const Matrix covariance = moments().second;
  rate(scratch_.law, scratch_.work);
  const std::vector<double> mean_rates = space_.analyse(scratch_.work, sets_);
  Cholesky metric;
  if (!metric.factor(as_vector(covariance.values()).reshaped(std::ssize(sets_), std::ssize(sets_))))
    return {};
  // A second solve takes out the bias of the raised diagonal.
  VectorXd result = metric.solve(as_vector(mean_rates));
  result += metric.solve(least_variance * result);
  return {result.begin(), result.end()};
}

double SpinFamily::residual(std::span<const double> theta, const LawRate& rate) const {
  const std::vector<double> theta_rate = project(theta, rate);
  if (theta_rate.empty()) return NAN;
  StateVector scores = space_.vector();
  space_.synthesise(sets_, theta_rate, scores);
  rate(scratch_.law, scratch_.work);
  const std::size_t size = space_.possible();
  const auto law = array(scratch_.law, size);
  const double centre = space_.comm().sum((law * array(scores, size)).sum());
  return std::sqrt(space_.comm().sum(
      ((array(scratch_.work, size) - law * (array(scores, size) - centre)).square() / law).sum()));
}

}  // namespace fisherflow
