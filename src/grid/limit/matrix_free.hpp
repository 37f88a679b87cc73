#pragma once

#include <exception>
#include <functional>

#include "grid/operator/assembly.hpp"
#include "grid/operator/upwind.hpp"

// Krylov methods that need no matrix of L, for three states. Only the layout's workers may use
// them.
namespace fisherflow {

/// A PETSc operator that is a function.
class ShellOperator {
 public:
  using Product = std::function<void(Vec in, Vec out)>;

  ShellOperator(const Layout& layout, Product product);
  ShellOperator(const ShellOperator&) = delete;
  ShellOperator& operator=(const ShellOperator&) = delete;

  [[nodiscard]] Mat matrix() const { return matrix_.get(); }

  /// Checks a call that used it. No exception may enter PETSc, so one from a product waits for
  /// this.
  void check_use(PetscErrorCode code) const;

 private:
  static PetscErrorCode multiply(Mat matrix, Vec in, Vec out);

  Product product_;
  OwnedMat matrix_;
  std::exception_ptr fault_;
};

/// Solves L x - decay p sum(x) = b by BiCGStab, with `UpwindFactors`. The second term pins the sum
/// where L conserves mass. Sinks and invalid nodes drain at once, so x and b are zero there.
class KrylovSolver {
 public:
  /// @param pin  is p, which may change between solves; unused without `decay`
  explicit KrylovSolver(Generator& generator, double decay = 0.0, Vec pin = nullptr);

  /// Copies masses, less those that drain.
  void take(const Field& masses, Vec out);

  /// out = L in.
  void apply(Vec in, Vec out);

  /// Lowers the residual by the factor `reduction`. All solves share one budget of steps.
  /// @return false if it stalls
  [[nodiscard]] bool solve(Vec right, double reduction, Vec result);

 private:
  Generator& generator_;
  std::vector<Index> drains_;
  Field from_;
  Field to_;
  UpwindFactors factors_;
  ShellOperator pinned_;
  ShellOperator preconditioner_;
  Owned<KSP, KSPDestroy> linear_;
  PetscInt steps_left_;
};

}  // namespace fisherflow
