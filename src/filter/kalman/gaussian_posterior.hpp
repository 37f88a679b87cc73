#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "filter/marginal.hpp"

namespace fisherflow {

/// A Gaussian as a posterior. Its density is not cut at bounds, nor wrapped around a circle.
/// `Base` is `Posterior` or `Filter`.
template <class Base>
class GaussianPosterior : public Base, public MarginalSource {
 public:
  Moments gaussian;

  [[nodiscard]] Moments moments() const override { return gaussian; }
  void write_mean(std::span<double> mean) const override {
    std::ranges::copy(gaussian.mean, mean.begin());
  }
  void fill_cloud(Cloud& cloud) const override;
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] Matrix quantiles(std::span<const double> levels) const override;
  [[nodiscard]] std::vector<double> marginal_density(std::size_t state,
                                                     std::span<const double> x) const override;

 private:
  mutable std::vector<double> levels_;  ///< Those last asked for.
  mutable std::vector<double> scores_;  ///< Their quantiles under N(0, 1).
};

extern template class GaussianPosterior<Posterior>;
extern template class GaussianPosterior<Filter>;

}  // namespace fisherflow
