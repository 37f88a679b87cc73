#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace fisherflow {

/// Those of a case's parameters that a search may vary.
struct FreeParameters {
  std::vector<std::string> names{};
  std::vector<std::size_t> indices{};  ///< Among all the parameters.
  std::vector<double> lower{};         ///< A bound may be infinite.
  std::vector<double> upper{};

  /// Their values among `all`.
  [[nodiscard]] std::vector<double> of(std::span<const double> all) const {
    std::vector<double> values;
    for (const std::size_t index : indices) values.push_back(all[index]);
    return values;
  }

  /// `all`, with `values` in their places.
  [[nodiscard]] std::vector<double> into(std::vector<double> all,
                                         std::span<const double> values) const {
    for (std::size_t i = 0; i < indices.size(); ++i) all[indices[i]] = values[i];
    return all;
  }
};

}  // namespace fisherflow
