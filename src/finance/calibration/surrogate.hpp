#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "finance/calibration/frozen_grids.hpp"
#include "fisherflow/finance/calibrate.hpp"

namespace fisherflow {

/// The quotes that have a volatility and a weight.
[[nodiscard]] std::vector<std::size_t> fitted_quotes(const Market& market);

/// The quotes' volatilities as a search sees them: from coarse grids that stay frozen, so that they
/// are smooth in the model, plus a correction from the last fine solve. All calls are collective,
/// and each result is kept in the checkpoint, so that a resumed search replays at no cost.
class Surrogate {
 public:
  explicit Surrogate(const FitSetting& setting) : setting_(setting) {}

  /// Plans the grids for this model, to a tolerance no tighter than the setting's, and drops the
  /// correction.
  /// @throws NumericalError if no grid can be found.
  void freeze(const Market& market, const AssetModel& asset, double tolerance);

  /// Whether the frozen grids serve a model. One that they do not gets grids of its own.
  [[nodiscard]] bool suits(const AssetModel& asset) const { return grids_ && grids_->suit(asset); }

  /// Prices to the tolerance, and corrects the frozen grids to agree with that.
  [[nodiscard]] Prices correct(const Market& market, const AssetModel& asset);

  /// A row of volatilities for each of `count` models, which the ranks share out. The row is NaN if
  /// the model is not valid or cannot be solved.
  [[nodiscard]] Matrix vols(const Market& market, std::size_t count,
                            const std::function<AssetModel(std::size_t)>& model);

  [[nodiscard]] std::size_t solves() const { return solves_; }

 private:
  [[nodiscard]] FrozenGrids plan(const Communicator& comm, const Market& market,
                                 const AssetModel& asset, const Checkpoint& checkpoint) const;
  /// A call is known by its place in the search, so a change in the search's course needs a new
  /// name.
  [[nodiscard]] Checkpoint next_scope() {
    return setting_.checkpoint.within("call_" + std::to_string(calls_++));
  }

  const FitSetting& setting_;
  std::optional<FrozenGrids> grids_;
  double tolerance_ = 0.0;
  bool is_fair_ = false;
  std::vector<double> correction_;
  std::size_t calls_ = 0;
  std::size_t solves_ = 0;
};

}  // namespace fisherflow
