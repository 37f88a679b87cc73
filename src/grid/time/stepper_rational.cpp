// exp(h L) m from Arnoldi's method on Z = (1 - gamma L)^-1. With the basis V and H = V^T Z V,
//
//     exp(h L) m = |m| V exp(h (1 - H^-1) / gamma) e_1.
//
// The size of the basis does not grow with the stiffness, and one factorisation serves all steps of
// about the same length.
#include <cmath>
#include <unsupported/Eigen/MatrixFunctions>

#include "grid/operator/assembly.hpp"
#include "grid/time/stepper.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr int most_vectors = 60;

/// A density that travels far takes shorter steps. Past this many a span, TS is as good.
constexpr double most_steps = 64.0;

class RationalStepper final : public TimeStepper {
 public:
  RationalStepper(Generator& generator, const TimeBudget& budget)
      : layout_(generator.layout()),
        budget_(budget),
        operator_(assemble(generator)),
        result_(make_vector(layout_)) {
    KSP raw = nullptr;
    check(KSPCreate(layout_.workers().value().raw(), &raw));
    linear_.reset(raw);
    choose_linear_solver(raw, layout_);
    check_options(KSPSetFromOptions(raw));
  }

  double advance(Field& masses, double from, double to,
                 const std::function<void(double)>& on_step) override {
    for (double left = to - from; left > 0.0;) {
      const double h = left / std::max(1.0, std::ceil(left / longest_ - 1e-9));
      if (!step(masses, h, [&] { on_step(from); })) {
        longest_ = h / 4.0;
        if (longest_ * most_steps < to - from) return to - left;
        continue;
      }
      left = h == left ? 0.0 : left - h;
      double norm = 0.0;
      check(VecNorm(result_.get(), NORM_1, &norm));
      require_bounded(norm, to - left);
      copy(layout_, result_.get(), masses);
      on_step(to - left);
    }
    return to;
  }

 private:
  /// Takes the power of 4 that lies nearest to h / 12.
  void factorise_for(double h) {
    const double gamma = std::exp2(2.0 * std::round(std::log2(h / 12.0) / 2.0));
    if (gamma == gamma_) return;
    gamma_ = gamma;
    Mat raw = nullptr;
    check(MatDuplicate(operator_.get(), MAT_COPY_VALUES, &raw));
    const OwnedMat shifted(raw);
    check(MatScale(raw, -gamma));
    check(MatShift(raw, 1.0));
    check(KSPSetOperators(linear_.get(), raw, raw));
  }

  Vec vector(int k) {
    if (k == std::ssize(basis_)) {
      owned_.push_back(make_vector(layout_));
      basis_.push_back(owned_.back().get());
    }
    return basis_[k];
  }

  /// Adds vector k + 1 to the basis, and fills column k of `hessenberg`.
  void extend(int k, MatrixXd& hessenberg) {
    Vec next = vector(k + 1);
    check(KSPSolve(linear_.get(), basis_[k], next));
    VectorXd shares(k + 1);
    for (int pass = 0; pass < 2; ++pass) {
      check(VecMDot(next, k + 1, basis_.data(), shares.data()));
      hessenberg.col(k).head(k + 1) += shares;
      shares = -shares;
      check(VecMAXPY(next, k + 1, shares.data(), basis_.data()));
    }
    check(VecNormalize(next, &hessenberg(k + 1, k)));
  }

  /// Leaves the sum of `weights` times the basis in `result_`, and returns its L1 norm.
  double combine(const VectorXd& weights) {
    double norm = 0.0;
    check(VecSet(result_.get(), 0.0));
    check(VecMAXPY(result_.get(), static_cast<PetscInt>(weights.size()), weights.data(),
                   basis_.data()));
    check(VecNorm(result_.get(), NORM_1, &norm));
    return norm;
  }

  /// Ends once two more vectors in a row have each changed the result by less than its allowance.
  /// @return false if that takes too many
  bool step(const Field& masses, double h, const std::function<void()>& on_solve) {
    const double allowed = std::max({0.1 * budget_.share(h), 3e-3 * budget_.for_steps(), 1e-13});
    factorise_for(h);
    double size = 0.0;
    copy(layout_, masses, vector(0));
    check(VecNormalize(vector(0), &size));
    MatrixXd hessenberg = MatrixXd::Zero(most_vectors + 1, most_vectors);
    VectorXd last = VectorXd::Zero(most_vectors);
    for (int count = 1, quiet = 0; count <= most_vectors; ++count) {
      on_solve();
      extend(count - 1, hessenberg);
      const MatrixXd one = MatrixXd::Identity(count, count);
      const MatrixXd exponent =
          h / gamma_ * (one - solve_general(hessenberg.topLeftCorner(count, count), one));
      const VectorXd weights =
          size * (exponent.allFinite() ? exponent.exp().col(0).eval() : exponent.col(0).eval());
      // An eigenvalue of a small basis may lie on the wrong side, and its exponential overflow.
      if (!(weights.norm() < 1e6 * size)) continue;
      quiet = combine(weights - last.head(count)) < allowed ? quiet + 1 : 0;
      last.head(count) = weights;
      if (quiet < 2 && hessenberg(count, count - 1) > 1e-15) continue;
      if (count < most_vectors / 3) longest_ *= 4.0;
      combine(weights);
      return true;
    }
    return false;
  }

  const Layout& layout_;
  TimeBudget budget_;
  OwnedMat operator_;
  OwnedVec result_;
  Owned<KSP, KSPDestroy> linear_;
  std::vector<OwnedVec> owned_;
  std::vector<Vec> basis_;
  double gamma_ = 0.0;
  double longest_ = INFINITY;
};

}  // namespace

std::unique_ptr<TimeStepper> rational_stepper(Generator& generator, const TimeBudget& budget) {
  return std::make_unique<RationalStepper>(generator, budget);
}

}  // namespace fisherflow
