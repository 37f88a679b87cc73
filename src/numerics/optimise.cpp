#include "fisherflow/numerics/optimise.hpp"

#include <fmt/format.h>
#include <petsctao.h>

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <exception>
#include <numeric>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/petsc.hpp"
#include "fisherflow/numerics/differences.hpp"

namespace fisherflow {
namespace {

/// TAO's first trust radius, in units of the scales.
constexpr double first_radius = 0.7;

/// TAO starts again in new units once an unknown has moved this many times its scale.
constexpr double outgrown = 4.0;

/// After this many trial points in a row have failed, the radius is below 1e-7 of what it was.
constexpr int most_rejections = 12;

/// With a unit diagonal, an eigenvalue of the Hessian below this is lost in the differences' error.
constexpr double least_curvature = 1e-7;

/// Thrown to leave TAO when the search is over, or is to start again.
struct Leave {};

/// The Hessian's eigenvectors over some unknowns, each in units of `units`.
struct Curvatures {
  Curvatures(const Optimum& optimum, const std::vector<double>& units) {
    for (std::size_t i = 0; i < units.size(); ++i) {
      if (!optimum.on_bound[i] && std::isfinite(units[i])) free.push_back(i);
    }
    if (free.empty()) return;
    const auto n = std::ssize(free);
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
        Eigen::MatrixXd::NullaryExpr(n, n, [&](Eigen::Index i, Eigen::Index j) {
          return optimum.hessian(free[i], free[j]) * units[free[i]] * units[free[j]];
        }).eval());
    values = solver.eigenvalues();
    vectors = solver.eigenvectors();
  }

  std::vector<std::size_t> free;
  Eigen::VectorXd values;
  Eigen::MatrixXd vectors;
};

/// TAO sees u = (x - origin) / scale. It asks for derivatives only at the best point so far.
class Search {
 public:
  Search(const PointBatch& function, std::span<const double> start, SearchOptions options,
         bool squares)
      : function_([this, &function](const Matrix& points) {
          best_.evaluations += points.rows();
          return function(points);
        }),
        options_(std::move(options)),
        squares_(squares),
        n_(start.size()) {
    options_.lower.resize(n_, -INFINITY);
    options_.upper.resize(n_, INFINITY);
    best_.on_bound.assign(n_, false);
    for (std::size_t i = 0; i < n_; ++i) {
      best_.point.push_back(std::clamp(start[i], options_.lower[i], options_.upper[i]));
      const double width = options_.upper[i] - options_.lower[i];
      if (options_.scales.size() == i)
        options_.scales.push_back(std::min(start[i] == 0.0 ? 1.0 : std::abs(start[i]), width));
    }
    std::tie(best_.value, values_) = evaluate(best_.point);
    if (!std::isfinite(best_.value)) throw NumericalError("the function is undefined at the start");
  }

  Optimum run() {
    try {
      examine_best();
      for (std::size_t before = ~0ULL; !finished_ && before != best_.iterations;) {
        before = best_.iterations;
        run_tao();
      }
      if (!finished_) best_.shortfall = "no step lowers the value, though its slope is not zero";
    } catch (const NumericalError& error) {
      best_.shortfall = error.what();
    }
    if (squares_) best_.residuals = values_;
    return best_;
  }

 private:
  std::pair<double, std::vector<double>> evaluate(const std::vector<double>& point) {
    Matrix points(1, n_);
    std::ranges::copy(point, points.values().begin());
    const Matrix result = function_(points);
    const std::vector<double> row(result.values().begin(), result.values().end());
    return {squares_ ? std::inner_product(row.begin(), row.end(), row.begin(), 0.0) : row.at(0),
            row};
  }

  [[nodiscard]] double tolerance() const {
    return options_.tolerance + options_.relative_tolerance * std::abs(best_.value);
  }

