#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

/// Moves blocks of paths by single steps, with boundaries and killing.
class Stepper {
 public:
  explicit Stepper(const Model& model);
  Stepper(Stepper&&) noexcept;
  Stepper& operator=(Stepper&&) noexcept;
  ~Stepper();

  /// How many independent Brownian increments a step takes. The model's own come first.
  [[nodiscard]] std::size_t channels() const;

  /// Whether steps may be implicit. Long steps of a stiff drift would jump across walls and edges.
  [[nodiscard]] bool allows_implicit() const;

  /// `increments` has a row for each channel, of variance `step.length`.
  void advance(const Step& step, const Matrix& increments, Paths& paths);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// The first path whose state or weight is NaN, or too large for its moments to be computed.
[[nodiscard]] std::optional<std::size_t> first_lost(const Paths& paths);

}  // namespace fisherflow
