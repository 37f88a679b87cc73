#include "filter/grid/propagator.hpp"

#include <Eigen/SparseCore>
#include <cmath>
#include <vector>

#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

/// Taylor's series has 1 / 19!, or 1e-17, left after this many terms, where |h L| is 1.
constexpr int taylor_terms = 18;

/// Products of two entries above this are not subnormal, which would be slow.
constexpr double least_entry = 1e-150;

template <class Dense>
void drop_tiny(Dense& values) {
  values = (values.array().abs() < least_entry).select(0.0, values);
}

}  // namespace

struct Propagator::Matrices {
  Eigen::SparseMatrix<double, Eigen::RowMajor> rate;
  double step = 0.0;  ///< h, a power of 2.
  std::vector<MatrixXd> powers;

  /// exp(duration L) `start`, for a duration of at most h.
  template <class Dense>
  [[nodiscard]] Dense series(Dense start, double duration) const {
    Dense term = start;
    for (int k = 1; k <= taylor_terms; ++k) {
      term = (duration / k) * (rate * term).eval();
      start += term;
    }
    drop_tiny(start);
    return start;
  }

  const MatrixXd& power(std::size_t doublings) {
    using ByRows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    if (powers.empty())
      powers.emplace_back(series<ByRows>(ByRows::Identity(rate.rows(), rate.rows()), step));
    while (powers.size() <= doublings) {
      powers.push_back(product(powers.back(), powers.back()));
      drop_tiny(powers.back());
    }
    return powers[doublings];
  }
};

bool Propagator::suits(const GridSolver& solver, double duration) {
  // Such a drift takes about one term of a series for each unit of |t L|. At this ratio of those to
  // the entries of a matrix, the matrices cost about as much as five predictions.
  constexpr double terms_per_entry = 0.02;
  constexpr double most_nodes = 700.0;
  constexpr double most_terms = 1e9;  // Each squaring doubles the rounding error.
  const auto nodes = static_cast<double>(solver.layout().whole().size());
  const double terms = solver.generator()->radius() * duration;
  return nodes <= most_nodes && terms > terms_per_entry * nodes * nodes && terms < most_terms;
}

Propagator::Propagator(GridSolver& solver) : matrices_(std::make_unique<Matrices>()) {
  const Layout& layout = solver.layout();
  const auto size = static_cast<Eigen::Index>(layout.whole().size());
  MatrixXd rate = MatrixXd::Identity(size, size);
  for (Eigen::Index k = 0; k < size; ++k) {
    const std::span column(&rate(0, k), layout.whole().size());
    layout.unpack(column, solver.masses());
    layout.pack(solver.rate(), column);
  }
  matrices_->rate = rate.sparseView(1.0, 0.0);
  matrices_->step = std::ldexp(1.0, std::ilogb(1.0 / solver.generator()->radius()));
}

Propagator::~Propagator() = default;

void Propagator::advance(std::span<double> masses, double duration) {
  Eigen::Map<VectorXd> given(masses.data(), std::ssize(masses));
  const double rest = std::fmod(duration, matrices_->step);
  VectorXd moved = given;
  if (rest > 0.0) moved = matrices_->series(std::move(moved), rest);
  auto steps = static_cast<std::uint64_t>(duration / matrices_->step);
  for (std::size_t doublings = 0; steps > 0; ++doublings, steps /= 2) {
    if (steps % 2 == 0) continue;
    moved = matrices_->power(doublings) * moved;
    drop_tiny(moved);
  }
  given = moved;
}

std::size_t Propagator::bytes() const {
  const auto size = static_cast<std::size_t>(matrices_->rate.rows());
  return matrices_->powers.size() * size * size * sizeof(double);
}

}  // namespace fisherflow
