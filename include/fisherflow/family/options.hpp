#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// The most states for families on tensor nodes. Beyond it there is only the tamed family, on a
/// lattice.
inline constexpr std::size_t max_projection_dimension = 2;

/// The most statistics or components that a family may list, or have computed.
inline constexpr std::size_t max_listed_statistics = 200;

enum class FamilyKind { tamed, polynomial, custom, eigenfunctions, mixture, student };

/// The inner product of a q-family's projection: the integral of u v / p^q, which reproduces the
/// rates of ordinary moments, or that of u v / p.
enum class FamilyMetric { moment, fisher };

/// The unknowns of the ODE: the natural parameters, or the means of the statistics.
enum class FamilyCoordinates { natural, moment };

/// One member of a sequence of families. Its formulas are in the states alone.
struct FamilyOptions {
  FamilyKind kind = FamilyKind::tamed;

  /// For listed or computed statistics and components, their number.
  std::size_t degree = 8;

  /// Set for degree = "auto": the L1 error to reach, or 0 if the user gave none. `degree` is then
  /// the highest one allowed. A flow needs a fixed degree: see `with_degree`.
  std::optional<double> tolerance{};

  std::string label{};  ///< Takes the place of the kind in the member's name, if not empty.

  std::vector<Formula> statistics{};  ///< `degree` of them, for custom and perhaps student.
  std::optional<Formula> background{};
  std::vector<Formula> components{};  ///< `degree` of them, for mixture; not normalised.

  // For student, one of these two.
  std::optional<double> q{};
  std::optional<double> degrees_of_freedom{};
  std::optional<FamilyMetric> metric{};  ///< If unset, the family chooses.

  std::optional<double> penalty{};  ///< If unset, the family chooses.
  FamilyCoordinates coordinates = FamilyCoordinates::natural;

  // At most one of these two takes the place of the initial law. A mixture's weights are `theta`.
  std::vector<double> theta{};
  std::vector<double> eta{};

  /// Whether the record holds the drift of the SDE whose law is the projected density.
  bool designed_drift = false;

  /// Whether this is one of the list 2, 4, ... that stands in where the case gives no degree.
  bool has_default_degree = false;

  std::string place{};  ///< Of the family's table, for messages.

  friend bool operator==(const FamilyOptions& a, const FamilyOptions& b);
};

[[nodiscard]] std::string_view kind_name(FamilyKind kind);

/// @throws std::invalid_argument if no kind has this name.
[[nodiscard]] FamilyKind kind_named(std::string_view name);

/// Label or kind, and degree, as in "tamed_8" or "tamed_auto".
[[nodiscard]] std::string member_name(const FamilyOptions& family);

/// The highest degree of a tamed family.
[[nodiscard]] std::size_t max_degree(std::size_t states);

/// The degrees that a family of this kind, with these formulas, can have, in increasing order.
[[nodiscard]] std::vector<std::size_t> admissible_degrees(const FamilyOptions& family,
                                                          std::size_t states);

/// The member of a fixed degree. Listed formulas are cut to that number.
[[nodiscard]] FamilyOptions with_degree(FamilyOptions family, std::size_t degree);

/// The number of statistics or components.
[[nodiscard]] std::size_t count_statistics(const FamilyOptions& family, std::size_t states);

/// The checks that need no model.
/// @throws InputError with the cause if the degree does not suit the kind. The caller adds the
/// place.
void check_family(const FamilyOptions& family, std::size_t states);

}  // namespace fisherflow