  /// A second difference of 1000 tolerances is clear of noise, and still sees a parabola.
  [[nodiscard]] std::vector<double> steps() const {
    std::vector<double> steps;
    for (std::size_t i = 0; i < n_; ++i) {
      const double size = std::max(std::abs(best_.point[i]), 0.1 * options_.scales[i]);
      steps.push_back(options_.step * size);
      if (squares_ || slopes_.gradient.empty()) continue;
      const double fitting = std::sqrt(1e3 * tolerance() / std::abs(slopes_.hessian(i, i)));
      steps[i] = std::clamp(fitting, 1e-7 * steps[i], 100.0 * steps[i]);
    }
    return steps;
  }

  /// What Newton's step would gain, if it went at most one scale in each direction.
  [[nodiscard]] double promised_gain() const {
    const Curvatures curvatures(best_, options_.scales);
    double gain = 0.0;
    for (Eigen::Index k = 0; k < curvatures.values.size(); ++k) {
      double slope = 0.0;
      for (Eigen::Index i = 0; i < curvatures.values.size(); ++i) {
        const std::size_t unknown = curvatures.free[i];
        slope += curvatures.vectors(i, k) * slopes_.gradient[unknown] * options_.scales[unknown];
      }
      const double curvature = curvatures.values[k];
      gain += std::abs(slope) < curvature ? 0.5 * slope * slope / curvature : std::abs(slope);
      // A saddle or a peak is no minimum, however level.
      if (curvature < -1e-3 * curvatures.values.cwiseAbs().maxCoeff()) gain -= 1e-3 * curvature;
    }
    return gain;
  }

  /// Takes the derivatives at the best point, and judges whether the search is over.
  void examine_best() {
    const auto take = squares_ ? gauss_newton_slopes : newton_slopes;
    const std::vector<double> used = steps();
    slopes_ = take(function_, {best_.point, values_, used}, options_);
    const auto suits = [](double step, double fitting) { return step < 30.0 * fitting; };
    if (!std::ranges::equal(used, steps(), suits))
      slopes_ = take(function_, {best_.point, values_, steps()}, options_);
    best_.hessian = slopes_.hessian;
    for (std::size_t i = 0; i < n_; ++i) {
      best_.on_bound[i] =
          best_.point[i] == (slopes_.gradient[i] > 0.0 ? options_.lower : options_.upper)[i];
    }
    best_.promise = promised_gain();
    finished_ = best_.promise <= tolerance();
    if (finished_ || best_.iterations < options_.max_iterations) return;
    finished_ = true;
    best_.shortfall = fmt::format("it was still improving after {} iterations", best_.iterations);
  }

  [[nodiscard]] std::vector<double> point_of(Vec u) const {
    std::vector<PetscInt> all(n_);
    std::iota(all.begin(), all.end(), 0);
    std::vector<double> x(n_);
    check(VecGetValues(u, static_cast<PetscInt>(n_), all.data(), x.data()));
    for (std::size_t i = 0; i < n_; ++i) {
      const double scale = options_.scales[i];
      x[i] = origin_[i] + scale * x[i];
      // Rounding must not leave a point just off its bound.
      if (x[i] < options_.lower[i] + 1e-14 * scale) x[i] = options_.lower[i];
      if (x[i] > options_.upper[i] - 1e-14 * scale) x[i] = options_.upper[i];
    }
    return x;
  }

  /// The value at a trial point. TAO refuses NaN, so an undefined point is merely a bad one.
  double value_at(const std::vector<double>& point) {
    if (point == best_.point || point == origin_) return best_.value;
    auto [value, values] = evaluate(point);
    if (!(value < best_.value) || std::isinf(value)) {
      if (++rejections_ > most_rejections) throw Leave{};
      return std::isfinite(value) ? value : best_.value + std::abs(best_.value) + 1.0;
    }
    rejections_ = 0;
    ++best_.iterations;
    best_.point = point;
    best_.value = value;
    best_.hessian = {};
    best_.promise = INFINITY;
    values_ = std::move(values);
    if (options_.on_iterate && !options_.on_iterate(point, value))
      throw NumericalError("it was told to stop");
    examine_best();
    if (finished_ || rescale()) throw Leave{};
    return value;
  }

