#pragma once

#include <span>
#include <vector>

#include "fisherflow/finance/price.hpp"

namespace fisherflow {

/// Integrals of payoffs at one strike.
struct Claims {
  double call = 0.0;
  double put = 0.0;
  double above = 0.0;  ///< The mass above the strike.
  double below = 0.0;
};

/// The asset's law at one time, as a method gives it. Its mass holds the discount by a short rate,
/// and includes what has been absorbed.
class AssetLaw {
 public:
  virtual ~AssetLaw() = default;

  [[nodiscard]] virtual double mass() const = 0;
  [[nodiscard]] virtual double integral() const = 0;  ///< Of the asset's price.
  [[nodiscard]] virtual std::vector<Claims> claims(std::span<const double> strikes) const = 0;

  /// At increasing, positive levels that lie close together.
  [[nodiscard]] virtual std::vector<double> density(std::span<const double> levels) const = 0;
};

/// One expiry's options under one law.
class Smile {
 public:
  Smile(const Market& market, const AssetModel& asset, const Expiry& expiry, const AssetLaw& law);

  /// `k` counts the expiry's quotes.
  [[nodiscard]] BlackOption option(std::size_t k) const;

  /// From the payoff that is out of the money; or, `by_put`, from the put in any case. That is
  /// better where the asset's upper tail is too long for a method to hold its mean.
  [[nodiscard]] double time_value(std::size_t k, bool by_put) const;

  /// The derivative by the strike of the option that `time_value` takes.
  [[nodiscard]] double slope(std::size_t k, bool by_put) const;

  [[nodiscard]] double discount() const { return discount_; }
  [[nodiscard]] double forward() const { return forward_; }

  /// The standard deviation of the price's logarithm that the option at the money implies.
  [[nodiscard]] double spread() const;

  /// The law's discounted mean over the market's, less 1.
  [[nodiscard]] double forward_gap() const { return forward_gap_; }

  [[nodiscard]] QuotePrice price(std::size_t k, bool by_put) const;
  [[nodiscard]] ExpiryLaw tabulate(const AssetLaw& law) const;

 private:
  double life_;
  double scale_;  ///< The discount that the law's mass does not hold.
  double discount_;
  double forward_;
  double forward_gap_;
  std::vector<double> strikes_;  ///< Of the quotes, and then the forward.
  std::vector<Claims> claims_;
};

/// How far a model's forward or discount may lie from the market's, relative to it: the effect of
/// rates that were rounded to a tenth of a basis point.
[[nodiscard]] double allowed_gap(const Expiry& expiry);

/// @throws InputError naming both forwards.
[[noreturn]] void reject_forward(const Market& market, const AssetModel& asset,
                                 const Expiry& expiry, double forward, double gap);

/// Empty unless the short rate's discount differs from the market's by more than `error` explains.
[[nodiscard]] std::string discount_mismatch(const Market& market, const Expiry& expiry,
                                            double discount, double error);

}  // namespace fisherflow
