#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "fisherflow/geometry/common_mesh.hpp"
#include "fisherflow/geometry/deformed_family.hpp"
#include "fisherflow/geometry/parametric.hpp"
#include "fisherflow/io/case.hpp"

namespace fisherflow {

inline constexpr std::size_t max_compared_distributions = 5000;

/// The table [geodesic].
struct GeodesicCase {
  Connection connection{};
  Masses masses = Masses::probabilities;
  std::vector<double> times{};

  /// The start and perhaps the end; or all that are compared. They are masses or parameters...
  std::vector<std::vector<double>> points{};
  /// ...or else densities.
  std::vector<DensitySource> densities{};
  bool compares_all = false;

  /// In place of an end: the rate of the masses or parameters, or that of a density's logarithm.
  std::vector<double> velocity{};
  std::optional<Expr> score{};

  std::vector<std::string> variables{};
  std::vector<ValueRange> supports{};

  std::shared_ptr<const ParametricFamily> family{};
  std::optional<SubFamily> onto{};
  std::vector<std::string> onto_names{};

  std::optional<Deformation> deformation{};
  std::vector<Expr> statistics{};
};

/// Never communicates.
/// @throws InputError with the place and the cause.
[[nodiscard]] GeodesicCase read_geodesic_case(const Case& input);

}  // namespace fisherflow