  /// Widens the scales that the search has outgrown, and tells whether there were any.
  bool rescale() {
    bool any = false;
    for (std::size_t i = 0; i < n_; ++i) {
      const double moved = std::abs(best_.point[i] - origin_[i]);
      if (moved < outgrown * options_.scales[i]) continue;
      options_.scales[i] = moved;
      any = true;
    }
    return any;
  }

  /// Runs a callback. An exception is kept for `run_tao`; from then on TAO sees a level function,
  /// and its test of convergence ends the solve.
  static PetscErrorCode guarded(void* self, const std::function<void(Search&)>& work) noexcept {
    Search& search = *static_cast<Search*>(self);
    try {
      work(search);
    } catch (...) {
      if (!search.fault_) search.fault_ = std::current_exception();
    }
    return 0;
  }

  void connect(Tao tao, Mat hessian) {
    const auto value = [](Tao, Vec u, PetscReal* result, void* self) {
      return guarded(self, [&](Search& search) {
        *result = search.best_.value;
        if (!search.fault_) *result = search.value_at(search.point_of(u));
      });
    };
    const auto gradient = [](Tao, Vec, Vec result, void* self) {
      return guarded(self, [&](Search& search) {
        search.fill(result, [&](std::size_t i) {
          return search.fault_ ? 0.0 : search.slopes_.gradient[i] * search.options_.scales[i];
        });
      });
    };
    const auto curvature = [](Tao, Vec, Mat result, Mat, void* self) {
      return guarded(self, [&](Search& search) { search.fill_hessian(result); });
    };
    const auto stop = [](Tao solver, void* self) {
      const bool over = static_cast<bool>(static_cast<Search*>(self)->fault_);
      return over ? TaoSetConvergedReason(solver, TAO_CONVERGED_USER)
                  : TaoDefaultConvergenceTest(solver, nullptr);
    };
    check(TaoSetObjective(tao, value, this));
    check(TaoSetGradient(tao, nullptr, gradient, this));
    check(TaoSetHessian(tao, hessian, hessian, curvature, this));
    check(TaoSetConvergenceTest(tao, stop, this));
  }

  void fill(Vec vector, const std::function<double(std::size_t)>& entry) const {
    for (std::size_t i = 0; i < n_; ++i)
      check(VecSetValue(vector, static_cast<PetscInt>(i), entry(i), INSERT_VALUES));
    check(VecAssemblyBegin(vector));
    check(VecAssemblyEnd(vector));
  }

