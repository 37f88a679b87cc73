#pragma once

#include <optional>
#include <string>
#include <vector>

#include "filter/series/distance.hpp"
#include "fisherflow/core/progress.hpp"

namespace fisherflow {

/// What all runs over one series share. Its noises are independent: see `condition_on`.
struct Series {
  const FilterProblem& problem;
  const Observations& data;
  const Progress& progress;
  double tolerance;  ///< Infinite if nothing is checked.
  EstimateDistance distance{problem, tolerance};
};

/// The estimates of one filter given all the data, and what is known of their errors.
///
/// Two filters are compared by their drafts. Those cost less, and share most of the smoother's own
/// error, which `finish` then finds by refinement.
class SeriesSmoothing {
 public:
  /// The filter has just taken all the data. All arguments must outlive it.
  SeriesSmoothing(const Series& series, const FilterMethod& method, Filter& filter,
                  Estimator& estimator, const Estimates& filtered, EstimateParts parts);

  /// Each does its work only once.
  /// @throws NumericalError
  void draft();
  void finish();

  [[nodiscard]] const std::optional<Estimates>& estimates() const { return estimates_; }

  /// For each datum; empty if unknown.
  [[nodiscard]] const std::vector<double>& errors() const { return errors_; }

  /// Whether those hold the filter's error too, and not only the smoother's.
  [[nodiscard]] bool knows_whole_error() const { return knows_whole_error_; }

 private:
  [[nodiscard]] bool try_line();
  [[nodiscard]] Estimates smoothed(int effort);
  void report(std::size_t done) const;

  const Series& series_;
  const FilterMethod& method_;
  Filter& filter_;
  Estimator& estimator_;
  const Estimates& filtered_;
  EstimateParts parts_;
  std::string stage_;
  std::optional<Estimates> estimates_;
  std::vector<double> errors_;
  bool is_final_ = false;
  bool knows_whole_error_ = false;
};

}  // namespace fisherflow
