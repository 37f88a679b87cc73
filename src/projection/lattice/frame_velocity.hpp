#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "family/lattice/member.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

/// A density on nodes of a frame.
struct NodalDensity {
  const Matrix& z;
  const ArrayXd& masses;   ///< They sum to 1.
  const MatrixXd& slopes;  ///< Of the log-density, with a column for each coordinate.
};

/// The frame's velocity is shift + turn z, in its own coordinates.
struct FrameMotion {
  VectorXd shift;
  MatrixXd turn;  ///< Lower triangular.
};

/// How probability moves at each node.
struct NodeTransport {
  MatrixXd velocity;     ///< In frame coordinates, with a column for each.
  ArrayXd killing;       ///< Less its mean. Empty if the model has none.
  double loss = 0.0;     ///< That mean.
  FrameMotion motion{};  ///< Keeps the mean and covariance of z as they are.

  /// A point of the chart at which a coefficient is not finite, if such points hold any mass.
  std::optional<VectorXd> fault{};
};

/// The velocity J = f - div a / 2 - a grad log p / 2 of a model in its chart, in any number of
/// states, as a moving frame sees it.
class FrameVelocity {
 public:
  FrameVelocity(const Model& model, std::shared_ptr<const Chart> chart);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Chart& chart() const { return *chart_; }
  [[nodiscard]] bool kills() const { return !chart_->killing.is_zero(); }

  void transport(double t, const AffineFrame& frame, const NodalDensity& density,
                 NodeTransport& result) const;

  /// Half the diffusion matrix in the frame.
  class Spread {
   public:
    /// One entry at each node.
    [[nodiscard]] ArrayXd operator()(Eigen::Index i, Eigen::Index j) const;

    /// The sum of the diagonal at each node.
    [[nodiscard]] ArrayXd trace() const;

   private:
    friend class FrameVelocity;
    [[nodiscard]] ArrayXd contract(const MatrixXd& with) const;

    const FrameVelocity* owner_ = nullptr;
    MatrixXd back_;
    Matrix varying_;
  };
  [[nodiscard]] Spread spread(double t, const AffineFrame& frame, const Matrix& z) const;

  /// The true rate of the log-density at points that move with the frame, in that frame, but for
  /// its term spread : hessian(log p).
  [[nodiscard]] ArrayXd first_order_score(double t, const AffineFrame& frame,
                                          const NodalDensity& density,
                                          const FrameMotion& motion) const;

 private:
  /// Calls `use(first, values)` with the program's results at each block of nodes. Its variables
  /// are y, then the gradient of the log-density by y.
  template <class Use>
  void for_blocks(const Program& program, double t, const AffineFrame& frame,
                  const NodalDensity& density, const Use& use) const;

  const Model& model_;
  std::shared_ptr<const Chart> chart_;
  bool has_walls_;
  Program velocity_;  ///< Then the killing rate.
  Program score_;
  MatrixXd constant_spread_;
  Program varying_spread_;
  std::vector<std::array<Eigen::Index, 2>> varying_entries_;
};

}  // namespace fisherflow
