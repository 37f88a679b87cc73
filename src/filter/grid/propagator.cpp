#include "filter/grid/propagator.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Form = BandMatrix::Form;

/// Equal gaps differ by the rounding of their times, which stays below this share of them.
constexpr double jitter = 1e-9;

void drop_tiny(std::span<double> values) {
#pragma omp simd
  for (std::size_t k = 0; k < values.size(); ++k) {
    values[k] = std::abs(values[k]) < Propagator::least_entry ? 0.0 : values[k];
  }
}

}  // namespace

bool Propagator::suits(const GridSolver& solver, double duration) {
  // Such a drift takes about one term of a series for each unit of |t L|. At this ratio of those to
  // the entries of a matrix, the matrices cost about as much as five predictions.
  constexpr double terms_per_entry = 0.02;
  constexpr double most_nodes = 700.0;
  const auto nodes = static_cast<double>(solver.layout().whole().size());
  const double terms = solver.generator()->radius() * duration;
  return nodes <= most_nodes && terms > terms_per_entry * nodes * nodes &&
         reaches(solver, duration);
}

bool Propagator::reaches(const GridSolver& solver, double duration) {
  constexpr double most_steps = 1e9;  // Each squaring doubles the rounding error.
  return solver.generator()->radius() * duration < most_steps;
}

Propagator::Propagator(GridSolver& solver, double unit, double least)
    : radius_(solver.generator()->radius()),
      step_(std::ldexp(unit, std::ilogb(1.0 / std::max(unit * radius_, 1.0)))),
      least_(least) {
  const Layout& layout = solver.layout();
  const std::size_t size = layout.whole().size();
  rate_.by_columns = Matrix(size, size);
  for (std::size_t k = 0; k < size; ++k) {
    const std::span<double> column = rate_.by_columns.row(k);
    column[k] = 1.0;
    layout.unpack(column, solver.masses());
    layout.pack(solver.rate(), column);
  }
  term_.resize(size);
  next_.resize(size);
  bytes_ = rate_.by_columns.values().size_bytes();
}

const BandMatrix& Propagator::band(Factor& factor, Form form) {
  std::optional<BandMatrix>& packed = factor.bands.at(form == Form::plain ? 0 : 1);
  if (!packed) {
    packed.emplace(factor.by_columns, &factor == &rate_ ? 0.0 : least_,
                   form == Form::plain ? Form::transposed : Form::plain);
    bytes_ += packed->bytes();
  }
  return *packed;
}

void Propagator::sum_series(std::span<double> values, double duration, Form form) {
  constexpr double rounding = 1e-17;
  const BandMatrix& rate = band(rate_, form);
  std::ranges::copy(values, term_.begin());
  for (double k = 1.0, size = 1.0; size > std::max(least_, rounding); ++k) {
    rate.apply(term_, next_);
    const double factor = duration / k;
#pragma omp simd
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += term_[i] = factor * next_[i];
    size *= std::abs(factor) * radius_;
  }
  drop_tiny(values);
}

void Propagator::square(const Matrix& by_columns, Matrix& result) const {
  // What is left out here adds up over all later squarings.
  const BandMatrix narrow(by_columns, std::max(1e-4 * least_, least_entry), Form::transposed);
  if (2 * narrow.bytes() < by_columns.values().size_bytes()) {
    for (std::size_t k = 0; k < result.rows(); ++k) narrow.apply(by_columns.row(k), result.row(k));
  } else {
    const auto n = static_cast<Eigen::Index>(result.rows());
    const MatrixXd half = Eigen::Map<const MatrixXd>(by_columns.values().data(), n, n);
    Eigen::Map<MatrixXd>(result.values().data(), n, n) = product(half, half);
  }
  drop_tiny(result.values());
}

Propagator::Factor& Propagator::power(std::size_t doublings) {
  const std::size_t size = term_.size();
  while (powers_.size() <= doublings) {
    Matrix made(size, size);
    if (powers_.empty()) {
      for (std::size_t k = 0; k < size; ++k) {
        made(k, k) = 1.0;
        sum_series(made.row(k), step_, Form::plain);
      }
    } else {
      square(powers_.back().by_columns, made);
    }
    bytes_ += made.values().size_bytes();
    powers_.push_back({std::move(made)});
  }
  return powers_[doublings];
}

void Propagator::apply(std::vector<double>& values, double duration, Form form) {
  const double whole = std::rint(duration / step_);
  const double rest = duration - whole * step_;
  if (std::abs(rest) > jitter * duration) sum_series(values, rest, form);
  for (auto steps = static_cast<std::uint64_t>(whole); steps > 0; steps &= steps - 1) {
    band(power(std::countr_zero(steps)), form).apply(values, next_);
    std::swap(values, next_);
    drop_tiny(values);
  }
}

}  // namespace fisherflow
