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

  /// Lays the first panels, and finishes those that end on a pole.
  [[nodiscard]] std::vector<Panel> first_panels(const MarginalSource& source,
                                                std::vector<double> edges, const Range& range,
                                                std::size_t state);

  std::vector<Panel> panels_;
  double total_ = 0.0;
  std::array<double, 2> poles_{};  ///< At each end, the power of the mass in the distance; or 0.
};

/// For each of the increasing `levels`, the least value of a state at which the cloud's weights
/// add up to it.
[[nodiscard]] std::vector<double> cloud_quantiles(const Cloud& cloud, std::size_t state,
                                                  std::span<const double> levels);

[[nodiscard]] Moments cloud_moments(const Matrix& points, std::span<const double> weights);

/// By how far the entropy of a cloud with a density falls short of that of the Gaussian with its
/// covariance. Its exponential is about the Gaussian's volume over that of the peaks.
[[nodiscard]] double entropy_gap(const Cloud& cloud);

/// `count` equally spaced nodes from `lower` to `upper`, each with their distance as its weight.
[[nodiscard]] Rule equal_steps(double lower, double upper, std::size_t count);

[[nodiscard]] bool is_bounded(const Range& range);

/// Whether a bound reflects, and the squared noise goes as the distance from it.
[[nodiscard]] bool is_root_edge(const Side& side);

/// Whether a bound reflects, and the density is not flat enough there for a plain midpoint rule.
[[nodiscard]] bool has_rough_law(const Side& side);

/// Corrects the `weights` of a midpoint rule for a density, where its cells end on a reflecting
/// bound. The density may have a power law there. The state is `centre + scale z`.
void correct_ends(const Range& range, double centre, double scale, std::span<const double> z,
                  std::span<double> weights);

/// The lower factor of a covariance. A state that the earlier ones determine has a zero column.
/// @param room  storage to reuse
[[nodiscard]] Matrix covariance_root(const Matrix& covariance, Matrix room = {});

}  // namespace fisherflow
