#include "geometry/sample_moments.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "geometry/normal_geodesic.hpp"

namespace fisherflow {
namespace {

Matrix chosen(const Matrix& samples, const std::vector<std::size_t>& numbers) {
  Matrix result(samples.rows(), numbers.size());
  for (std::size_t i = 0; i < samples.rows(); ++i) {
    for (std::size_t n = 0; n < numbers.size(); ++n) result(i, n) = samples(i, numbers[n]);
  }
  return result;
}

}  // namespace

SampleMoments::SampleMoments(const Matrix& samples) : mean(by_sample(samples).colwise().mean()) {
  mean += (by_sample(samples).rowwise() - mean.transpose()).colwise().mean();  // Its rounding.
  const MatrixXd centred = by_sample(samples).rowwise() - mean.transpose();
  covariance = centred.transpose().lazyProduct(centred) / static_cast<double>(samples.columns());
  Cholesky cholesky;
  if (!cholesky.factor(covariance)) return;
  factor = outer(covariance, cholesky.inverse_factor());
  if ((factor.diagonal().cwiseAbs2() - 1e-13 * covariance.diagonal()).minCoeff() < 0.0)
    factor.resize(0, 0);
}

std::vector<double> SampleMoments::with(const MatrixXd& matrix) const {
  std::vector<double> values(mean.size() * (mean.size() + 3) / 2);
  pack_normal(mean, matrix, values);
  return values;
}

// One of each run of rows, at a place in it that follows no period which the file may have.
Matrix thinned(const Matrix& samples, std::size_t count) {
  if (samples.columns() <= count) return samples;
  const double run = static_cast<double>(samples.columns()) / static_cast<double>(count);
  std::vector<std::size_t> numbers;
  for (double k = 0.0; numbers.size() < count; ++k)
    numbers.push_back(static_cast<std::size_t>(run * (k + std::fmod(k * std::numbers::phi, 1.0))));
  return chosen(samples, numbers);
}

Matrix central_samples(const Matrix& samples) {
  constexpr double reach = 2.0;  // In interquartile ranges, beyond the quartiles.
  std::vector<std::size_t> numbers(samples.columns());
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::size_t i = 0; i < samples.rows(); ++i) {
    std::vector x(samples.row(i).begin(), samples.row(i).end());
    std::ranges::sort(x);
    const double low = x[x.size() / 4];
    const double high = x[3 * x.size() / 4];
    std::erase_if(numbers, [&](std::size_t n) {
      return low < high &&
             std::max(low - samples(i, n), samples(i, n) - high) > reach * (high - low);
    });
  }
  return numbers.size() > 2 * samples.rows() ? chosen(samples, numbers) : samples;
}

bool has_light_tails(const Matrix& samples, const SampleMoments& moments) {
  if (moments.factor.size() == 0) return false;
  const long d = moments.mean.size();
  const MatrixXd z = outer(by_sample(samples).rowwise() - moments.mean.transpose(),
                           solve_general(moments.factor, MatrixXd::Identity(d, d)));
  return z.rowwise().squaredNorm().array().square().mean() <= static_cast<double>(d * (d + 2));
}

}  // namespace fisherflow
