#pragma once

#include <cstddef>
#include <memory>

#include "family/tensor/fixed_statistics.hpp"
#include "family/tensor/member.hpp"
#include "fisherflow/projection/flow.hpp"
#include "projection/guards.hpp"
#include "projection/tensor/start.hpp"

namespace fisherflow {

struct Resolution {
  std::size_t degree = 2;
  std::size_t nodes = 0;  ///< Along each axis.
  double reach = 12.0;

  bool linear_tails = false;

  /// Densities are checked and measured on these.
  [[nodiscard]] std::size_t fine_nodes() const { return 3 * nodes / 2; }
};

/// A mass that may lie on the rim of a box, or outside it.
inline constexpr double most_rim_mass = 1e-6;

/// Where a stage begins: a family on nodes, its frame, and a member.
struct Placement {
  std::shared_ptr<const TensorFamily> family;
  std::shared_ptr<const TensorSetting> setting;
  MovingFrame frame;
  std::size_t leader = 0;  ///< The axis along which the frame is not sheared.
  VectorXd theta{};
};

/// Puts a family's nodes where the density is. Each call that returns a placement makes it the
/// present one, to which the other calls refer. Any may throw NumericalError.
class Fitter {
 public:
  virtual ~Fitter() = default;

  /// For the member nearest to a law.
  [[nodiscard]] virtual Placement fit(Start start, const Resolution& resolution) = 0;

  /// For the parameters that the user gave. The law is a guess at where their density lies.
  [[nodiscard]] virtual Placement place(const Start& start, const Resolution& resolution) = 0;

  /// For a member that has outgrown the present placement.
  [[nodiscard]] virtual Placement refit(const TensorMember& density, const VectorXd& theta,
                                        double t, const Resolution& resolution) = 0;

  [[nodiscard]] virtual bool is_outgrown(double t, const MovingFrame& frame,
                                         const VectorXd& theta) const = 0;

  /// Guards that only this kind of family needs.
  virtual void check(double /*t*/, const VectorXd& /*theta*/) const {}

  /// Turns the basis's theta and eta into the user's.
  virtual void report(FlowState& /*state*/) const {}
};

[[nodiscard]] std::unique_ptr<Fitter> make_tamed_fitter(const ChartCoefficients& coefficients,
                                                        const FamilyOptions& options);

[[nodiscard]] std::unique_ptr<Fitter> make_fixed_fitter(const ChartCoefficients& coefficients,
                                                        FixedFamily family, FamilyOptions options);

/// The means of the statistics under the part of `law`, in chart coordinates, that lies in the box.
/// @throws TooNarrow if that is not nearly all of it.
[[nodiscard]] VectorXd means_in_box(const Basis& basis, const MovingFrame& frame, const Rule& law,
                                    double t);

}  // namespace fisherflow
