#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "filter/ensemble/simulator.hpp"

namespace fisherflow {

enum class PathStatus { finished, filter_failed, simulation_failed };

/// What is kept of one method on one path. NaN stands where a figure does not apply.
struct PathScore {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  double status = 0.0;   ///< A `PathStatus`.
  double lost = 0.0;     ///< 0 or 1.
  double flagged = 0.0;  ///< How many data.
  double rmse = none;
  double log_likelihood = none;
  double max_hellinger = none;
  double mean_hellinger = none;
  double mean_error = none;
  double covariance_error = none;
  double seconds = 0.0;
};

/// One method's scores on consecutive paths.
struct BlockScores {
  std::vector<PathScore> paths{};
  std::vector<double> coverage{};  ///< By path, then level.
  std::vector<FailedPath> failures{};
};

inline auto members_of(FailedPath& f) { return std::tie(f.path, f.time, f.cause); }
inline auto members_of(BlockScores& b) { return std::tie(b.paths, b.coverage, b.failures); }

/// Simulates, filters and scores blocks of paths on one rank.
class EnsembleTrial {
 public:
  /// @throws InputError if a method cannot take the problem.
  explicit EnsembleTrial(const Experiment& experiment);

  [[nodiscard]] const PathSimulator& simulator() const { return simulator_; }

  /// What it took to build a method's filter.
  [[nodiscard]] double setup_seconds(std::size_t method) const { return setup_seconds_[method]; }

  /// About what the filters take for one path. Finding out takes about `patience` seconds.
  [[nodiscard]] double seconds_per_path(double patience);

  /// For each method.
  [[nodiscard]] std::vector<BlockScores> run(std::uint64_t first, std::size_t count);

  /// The state, the data and each method's mean along one path, which is run unless it was the
  /// last.
  [[nodiscard]] Record track_record(std::uint64_t number);

 private:
  /// The reference's posterior at one stop.
  struct Snapshot {
    Moments moments{};
    Cloud cloud{};  ///< Of the grid filter only.
  };

  /// Sums over the stops of one path.
  struct Sums {
    std::size_t stops = 0;
    std::vector<std::size_t> covered{};  ///< For each level.
    std::size_t compared = 0;
    double hellinger = 0.0;
    double max_hellinger = 0.0;
    double max_distance = 0.0;  ///< Also counts distances that only the moments give.
    double covariance_error = 0.0;
  };

  void filter_group(std::size_t method, BlockScores& scores);
  void run_method(std::size_t method, const PosteriorVisitor& visit);
  void run_on_circles(Filter& filter, const PosteriorVisitor& visit, std::span<FilterTrack> tracks);
  void count_coverage(FilterKind kind, const Posterior& posterior, std::span<const double> state,
                      Sums& sums);
  void compare(const Snapshot& truth, const Posterior& posterior, Sums& sums) const;
  void conclude(std::size_t method, std::size_t lane, double seconds, BlockScores& scores) const;
  [[nodiscard]] double distance(const Matrix& a, const Matrix& b, std::size_t rows) const;

  const Experiment& experiment_;
  PathSimulator simulator_;
  std::vector<std::size_t> stops_;  ///< The nearest datum to each output time.
  std::optional<std::size_t> reference_;
  std::vector<double> quantile_levels_;  ///< The ends of the central intervals, increasing.
  std::vector<std::unique_ptr<Filter>> filters_;
  std::vector<double> setup_seconds_;
  std::size_t lanes_ = 1;

  // Of the paths that are being filtered side by side.
  std::span<const SimulatedPath> group_;
  std::vector<FilterInput> inputs_;
  std::vector<std::vector<FilterTrack>> tracks_;  ///< By method, then lane.
  std::vector<std::vector<Snapshot>> snapshots_;  ///< By lane, then stop.
  std::vector<Sums> sums_;
  Cloud cloud_;
};

}  // namespace fisherflow
