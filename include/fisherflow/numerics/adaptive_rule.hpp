#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace fisherflow {

/// A function of one variable that is not negative, as a Legendre series on each of some panels.
/// The worst panel is halved until the series are accurate, or show only the function's rounding.
class AdaptiveRule {
 public:
  /// The Gauss points of a panel.
  static constexpr std::size_t order = 16;

  /// Writes the function at each place.
  using Integrand = std::function<void(std::span<const double> places, std::span<double> values)>;

  /// @param edges      increasing, and so close that no peak can hide between the nodes
  /// @param tolerance  on the series in L1, relative to the integral. Where the function is smooth,
  ///                   the integral itself is far more accurate.
  AdaptiveRule(const Integrand& integrand, std::span<const double> edges, double tolerance,
               int most_halvings = 600);

  /// Of a function that takes one place at a time.
  [[nodiscard]] static Integrand pointwise(std::function<double(double)> function);

  [[nodiscard]] double integral() const { return integral_; }

  /// What was reached of the tolerance.
  [[nodiscard]] double error() const { return error_; }

  [[nodiscard]] std::vector<double> edges() const;

  /// The place up to which the function has this share of its integral.
  [[nodiscard]] double quantile(double share) const;

 private:
  struct Panel {
    double lower = 0.0;
    double upper = 0.0;
    std::array<double, order> series{};  ///< Times the length, so the first term is the integral.
    double before = 0.0;                 ///< The integral over all earlier panels.
    bool is_final = false;

    [[nodiscard]] double error() const;
    [[nodiscard]] double integral_to(double u) const;  ///< u runs from -1 to 1.
  };

  [[nodiscard]] static std::vector<Panel> expand(const Integrand& integrand,
                                                 std::span<const double> edges);

  std::vector<Panel> panels_;
  double integral_ = 0.0;
  double error_ = 0.0;
};

}  // namespace fisherflow
