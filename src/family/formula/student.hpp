#pragma once

#include "family/formula_density.hpp"
#include "fisherflow/family/deformed.hpp"
#include "fisherflow/family/options.hpp"

namespace fisherflow {

/// Student's t on the whole space, with x = origin + matrix z and z standard.
class StudentDensity final : public FormulaDensity {
 public:
  StudentDensity(double nu, AffineFrame frame);
  explicit StudentDensity(const StudentT& law);

  /// The member nearest to `law`. In the moment metric it has the law's mean and covariance, and
  /// in Fisher's it has the least Kullback-Leibler divergence.
  /// @throws NumericalError
  [[nodiscard]] static StudentDensity nearest(const Rule& law, double nu, FamilyMetric metric);

  [[nodiscard]] const AffineFrame& frame() const { return frame_; }
  [[nodiscard]] StudentT law() const;

  /// The rate of the log-density when, seen in z, the centre moves at `shift` and the scale matrix
  /// changes at `stretch`.
  [[nodiscard]] Expr score(const VectorXd& shift, const MatrixXd& stretch) const;

  [[nodiscard]] Expr formula() const override;
  [[nodiscard]] TailRule rule(const Surfaces& surfaces, double refinement) const override;
  [[nodiscard]] Moments moments() const override;
  [[nodiscard]] double mean_of(const Expr& formula, double t) const override;

 private:
  [[nodiscard]] std::vector<Expr> scores() const override;
  [[nodiscard]] std::unique_ptr<Density> moved(const VectorXd& change) const override;

  /// z, as formulas of the states, and 1 + |z|^2 / nu.
  [[nodiscard]] std::vector<Expr> standardised() const;
  [[nodiscard]] Expr base() const;

  double nu_;
  AffineFrame frame_;
};

/// The states, and then their products x_i x_j for i = 1, 2, ... and j <= i.
[[nodiscard]] std::vector<Expr> student_statistics(std::size_t states);

/// A vector and the lower triangle of a matrix, in the order of `student_statistics`, and back.
[[nodiscard]] std::vector<double> join_triangle(const VectorXd& vector, const MatrixXd& matrix);
[[nodiscard]] AffineFrame split_triangle(std::span<const double> values, std::size_t states);

}  // namespace fisherflow
