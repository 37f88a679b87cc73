#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/filter/method.hpp"
#include "fisherflow/model/observation.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// What every filter is asked, whatever the data.
struct FilterProblem {
  Problem signal;  ///< Its last time is at or after that of the last datum.
  ObservationModel observation;
  double interval = 1.0;  ///< The usual time between data: a hint for plans, and positive.
};

/// Reasons to doubt a posterior, as the bits of a `FilterFlags`.
enum class FilterFlag : std::uint32_t {
  tail = 1,        ///< The datum lay further out in the prior's tail than the method can follow.
  unresolved = 2,  ///< The nodes or the time steps did not resolve the density.
  unfitted = 4,    ///< The fit of the family's member did not converge.
  depleted = 8,    ///< Few particles carried nearly all the weight.
  coarse = 16      ///< The check of `filter_series` found an error above its tolerance.
};
using FilterFlags = std::uint32_t;

[[nodiscard]] constexpr FilterFlags bit(FilterFlag flag) { return static_cast<FilterFlags>(flag); }

/// As in "tail, unresolved".
[[nodiscard]] std::string describe_flags(FilterFlags flags);

/// Weighted points in the user's coordinates, whose sums give expectations.
struct Cloud {
  Matrix points;                ///< A row for each state.
  std::vector<double> weights;  ///< They sum to 1.

  /// The logarithm of the density at each point. Empty for particles and for a point mass.
  std::vector<double> log_density;
};

/// The law of the state given the data so far. It has mass 1: under absorption, it is the
/// survivors'. A periodic state lies within its range.
class Posterior {
 public:
  virtual ~Posterior() = default;

  /// Reuses the storage of `cloud`.
  virtual void fill_cloud(Cloud& cloud) const = 0;

  /// The same for sums alone, which a method may do faster: `log_density` need not be set, and
  /// points may have no weight.
  virtual void fill_nodes(Cloud& cloud) const { fill_cloud(cloud); }

  /// By default, those of the cloud.
  [[nodiscard]] virtual Moments moments() const;

  /// The mean alone, for a method that can give it without allocating.
  virtual void write_mean(std::span<double> mean) const;

  /// The logarithm of the density at each column of `points`; minus infinity where there is none.
  /// Empty for particles and for a point mass.
  [[nodiscard]] virtual std::vector<double> log_density(const Matrix& points) const = 0;

  /// The ranges of the states, if the density may jump or have a pole at a bound. Otherwise empty.
  [[nodiscard]] virtual std::span<const Range> domain() const { return {}; }

  /// A row for each state and a column for each of the increasing `levels`. By default they come
  /// from `log_density`, or from the cloud if there is no density.
  [[nodiscard]] virtual Matrix quantiles(std::span<const double> levels) const;

  /// The projection's residual over the latest prediction, or the grid's estimate of its L1 error.
  /// NaN for a method that has neither.
  [[nodiscard]] virtual double residual() const { return std::numeric_limits<double>::quiet_NaN(); }
};

/// What one datum did.
struct Correction {
  double log_evidence = 0.0;  ///< log p(datum | earlier data), with the survival since the last.
  FilterFlags flags = 0;      ///< Raised by it, or by the predictions since the last datum.
};

/// One path of an ensemble.
struct FilterInput {
  std::uint64_t path = 0;
  const Observations* data = nullptr;
};

/// What a filter made of one path.
struct FilterTrack {
  Matrix means{};        ///< A row for each datum, of which the first `done` are set.
  std::size_t done = 0;  ///< How many data were filtered.
  double log_likelihood = 0.0;
  std::size_t flagged = 0;  ///< How many data raised a flag.
  FilterFlags flags = 0;    ///< All that were raised.
  std::string failure{};    ///< Empty if the path finished; otherwise the cause.
};

/// Shown the posterior of `inputs[input]` after datum `stops[stop]`.
using PosteriorVisitor =
    std::function<void(std::size_t input, std::size_t stop, const Posterior& posterior)>;

/// A filter on one rank. It never communicates. A new one stands at the initial law.
///
/// Results depend only on the problem, the method, the path's number and its data: never on the
/// paths that the filter ran before, or runs beside it. Any call may throw NumericalError, after
/// which only `restart` and `load` are allowed.
class Filter : public Posterior {
 public:
  /// Goes back to the initial law at `model.start`, cheaply. `path` names the random numbers.
  virtual void restart(std::uint64_t path) = 0;

  /// Moves on to time `t`. It does nothing if the filter is there already.
  virtual void predict(double t) = 0;

  /// Takes in a datum of the present time. Any or all of its channels may be missing.
  virtual Correction correct(const Datum& datum) = 0;

  /// The state as bytes. After `load`, a filter of the same problem and method goes on bit for bit.
  [[nodiscard]] virtual std::string save() const = 0;
  virtual void load(std::string_view bytes) = 0;

  /// `run` is fastest on a multiple of this many paths.
  [[nodiscard]] virtual std::size_t lanes() const { return 1; }

  /// Filters paths whose data share their times, each from the initial law, and fills a track for
  /// each. A numerical failure ends only its own path. `stops` are increasing numbers of data.
  /// By default it takes one path after another through the calls above.
  virtual void run(std::span<const FilterInput> inputs, std::span<const std::size_t> stops,
                   const PosteriorVisitor& visit, std::span<FilterTrack> tracks);
};

/// The filter keeps its own copy of the problem. The noises must be independent: see
/// `condition_on`.
/// @throws InputError if the method cannot take the problem.
[[nodiscard]] std::unique_ptr<Filter> make_filter(const FilterProblem& problem,
                                                  const FilterMethod& method);

/// For correlated noise: a problem with independent noises that has the same posterior on these
/// data, because its drift holds the part of the state's noise that they reveal. Any other problem
/// comes back as it is.
[[nodiscard]] FilterProblem condition_on(const FilterProblem& problem, const Observations& data);

/// log p(data), for correlated noise too.
/// @throws NumericalError if the filter fails.
[[nodiscard]] double log_likelihood(const FilterProblem& problem, const FilterMethod& method,
                                    const Observations& data);

}  // namespace fisherflow
