#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// The projected density at one time, once it has passed its family's guards. It stays valid when
/// the flow moves on or ends.
struct FlowState {
  double time = 0.0;
  std::shared_ptr<const Density> density{};  ///< Null at a point start.
  std::vector<double> theta{};
  std::vector<double> eta{};
  double residual = 0.0;

  /// The rate of the log-density in time, at fixed points of the user's coordinates.
  std::function<std::vector<double>(const Matrix& points)> score{};

  // The mass that has left by each side, and its rate. Side 2 i is the lower one of state i, and
  // 2 i + 1 its upper one. May be empty if nothing absorbs.
  std::vector<double> absorbed{};
  std::vector<double> flux{};
  double lifetime = 0.0;  ///< The integral of the mass over time, if the model absorbs.

  /// In which the noise alone would cross the density's width.
  double mixing_time = 1.0;
};

/// The projected equation of one problem in one family, on one rank. Every kind of family is used
/// through this. After a NumericalError, call `remedy` and start again, or give up.
class Flow {
 public:
  virtual ~Flow() = default;

  /// From the family's `theta` or `eta`, or else from the problem's initial law. A point is first
  /// spread over a small part of the time to the first output.
  virtual void start() = 0;

  /// From the member nearest to any law, such as a `Density::quadrature` times a likelihood.
  /// @param law  nodes in the user's coordinates, with probabilities that sum to 1
  virtual void start_from(double t, const Rule& law) = 0;

  /// `t` is finite, and lies between the present time and the problem's last.
  /// @throws InputError if a coefficient is not finite where there is mass.
  virtual void advance_to(double t) = 0;

  /// Runs the guards.
  [[nodiscard]] virtual FlowState state() = 0;

  /// Takes more nodes, a wider box or whatever else may cure `error` at the next start.
  /// @return false if there is no hope
  [[nodiscard]] virtual bool remedy(const NumericalError& /*error*/) { return false; }

  /// All that `remedy` has changed, as bytes, and the way back to it. A start depends on nothing
  /// else of the past.
  [[nodiscard]] virtual std::string remedies() const { return {}; }
  virtual void set_remedies(std::string_view /*bytes*/) {}

  /// What to tell the user about `error`. Call it before `remedy`.
  [[nodiscard]] virtual std::string explain(const NumericalError& error) const {
    return error.what();
  }

  /// Of the ODE's rate, over all starts.
  [[nodiscard]] virtual std::size_t evaluations() const = 0;

  /// Adds to a member's record whatever its kind needs, beside the options, theta and the mass, to
  /// evaluate the densities again. `states` are those since the last start, and may be none.
  virtual void annotate(Record& record, std::span<const FlowState> states) const = 0;
};

/// A flow that has yet to be started. `problem` must outlive it.
/// @throws InputError with the cause if this family cannot be used on this model.
[[nodiscard]] std::unique_ptr<Flow> make_flow(const Problem& problem, const FamilyOptions& family);

}  // namespace fisherflow
