#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/filter/filter.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// A posterior that knows its marginal densities, which are otherwise found by quadrature.
class MarginalSource {
 public:
  virtual ~MarginalSource() = default;
  [[nodiscard]] virtual std::vector<double> marginal_density(std::size_t state,
                                                             std::span<const double> x) const = 0;
};

/// The density of one state of a posterior, as a Legendre series on each of some panels.
class Marginal {
 public:
  /// `cloud` is the posterior's, and must have a density.
  Marginal(const Posterior& posterior, const Cloud& cloud, std::size_t state);

  /// The increasing ends of the panels.
  [[nodiscard]] std::vector<double> edges() const;
  [[nodiscard]] double density(double x) const;
  [[nodiscard]] double quantile(double level) const;

  static constexpr std::size_t order = 8;

 private:
  struct Panel {
    double lower = 0.0;
    double upper = 0.0;
    std::array<double, order> series{};  ///< The first coefficient is the panel's mass.
  };

  /// Halves the panels between `edges` until their last coefficients are below `allowed`.
  void lay(const MarginalSource& source, std::vector<double> edges, const Range& range,
           std::size_t state, double allowed);

  /// Lays the first panels, and finishes those that end on a pole.
  [[nodiscard]] std::vector<Panel> first_panels(const MarginalSource& source,
                                                std::vector<double> edges, const Range& range,
                                                std::size_t state);

  std::vector<Panel> panels_;
  double total_ = 0.0;
  std::array<double, 2> poles_{};  ///< At each end, the power of the mass in the distance; or 0.
};

}  // namespace fisherflow
