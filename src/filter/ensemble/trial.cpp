#include "filter/ensemble/trial.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filter/kalman/gaussian_posterior.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/filter/ensemble_measures.hpp"
#include "fisherflow/numerics/normal.hpp"

namespace fisherflow {
namespace {

std::vector<std::size_t> nearest_data(const Experiment& experiment, std::size_t data) {
  const Problem& signal = experiment.believed.signal;
  std::vector<std::size_t> stops;
  for (const double time : std::span(signal.times).subspan(1)) {
    const double count = std::round((time - signal.model.start) / experiment.options.interval);
    const std::size_t stop = std::clamp<std::size_t>(static_cast<std::size_t>(count), 1, data) - 1;
    if (stops.empty() || stop > stops.back()) stops.push_back(stop);
  }
  return stops;
}

bool is_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

/// What the filter would take for all the data, from as many as it gets through in time.
double time_filter(Filter& filter, const Observations& data, double patience) {
  const Stopwatch watch;
  std::size_t begun = 0;
  try {
    filter.restart(0);
    while (begun < data.size() && watch.seconds() < patience) {
      const Datum datum = data[begun++];
      filter.predict(datum.time);
      filter.correct(datum);
    }
  } catch (const NumericalError&) {
    return watch.seconds();
  }
  return watch.seconds() * static_cast<double>(data.size()) /
         static_cast<double>(std::max<std::size_t>(begun, 1));
}

Dataset rows_dataset(std::string name, const Matrix& rows, std::size_t known, std::string column) {
  std::vector<double> values(rows.values().size(), PathScore::none);
  std::ranges::copy(rows.values().first(known * rows.columns()), values.begin());
  return {std::move(name), {{"time", rows.rows()}, {std::move(column), rows.columns()}}, values};
}

}  // namespace

EnsembleTrial::EnsembleTrial(const Experiment& experiment)
    : experiment_(experiment),
      simulator_(experiment.truth, experiment.options),
      stops_(nearest_data(experiment, simulator_.times().size())),
      reference_(reference_method(experiment.methods)) {
  for (const double level : experiment.options.levels) {
    quantile_levels_.insert(quantile_levels_.begin(), 0.5 - 0.5 * level);
    quantile_levels_.push_back(0.5 + 0.5 * level);
  }
  // Under correlated noise each path needs filters of its own; those made here only check the
  // methods.
  const bool correlated = experiment.believed.observation.is_correlated();
  const FilterProblem problem =
      correlated ? condition_on(experiment.believed, simulator_.simulate(0, 1).front().data)
                 : experiment.believed;
  for (const FilterMethod& method : experiment.methods) {
    const Stopwatch watch;
    filters_.push_back(make_filter(problem, method));
    setup_seconds_.push_back(watch.seconds());
    if (!correlated) lanes_ = std::max(lanes_, filters_.back()->lanes());
  }
  tracks_.assign(filters_.size(), std::vector<FilterTrack>(lanes_));
  snapshots_.assign(lanes_, std::vector<Snapshot>(reference_ ? stops_.size() : 0));
  sums_.resize(lanes_);
}

double EnsembleTrial::seconds_per_path(double patience) {
  // The first try is slowed by cold caches, and any by other work on the machine.
  constexpr int most_tries = 4;
  const Observations& data = simulator_.simulate(0, 1).front().data;
  const Stopwatch watch;
  double least = std::numeric_limits<double>::infinity();
  for (int tries = 0; tries < most_tries && watch.seconds() < patience; ++tries) {
    double seconds = 0.0;
    for (const auto& filter : filters_) {
      seconds += time_filter(*filter, data, patience / static_cast<double>(filters_.size()));
    }
    least = std::min(least, seconds);
  }
  return least;
}

std::vector<BlockScores> EnsembleTrial::run(std::uint64_t first, std::size_t count) {
  const std::span<const SimulatedPath> paths = simulator_.simulate(first, count);
  std::vector<BlockScores> scores(filters_.size());
  for (std::size_t begin = 0; begin < count; begin += lanes_) {
    group_ = paths.subspan(begin, std::min(lanes_, count - begin));
    inputs_.clear();
    for (const SimulatedPath& path : group_) inputs_.push_back({path.number, &path.data});
    if (reference_) filter_group(*reference_, scores[*reference_]);
    for (std::size_t method = 0; method < filters_.size(); ++method) {
      if (method != reference_) filter_group(method, scores[method]);
    }
  }
  return scores;
}

void EnsembleTrial::filter_group(std::size_t method, BlockScores& scores) {
  const FilterKind kind = experiment_.methods[method].kind;
  for (Sums& sums : sums_)
    sums = {.covered = std::vector<std::size_t>(experiment_.options.levels.size())};
  double scoring_seconds = 0.0;
  const auto visit = [&](std::size_t lane, std::size_t stop, const Posterior& posterior) {
    if (stops_[stop] >= group_[lane].length) return;
    const Stopwatch watch;
    count_coverage(kind, posterior, group_[lane].states.row(stops_[stop]), sums_[lane]);
    if (method == reference_) {
      Snapshot& snapshot = snapshots_[lane][stop];
      snapshot.moments = posterior.moments();
      if (kind == FilterKind::grid && filters_.size() > 1) posterior.fill_cloud(snapshot.cloud);
    } else if (reference_ && stops_[stop] < tracks_[*reference_][lane].done) {
      compare(snapshots_[lane][stop], posterior, sums_[lane]);
    }
    scoring_seconds += watch.seconds();
  };
  const Stopwatch watch;
  run_method(method, visit);
  const double seconds = (watch.seconds() - scoring_seconds) / static_cast<double>(group_.size());
  for (std::size_t lane = 0; lane < group_.size(); ++lane) conclude(method, lane, seconds, scores);
}

void EnsembleTrial::run_method(std::size_t method, const PosteriorVisitor& visit) {
  const std::span<FilterTrack> tracks = std::span(tracks_[method]).first(group_.size());
  const FilterProblem& believed = experiment_.believed;
  if (believed.observation.is_correlated()) {
    try {
      filters_[method] =
          make_filter(condition_on(believed, group_[0].data), experiment_.methods[method]);
    } catch (const NumericalError& error) {
      tracks[0] = {.means = Matrix(group_[0].states.rows(), group_[0].states.columns()),
                   .failure = error.what()};
      return;
    }
  }
  if (std::ranges::any_of(believed.signal.model.domain, &Range::is_periodic)) {
    run_on_circles(*filters_[method], visit, tracks);
  } else {
    filters_[method]->run(inputs_, stops_, visit, tracks);
  }
}

/// A filter's mean is that within the range, which lies across the circle from a posterior that
/// straddles the seam. So periodic states get their circular means, after every datum.
void EnsembleTrial::run_on_circles(Filter& filter, const PosteriorVisitor& visit,
                                   std::span<FilterTrack> tracks) {
  const std::vector<Range>& domain = experiment_.believed.signal.model.domain;
  std::vector<std::size_t> all_data(simulator_.times().size());
  std::iota(all_data.begin(), all_data.end(), 0);
  std::vector<Matrix> means(tracks.size(), Matrix(all_data.size(), domain.size()));
  const auto after_datum = [&](std::size_t lane, std::size_t k, const Posterior& posterior) {
    posterior.write_mean(means[lane].row(k));
    posterior.fill_cloud(cloud_);
    for (std::size_t i = 0; i < domain.size(); ++i) {
      if (domain[i].is_periodic()) means[lane](k, i) = circular_mean(cloud_, i, domain[i]);
    }
    const auto stop = std::ranges::lower_bound(stops_, k);
    if (stop != stops_.end() && *stop == k) visit(lane, stop - stops_.begin(), posterior);
  };
  filter.run(inputs_, all_data, after_datum, tracks);
  for (std::size_t lane = 0; lane < tracks.size(); ++lane)
    tracks[lane].means = std::move(means[lane]);
}

void EnsembleTrial::count_coverage(FilterKind kind, const Posterior& posterior,
                                   std::span<const double> state, Sums& sums) {
  const std::vector<double>& levels = experiment_.options.levels;
  const auto count = [&](double probability) {
    for (std::size_t l = 0; l < levels.size(); ++l) {
      sums.covered[l] += std::abs(2.0 * probability - 1.0) <= levels[l] ? 1 : 0;
    }
  };
  ++sums.stops;
  if (dynamic_cast<const GaussianPosterior<Filter>*>(&posterior) != nullptr) {
    const Moments moments = posterior.moments();
    for (std::size_t i = 0; i < state.size(); ++i) {
      const double error = shortest_difference(experiment_.believed.signal.model.domain[i],
                                               state[i] - moments.mean[i]);
      count(normal_cdf(error / std::sqrt(moments.covariance(i, i))));
    }
  } else if (kind == FilterKind::particle || state.size() == 1) {
    posterior.fill_cloud(cloud_);
    for (std::size_t i = 0; i < state.size(); ++i) count(probability_below(cloud_, i, state[i]));
  } else {
    // Nodes in several dimensions fall into clumps along one state, which would bias the count.
    const Matrix ends = posterior.quantiles(quantile_levels_);
    for (std::size_t i = 0; i < state.size(); ++i) {
      for (std::size_t l = 0; l < levels.size(); ++l) {
        const bool inside =
            ends(i, levels.size() - 1 - l) <= state[i] && state[i] <= ends(i, levels.size() + l);
        sums.covered[l] += inside ? 1 : 0;
      }
    }
  }
}

void EnsembleTrial::compare(const Snapshot& truth, const Posterior& posterior, Sums& sums) const {
  Moments moments = posterior.moments();
  ++sums.compared;
  sums.covariance_error += squared_covariance_error(truth.moments.covariance, moments.covariance);

  const std::vector<double> log_density = truth.cloud.log_density.empty()
                                              ? std::vector<double>{}
                                              : posterior.log_density(truth.cloud.points);
  if (!log_density.empty()) {
    const double distance = hellinger_distance(truth.cloud, log_density);
    sums.hellinger += distance;
    sums.max_hellinger = std::max(sums.max_hellinger, distance);
    sums.max_distance = std::max(sums.max_distance, distance);
    return;
  }
  for (std::size_t i = 0; i < moments.mean.size(); ++i) {
    moments.mean[i] =
        truth.moments.mean[i] + shortest_difference(experiment_.believed.signal.model.domain[i],
                                                    moments.mean[i] - truth.moments.mean[i]);
  }
  sums.hellinger = PathScore::none;
  sums.max_distance =
      std::fmax(sums.max_distance, normal_hellinger_distance(truth.moments, moments));
}

/// The root mean square of the Euclidean distance between the first `rows` rows of two tracks.
double EnsembleTrial::distance(const Matrix& a, const Matrix& b, std::size_t rows) const {
  double sum = 0.0;
  for (std::size_t i = 0; i < a.columns(); ++i) {
    const Range range = experiment_.believed.signal.model.domain[i];
    for (std::size_t k = 0; k < rows; ++k) {
      const double difference = shortest_difference(range, a(k, i) - b(k, i));
      sum += difference * difference;
    }
  }
  return std::sqrt(sum / static_cast<double>(rows));
}

void EnsembleTrial::conclude(std::size_t method, std::size_t lane, double seconds,
                             BlockScores& scores) const {
  const SimulatedPath& path = group_[lane];
  const FilterTrack& track = tracks_[method][lane];
  const Sums& sums = sums_[lane];
  const std::vector<double>& times = simulator_.times();
  PathScore& score = scores.paths.emplace_back(
      PathScore{.flagged = static_cast<double>(track.flagged), .seconds = seconds});
  const auto fail = [&](PathStatus status, std::size_t datum, const std::string& cause) {
    score.status = static_cast<double>(status);
    score.lost = status == PathStatus::filter_failed ? 1.0 : 0.0;
    score.rmse = PathScore::none;
    scores.failures.push_back({path.number, times[datum], cause});
    scores.coverage.insert(scores.coverage.end(), sums.covered.size(), PathScore::none);
  };
  if (!path.failure.empty()) return fail(PathStatus::simulation_failed, path.length, path.failure);
  // What a filter does after its path was absorbed does not count.
  if (track.done < path.length || (path.length == times.size() && !track.failure.empty())) {
    return fail(PathStatus::filter_failed, std::min(track.done, path.length - 1), track.failure);
  }
  score.rmse = distance(track.means, path.states, path.length);
  for (std::size_t k = 0; k < path.length && !std::isfinite(score.rmse); ++k) {
    if (is_finite(track.means.row(k))) continue;
    return fail(PathStatus::filter_failed, k, "the posterior mean is not finite");
  }

  if (path.length == times.size()) score.log_likelihood = track.log_likelihood;
  for (const std::size_t covered : sums.covered) {
    scores.coverage.push_back(static_cast<double>(covered) /
                              static_cast<double>(sums.stops * path.states.columns()));
  }
  if (sums.compared == 0) return;
  const FilterTrack& truth = tracks_[reference_.value()][lane];
  score.mean_error = distance(track.means, truth.means, std::min(path.length, truth.done));
  score.covariance_error = std::sqrt(sums.covariance_error / static_cast<double>(sums.compared));
  score.mean_hellinger = sums.hellinger / static_cast<double>(sums.compared);
  if (!std::isnan(sums.hellinger)) score.max_hellinger = sums.max_hellinger;
  score.lost = sums.max_distance > experiment_.options.lost_distance ? 1.0 : 0.0;
}

Record EnsembleTrial::track_record(std::uint64_t number) {
  if (group_.size() != 1 || group_.front().number != number) static_cast<void>(run(number, 1));
  const SimulatedPath& path = group_.front();
  const std::vector<double>& times = simulator_.times();
  const std::vector<std::string>& states = experiment_.believed.signal.model.state;
  const std::vector<std::string>& channels = experiment_.believed.observation.columns;
  Record record{.name = "track",
                .datasets = {{"time", {{"time", times.size()}}, times},
                             {"state", {{"state", states.size()}}, states},
                             {"channel", {{"channel", channels.size()}}, channels},
                             rows_dataset("truth", path.states, times.size(), "state"),
                             rows_dataset("data", path.data.values, times.size(), "channel")}};
  for (std::size_t method = 0; method < filters_.size(); ++method) {
    const FilterTrack& track = tracks_[method].front();
    record.datasets.push_back(rows_dataset("mean_" + method_name(experiment_.methods[method]),
                                           track.means, std::min(track.done, path.length),
                                           "state"));
  }
  return record;
}

}  // namespace fisherflow
