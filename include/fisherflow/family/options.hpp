#pragma once

#include <cstddef>
#include <string>

namespace fisherflow {

inline constexpr std::size_t max_projection_dimension = 2;

enum class FamilyKind { tamed };

/// One member of a sequence of families.
struct FamilyOptions {
  FamilyKind kind = FamilyKind::tamed;
  std::size_t degree = 8;

  friend bool operator==(const FamilyOptions&, const FamilyOptions&) = default;
};

/// Kind and degree, as in "tamed_8".
[[nodiscard]] std::string member_name(const FamilyOptions& family);

/// The highest degree that may be asked for with this many states.
[[nodiscard]] std::size_t max_degree(std::size_t states);

/// @throws InputError with the cause if the degree is odd or out of range, or there are too many
///         states. The caller adds the place.
void check_family(const FamilyOptions& family, std::size_t states);

}  // namespace fisherflow
