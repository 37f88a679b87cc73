#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "fisherflow/core/matrix.hpp"
#include "sampling/tails.hpp"

namespace fisherflow {

/// Running sums over paths, with a row for each output time and a column for each output.
struct Sums {
  Matrix plain;
  Matrix squares;

  Sums(std::size_t times, std::size_t outputs) : plain(times, outputs), squares(times, outputs) {}

  /// Adds each row of `terms` to its column at one time.
  void add(std::size_t time, const Matrix& terms);

  /// The standard deviation of one path's term.
  [[nodiscard]] double deviation(std::size_t time, std::size_t output, double paths) const;
};

/// A path that became NaN or huge.
struct LostPath {
  std::uint64_t path = 0;
  std::size_t segment = 0;
};

/// What some paths add up to.
struct Tally {
  std::size_t paths = 0;
  Sums terms;        ///< From the short steps.
  Sums differences;  ///< The terms from the long steps, less those from the short ones.
  Tails tails;
  std::optional<LostPath> lost{};  ///< If set, the sums mean nothing.

  [[nodiscard]] std::string to_bytes() const;

  /// Adds another tally, given as bytes. The first lost path stays.
  void add(std::string_view bytes);
};

}  // namespace fisherflow
