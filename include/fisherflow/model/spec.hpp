#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

using FormulaMatrix = std::vector<std::vector<Formula>>;

struct SideSpec {
  std::optional<Formula> at{};
  Boundary boundary = Boundary::open;
};

struct RangeSpec {
  SideSpec lower{};
  SideSpec upper{};
};

/// Either `mean` and `covariance`, or `point`, or `density`.
struct InitialSpec {
  std::vector<Formula> mean{};
  FormulaMatrix covariance{};
  std::vector<Formula> point{};
  std::optional<Formula> density{};
};

/// A model as the user gave it: parsed, of the right shapes, and with its parameters still free.
/// It has either `drift` and `noise`, or `conductivity`.
struct ModelSpec {
  std::vector<std::string> state{};
  std::vector<Formula> drift{};
  FormulaMatrix noise{};
  FormulaMatrix correlation{};  ///< Empty for independent Brownian motions.
  bool stratonovich = false;
  FormulaMatrix conductivity{};
  std::vector<RangeSpec> domain{};  ///< One for each state, or none.
  InitialSpec initial{};
};

/// Binds the parameters, brings the equation to Ito's form, and checks every value. Call it again
/// to rebind: nothing is parsed. `end` may be infinite.
/// @throws InputError naming the formula to blame.
[[nodiscard]] Model make_model(const ModelSpec& spec, std::span<const double> parameters,
                               double start, double end);

/// The value of a formula in the parameters alone.
/// @throws InputError if it uses a state or time, or is NaN.
[[nodiscard]] double number(const Formula& formula, std::span<const double> parameters);

}  // namespace fisherflow
