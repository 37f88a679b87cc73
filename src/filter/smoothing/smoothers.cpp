#include "filter/smoothing/smoothers.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <deque>

#include "filter/kalman/gaussian_posterior.hpp"
#include "filter/smoothing/smoothable.hpp"
#include "fisherflow/sampling/step_plan.hpp"

namespace fisherflow {
namespace {

using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<Dense> dense(Matrix& matrix) {
  return {matrix.values().data(), static_cast<Eigen::Index>(matrix.rows()),
          static_cast<Eigen::Index>(matrix.columns())};
}

/// The smoother of Rauch, Tung and Striebel. With F the slope of the prediction (m', P') of (m, P),
/// and G = P F^T P'^-1:
///
///     m_s = m + G (m_s' - m'),      P_s = P + G (P_s' - P') G^T.
void smooth_gaussians(const Model& model, const Observations& data, Filter& filter,
                      GaussianPredictor& predictor, const SmoothedVisitor& visit) {
  FilterHistory history(filter, data);
  GaussianPosterior<Posterior> smoothed;
  Moments& later = smoothed.gaussian;
  for (std::size_t k = data.size(); k-- > 0;) {
    history.go_to(k);
    Moments now = filter.moments();
    if (k + 1 < data.size()) {
      Matrix slope = predictor.predict_with_slope(data.times[k + 1]);
      Moments ahead = filter.moments();
      const Dense gain = Dense(dense(ahead.covariance))
                             .ldlt()
                             .solve(Dense(dense(slope).lazyProduct(dense(now.covariance))))
                             .transpose();
      const Dense change = gain.lazyProduct(dense(later.covariance) - dense(ahead.covariance));
      dense(now.covariance) += change.lazyProduct(gain.transpose());
      Matrix mean(model.dimension(), 1);
      for (std::size_t i = 0; i < mean.rows(); ++i) {
        mean(i, 0) = shortest_difference(model.domain[i], later.mean[i] - ahead.mean[i]);
      }
      dense(mean) = Dense(gain.lazyProduct(dense(mean)));
      for (std::size_t i = 0; i < mean.rows(); ++i) mean(i, 0) += now.mean[i];
      fold_into(model.domain, mean);
      std::ranges::copy(mean.values(), now.mean.begin());
    }
    later = std::move(now);
    visit(k, smoothed);
  }
}

/// The particles after one datum.
class Generation final : public Posterior {
 public:
  Cloud cloud;
  std::vector<std::uint32_t> parents;

  void fill_cloud(Cloud& copy) const override { copy = cloud; }
  [[nodiscard]] std::vector<double> log_density(const Matrix& /*points*/) const override {
    return {};
  }
};

/// Gives each particle the weight of its descendants. Resampling thins out the ancestors, so it
/// looks only from `lag` to twice as many resamplings ahead.
void smooth_particles(const Observations& data, Filter& filter, const Lineage& lineage,
                      const SmoothedVisitor& visit) {
  constexpr std::size_t lag = 6;
  constexpr std::size_t most_numbers = 50'000'000;
  std::deque<Generation> kept;
  std::size_t resamplings = 0;
  filter.restart(0);
  for (std::size_t k = 0; k < data.size(); ++k) {
    filter.predict(data.times[k]);
    filter.correct(data[k]);
    Generation& newest = kept.emplace_back();
    filter.fill_cloud(newest.cloud);
    newest.parents = lineage.parents();
    resamplings += newest.parents.empty() ? 0 : 1;
    const bool is_last = k + 1 == data.size();
    const std::size_t numbers = newest.cloud.points.values().size() + newest.cloud.weights.size();
    const bool is_full = kept.size() * numbers > most_numbers;
    if (!is_last && !is_full && resamplings < 2 * lag) continue;

    for (std::size_t j = kept.size(); j-- > 1;) {
      std::vector<double>& weights = kept[j - 1].cloud.weights = kept[j].cloud.weights;
      if (kept[j].parents.empty()) continue;
      std::ranges::fill(weights, 0.0);
      for (std::size_t i = 0; i < weights.size(); ++i) {
        weights[kept[j].parents[i]] += kept[j].cloud.weights[i];
      }
    }
    const std::size_t stay = is_last ? 0 : is_full ? kept.size() / 2 : kept.size();
    for (; kept.size() > stay || resamplings > lag; kept.pop_front()) {
      visit(k + 1 - kept.size(), kept.front());
      resamplings -= kept.front().parents.empty() ? 0 : 1;
    }
  }
}

}  // namespace

FilterHistory::FilterHistory(Filter& filter, const Observations& data)
    : filter_(filter),
      data_(data),
      length_(static_cast<std::size_t>(std::sqrt(static_cast<double>(data.size()))) + 1),
      block_(data.size()) {
  filter.restart(0);
  for (std::size_t k = 0; k < data.size(); ++k) {
    if (k % length_ == 0) marks_.push_back(filter.save());
    take(k);
  }
}

void FilterHistory::take(std::size_t k) {
  filter_.predict(data_.times[k]);
  filter_.correct(data_[k]);
}

void FilterHistory::go_to(std::size_t k) {
  if (k / length_ != block_) {
    block_ = k / length_;
    filter_.load(marks_[block_]);
    states_.clear();
    for (std::size_t j = block_ * length_; j < std::min((block_ + 1) * length_, data_.size());
         ++j) {
      take(j);
      states_.push_back(filter_.save());
    }
  }
  filter_.load(states_[k % length_]);
}

bool smooths_densities(const Filter& filter) {
  return dynamic_cast<const GaussianPredictor*>(&filter) == nullptr &&
         dynamic_cast<const Lineage*>(&filter) == nullptr;
}

void smooth_series(const FilterProblem& problem, const Observations& data, Filter& filter,
                   int effort, const SmoothedVisitor& visit) {
  if (auto* predictor = dynamic_cast<GaussianPredictor*>(&filter)) {
    smooth_gaussians(problem.signal.model, data, filter, *predictor, visit);
  } else if (const auto* lineage = dynamic_cast<const Lineage*>(&filter)) {
    smooth_particles(data, filter, *lineage, visit);
  } else {
    smooth_densities(problem, data, filter, effort, visit);
  }
}

}  // namespace fisherflow
