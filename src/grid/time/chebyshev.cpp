#include "grid/time/chebyshev.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/stencil.hpp"

namespace fisherflow {
namespace {

/// A call may cost a reduction, and a term on a large grid a tenth of a second.
constexpr std::size_t terms_between_calls = 8;

/// 2 exp(-z) I_k(z) down to about 1e-40, by Miller's backward recurrence. They sum to 1.
std::vector<double> bessel_coefficients(double z) {
  const auto count = static_cast<std::size_t>(std::sqrt(200.0 * z) + 40.0);
  std::vector<double> c(count + 1, 0.0);
  // The values start low, and are scaled down before they can overflow.
  const double inverse = 2.0 / std::max(z, 1e-100);
  c[count - 1] = 1e-200;
  for (std::size_t k = count - 1; k > 0; --k) {
    c[k - 1] = c[k + 1] + static_cast<double>(k) * inverse * c[k];
    if (c[k - 1] < 1.0) continue;
    const double shrink = 1e-200 / c[k - 1];
    for (double& value : std::span(c).subspan(k - 1)) value *= shrink;
  }
  c[0] /= 2.0;
  const double total = std::reduce(c.rbegin(), c.rend());
  for (double& value : c) value *= 1.0 / total;
  return c;
}

/// Terms of a series whose T_k stay bounded, for an error near 1e-9.
double terms_for(double z) { return std::sqrt(40.0 * z) + 6.0; }

}  // namespace

ChebyshevExponential::ChebyshevExponential(Generator& generator)
    : generator_(generator),
      current_(generator.layout().make_field()),
      previous_(generator.layout().make_field()),
      sum_(generator.layout().make_field()) {}

double ChebyshevExponential::predicted_terms(double duration, double step) const {
  const double tau = std::min({step, longest_, duration});
  return duration / tau * terms_for(generator_.radius() * tau / 2.0);
}

double ChebyshevExponential::step(Field& masses, double duration, double error_rate,
                                  const std::function<void()>& on_terms) {
  if (generator_.radius() == 0.0) {
    sum_.assign(masses);
    return duration;
  }
  while (true) {
    const double tau = duration / std::max(1.0, std::ceil(duration / longest_));
    if (sum_series(masses, tau, std::max(error_rate * tau, 1e-15), on_terms)) {
      std::swap(masses, sum_);
      return tau;
    }
    if (!(longest_ * generator_.radius() > 1e-2)) throw NumericalError("the grid is unstable");
  }
}

bool ChebyshevExponential::sum_series(const Field& masses, double tau, double error,
                                      const std::function<void()>& on_terms) {
  const Layout& layout = generator_.layout();
  const double radius = generator_.radius();
  const double z = radius * tau / 2.0;
  if (std::abs(z - last_z_) > 1e-14 * z) {
    last_z_ = z;
    coefficients_ = bessel_coefficients(z);
    tails_.resize(coefficients_.size());
    std::exclusive_scan(coefficients_.rbegin(), coefficients_.rend(), tails_.rbegin(), 0.0);
  }
  // A term this large would leave more rounding error than is allowed.
  const double largest_term = std::clamp(error * 1e14, 10.0, 1e4);
  double largest_seen = 0.0;
  current_.assign(masses);
  sum_.clear();
  for (std::size_t k = 0; k < coefficients_.size(); ++k) {
    if (k % terms_between_calls == terms_between_calls - 1) on_terms();
    const double gain = k == 0 ? 1.0 : 2.0;
    const double local = generator_.apply(
        current_, previous_, {2.0 * gain / radius, gain, 1.0 - gain, &sum_, coefficients_[k]});
    std::swap(current_, previous_);
    if (k % 4 != 0 && tails_[k] > error) continue;
    const double norm = layout.workers().value().sum(local);
    if (k == 0) norm_before_ = norm;
    const double growth = norm_before_ > 0.0 ? norm / norm_before_ : 0.0;
    largest_seen = std::max(largest_seen, growth * coefficients_[k]);
    if (!(largest_seen <= largest_term && growth < 1e30)) {
      // The number of terms that is safe grows as sqrt(tau).
      const double fraction = static_cast<double>(k + 1) / terms_for(z);
      longest_ = tau * std::clamp(0.5 * fraction * fraction, 1e-3, 0.5);
      return false;
    }
    if (2.0 * tails_[k] * std::max(growth, 1.0) <= error) {
      // The next term stands in for all the rest. Each T_k keeps mass, and so then does the sum.
      blend(layout.owned(), {layout.address(), current_.data(), sum_.data()},
            {.shift = tails_[k], .keep = 1.0});
      if (tau > 0.5 * longest_ && growth < 1e15 && largest_seen < 0.1 * largest_term)
        longest_ *= 1.25;
      return true;
    }
  }
  longest_ = tau / 2.0;
  return false;
}

}  // namespace fisherflow
