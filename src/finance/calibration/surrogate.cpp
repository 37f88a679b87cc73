#include "finance/calibration/surrogate.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"

namespace fisherflow {

std::vector<std::size_t> fitted_quotes(const Market& market) {
  std::vector<std::size_t> fitted;
  for (std::size_t q = 0; q < market.quotes().size(); ++q) {
    const Quote& quote = market.quotes()[q];
    if (quote.weight > 0.0 && !std::isnan(quote.implied_vol)) fitted.push_back(q);
  }
  return fitted;
}

double squared_error(const Market& market, const Prices& prices) {
  double sum = 0.0;
  for (const std::size_t q : fitted_quotes(market)) {
    const Quote& quote = market.quotes()[q];
    sum += quote.weight * std::pow(100.0 * (prices.quotes[q].implied_vol - quote.implied_vol), 2);
  }
  return sum;
}

FrozenGrids Surrogate::plan(const Communicator& comm, const Market& market, const AssetModel& asset,
                            const Checkpoint& checkpoint) const {
  PriceOptions options = setting_.options;
  options.tolerance = std::max(options.tolerance, tolerance_);
  return {{comm, market, asset, options, ignore_progress, false}, checkpoint};
}

void Surrogate::freeze(const Market& market, const AssetModel& asset, double tolerance) {
  tolerance_ = tolerance;
  grids_ = plan(setting_.comm, market, asset, next_scope());

  is_fair_ = asset.is_fair;
  correction_.assign(market.quotes().size(), 0.0);
}

Prices Surrogate::correct(const Market& market, const AssetModel& asset) {
  Prices prices = price_on_grid(setting_.comm, market, asset, setting_.options, setting_.progress,
                                next_scope());
  if (!grids_) return prices;
  const Matrix coarse = vols(market, 1, [&](std::size_t) { return asset; });
  for (std::size_t q = 0; q < correction_.size(); ++q) {
    const double gap = prices.quotes[q].implied_vol - coarse(0, q);
    if (!std::isnan(gap)) correction_[q] += gap;
  }
  return prices;
}

Matrix Surrogate::vols(const Market& market, std::size_t count,
                       const std::function<AssetModel(std::size_t)>& model) {
  // A coarse grid's ripples swamp a price far below the market's, and would trap the search.
  const double floor = std::min(50.0 * tolerance_, 0.2);
  const auto solve = [&](const Communicator& comm, std::size_t k) {
    try {
      const AssetModel asset = model(k);
      if (is_fair_ && !asset.is_fair) throw NumericalError("these values spoil the forward");
      if (suits(asset)) return pack_bytes(grids_.value().vols(comm, market, asset, floor));
      return pack_bytes(plan(comm, market, asset, {}).vols(comm, market, asset, floor));
    } catch (const InputError&) {
      return pack_bytes(std::vector(correction_.size(), not_given));
    } catch (const NumericalError&) {
      return pack_bytes(std::vector(correction_.size(), not_given));
    }
  };
  const Communicator& comm = setting_.comm;
  const std::vector<std::string> results =
      count == 1 ? std::vector{next_scope().once(comm, "vols", [&] { return solve(comm, 0); })}
                 : share_tasks(
                       comm, std::vector(count, 1.0),
                       [&](std::size_t k) { return solve(Communicator::self(), k); }, next_scope());
  solves_ += count;
  Matrix vols(count, correction_.size());
  for (std::size_t k = 0; k < count; ++k) {
    std::vector<double> row;
    unpack_bytes(results[k], row);
    std::ranges::transform(row, correction_, vols.row(k).begin(), std::plus<>());
  }
  return vols;
}

}  // namespace fisherflow
