#pragma once

#include <cstddef>

namespace fisherflow {

/// A filter that can settle on one mesh.
class Settler {
 public:
  virtual ~Settler() = default;

  /// How many data it has taken on meshes that follow the posterior, which is far slower.
  [[nodiscard]] virtual std::size_t unsettled_data() const = 0;
};

}  // namespace fisherflow
