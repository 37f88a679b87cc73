#pragma once

#include <complex>
#include <cstddef>
#include <optional>
#include <vector>

#include "family/tensor/fixed_statistics.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// The generator's slowest eigenfunctions and the stationary density, row-major on the product of
/// `axes`. A complex pair gives its real part, and then its imaginary part.
struct EigenTables {
  std::vector<std::vector<double>> axes;
  std::vector<std::vector<double>> statistics{};
  std::vector<std::complex<double>> rates{};  ///< L u = -rate u.

  /// Less the logarithm of `edge_factor`.
  std::vector<double> log_background{};
};

/// @throws InputError if the model can have no stationary density.
void check_eigenfamily(const Model& model, const FamilyOptions& family);

/// On a grid that holds the problem's densities and the stationary one, on this rank alone.
/// @throws NumericalError
[[nodiscard]] EigenTables compute_eigentables(const Problem& problem, std::size_t count);

/// The powers of the distances from edges where the noise vanishes, which no spline could follow.
[[nodiscard]] Expr edge_factor(const Model& model);

/// Cubic splines through the tables.
[[nodiscard]] FixedFamily tabulated_family(const Model& model, const EigenTables& tables);

void write_eigentables(Record& record, const Model& model, const EigenTables& tables);

/// Without the rates. Unset if the record has no tables.
[[nodiscard]] std::optional<EigenTables> read_eigentables(const Record& record, const Model& model);

}  // namespace fisherflow
