#include "fisherflow/finite/state_space.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/newton.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t cache_line = 64;
constexpr long cached_run = 1024;

Eigen::Map<Eigen::ArrayXd> array(StateVector& values, std::size_t size) {
  return {values.local().data(), static_cast<long>(size)};
}

}  // namespace

StateVector::StateVector(const Communicator& comm, std::size_t local_size)
    : storage_(local_size + cache_line / sizeof(double)) {
  void* first = storage_.data();
  std::size_t room = storage_.size() * sizeof(double);
  values_ = {static_cast<double*>(std::align(cache_line, local_size * sizeof(double), first, room)),
             local_size};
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

std::vector<double> StateSpace::departures(StateVector& values, Mask anchor,
                                           std::span<const Mask> sets) const {
  std::vector<double> sums(sets.size());
  sum_departures(values.local(), anchor);
  for (std::size_t k = 0; k < sets.size() && size_ > 0; ++k) {
    if ((sets[k] & ~(first_ ^ anchor)) >> local_bits_ == 0)
      sums[k] = values.local()[(sets[k] ^ anchor) & (size_ - 1)];
  }
  comm_.sum_in_place(sums);
  return sums;
}

Mask StateSpace::likeliest(const StateVector& values) const {
  constexpr std::size_t run = 512;  // The greatest of a run is found with SIMD, unlike its place.
  auto best = values.local().first(0);
  double top = -INFINITY;
  for (std::size_t n = 0; n < size_; n += run) {
    const auto part = values.local().subspan(n, std::min(run, size_));
    if (const double greatest = as_vector(part).maxCoeff(); greatest > top) {
      top = greatest;
      best = part;
    }
  }
  const auto place = std::ranges::max_element(best) - values.local().begin();
  const bool is_here = comm_.max(top) == top && !best.empty();
  return static_cast<Mask>(comm_.max(is_here ? static_cast<double>(first_ + place) : 0.0));
}

double StateSpace::normalise(StateVector& values) const {
  auto logs = array(values, possible());
  const double top = comm_.max(possible() > 0 ? logs.maxCoeff() : -INFINITY);
  double sum = 0.0;
  for (long n = 0; n < logs.size(); n += cached_run) {
    auto part = logs.segment(n, std::min(cached_run, logs.size() - n));
    part = (part - top).max(-600.0).exp();
    sum += part.sum();
  }
  const double total = comm_.sum(sum);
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
  pairs_ = unions_ = sets_;
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    for (std::size_t j = 0; j < sets_.size(); ++j) {
      pairs_.push_back(sets_[i] ^ sets_[j]);
      unions_.push_back(sets_[i] | sets_[j]);
      if (unions_.back() == sets_[i]) subsets_.emplace_back(i, j);
    }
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
    covariance(i, i) += resolved_variance;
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
                         resolved_variance / 2.0 * away.squaredNorm();
    auto [means, covariance] = moments();
    for (std::size_t k = 0; k < means.size(); ++k)
      means[k] += resolved_variance * away[static_cast<long>(k)] - eta[k];
    return Expansion{value, std::move(means), std::move(covariance)};
  };
  const auto best = newton_minimum(dual, std::move(theta));
  if (!best) throw NumericalError("no member has the means of the law");
  return *best;
}

// The same family is spanned by y_A, which is 1 where all spins of A differ from the likeliest
// state, and else 0. Their moments are sums of probabilities, and so are accurate however rare.
std::vector<double> SpinFamily::project(std::span<const double> theta, const LawRate& rate,
                                        double least_variance) const {
  weigh(theta);
  const Mask anchor = space_.likeliest(scratch_.law);
  rate(scratch_.law, scratch_.work);
  const std::vector<double> mean_rates = space_.departures(scratch_.work, anchor, sets_);
  const std::vector<double> moments = space_.departures(scratch_.law, anchor, unions_);
  const auto size = std::ssize(sets_);
  const VectorXd means = as_vector(moments).head(size);
  const VectorXd ridge = resolved_variance * means.array() + least_variance;
  MatrixXd covariance =
      as_vector(moments).tail(size * size).reshaped(size, size) - outer(means, means);
  covariance.diagonal() += ridge;
  Cholesky metric;
  if (!metric.factor(std::move(covariance))) return {};
  // A second solve takes out the bias of the raised diagonal.
  VectorXd rates = metric.solve(as_vector(mean_rates));
  rates += metric.solve(ridge.cwiseProduct(rates));
  // y_A is the product of (1 - x_i a_i) / 2, with a the anchor's spins.
  std::vector<double> result(sets_.size());
  for (const auto& [set, subset] : subsets_) {
    const double sign = std::popcount(sets_[subset] & ~anchor) % 2 == 0 ? 1.0 : -1.0;
    result[subset] += sign * std::ldexp(rates[static_cast<long>(set)], -std::popcount(sets_[set]));
  }
  return result;
}

double SpinFamily::residual(std::span<const double> theta, const LawRate& rate) const {
  const std::vector<double> theta_rate = project(theta, rate);
  if (theta_rate.empty()) return NAN;
  weigh(theta);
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