  void fill_hessian(Mat matrix) const {
    for (std::size_t i = 0; i < n_; ++i) {
      for (std::size_t j = 0; j < n_; ++j) {
        check(MatSetValue(matrix, static_cast<PetscInt>(i), static_cast<PetscInt>(j),
                          slopes_.hessian(i, j) * options_.scales[i] * options_.scales[j],
                          INSERT_VALUES));
      }
    }
    check(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    check(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  }

  [[nodiscard]] Owned<Vec, VecDestroy> in_units(const std::vector<double>& x) const {
    Vec raw = nullptr;
    check(VecCreateSeq(PETSC_COMM_SELF, static_cast<PetscInt>(n_), &raw));
    Owned<Vec, VecDestroy> vector(raw);
    fill(raw, [&](std::size_t i) {
      return std::clamp<double>((x[i] - origin_[i]) / options_.scales[i], PETSC_NINFINITY,
                                PETSC_INFINITY);
    });
    return vector;
  }

  /// Some of the method's settings can be reached only through options, so it gets its own.
  static void configure(Tao tao, PetscOptions settings) {
    check(PetscOptionsInsertString(
        settings,
        "-tao_bnk_init_type constant -tao_bnk_as_type none -tao_bnk_ksp_type stcg "
        "-tao_bnk_pc_type none -tao_bnk_ksp_rtol 1e-12 -tao_bnk_max_radius 10 -tao_bnk_eta1 "
        "1e-14"));
    KSP ksp = nullptr;
    PC pc = nullptr;
    check(TaoSetType(tao, TAOBNTR));
    check(TaoGetKSP(tao, &ksp));
    check(KSPGetPC(ksp, &pc));
    for (void* object : std::initializer_list<void*>{tao, ksp, pc})
      check(PetscObjectSetOptions(static_cast<PetscObject>(object), settings));
    check(TaoSetFromOptions(tao));
    check(TaoSetTolerances(tao, 0.0, 0.0, 0.0));
    check(TaoSetInitialTrustRegionRadius(tao, first_radius));
  }

  void run_tao() {
    origin_ = best_.point;
    rejections_ = 0;
    const auto n = static_cast<PetscInt>(n_);
    const auto u = in_units(origin_);
    const auto lower = in_units(options_.lower);
    const auto upper = in_units(options_.upper);
    PetscOptions settings = nullptr;
    check(PetscOptionsCreate(&settings));
    const Owned<PetscOptions, PetscOptionsDestroy> settings_owner(settings);
    Mat hessian = nullptr;
    check(MatCreateSeqAIJ(PETSC_COMM_SELF, n, n, n, nullptr, &hessian));
    const Owned<Mat, MatDestroy> hessian_owner(hessian);
    Tao tao = nullptr;
    check(TaoCreate(PETSC_COMM_SELF, &tao));
    const Owned<Tao, TaoDestroy> tao_owner(tao);
    configure(tao, settings);
    connect(tao, hessian);
    check(TaoSetSolution(tao, u.get()));
    check(TaoSetVariableBounds(tao, lower.get(), upper.get()));
    // If TAO itself breaks down, the best point still stands, and `run` tries again from there.
    static_cast<void>(TaoSolve(tao));
    try {
      if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
    } catch (const Leave&) {
      return;
    }
  }

  PointBatch function_;
  SearchOptions options_;
  bool squares_;
  std::size_t n_;
  Optimum best_;
  std::vector<double> values_;  ///< What the function gave at the best point.
  Slopes slopes_;
  std::vector<double> origin_;
  int rejections_ = 0;
  bool finished_ = false;
  std::exception_ptr fault_;
};

}  // namespace

Optimum minimise(const PointBatch& function, std::span<const double> start,
                 const SearchOptions& options) {
  return Search(function, start, options, false).run();
}

Optimum least_squares(const PointBatch& residuals, std::span<const double> start,
                      const SearchOptions& options) {
  return Search(residuals, start, options, true).run();
}

Matrix inverse_hessian(const Optimum& optimum) {
  const std::size_t n = optimum.point.size();
  Matrix inverse(n, n, std::nan(""));
  if (optimum.hessian.rows() != n) return inverse;
  std::vector<double> units;
  for (std::size_t i = 0; i < n; ++i) units.push_back(1.0 / std::sqrt(optimum.hessian(i, i)));
  const Curvatures curvatures(optimum, units);
  const auto curved = (curvatures.values.array() > least_curvature).eval();
  const auto is_known = [&](Eigen::Index i) {
    return curved.select(0.0, curvatures.vectors.row(i).transpose().array().square()).sum() < 1e-4;
  };
  for (Eigen::Index i = 0; i < curved.size(); ++i) {
    for (Eigen::Index j = 0; j < curved.size(); ++j) {
      if (!is_known(i) || !is_known(j)) continue;
      double sum = 0.0;
      for (Eigen::Index k = 0; k < curved.size(); ++k) {
        if (curved[k])
          sum += curvatures.vectors(i, k) * curvatures.vectors(j, k) / curvatures.values[k];
      }
      const std::size_t row = curvatures.free[i];
      const std::size_t column = curvatures.free[j];
      inverse(row, column) = sum * units[row] * units[column];
    }
  }
  return inverse;
}

}  // namespace fisherflow
