#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace fisherflow {

/// A function of up to three arguments that is given by data, and that formulas can call.
class Table {
 public:
  virtual ~Table() = default;

  /// Unique within a case; a derivative has a name of its own.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::size_t arity() const = 0;

  /// `arguments` holds one array for each argument, as long as `values`.
  virtual void evaluate(std::span<const double* const> arguments,
                        std::span<double> values) const = 0;

  /// The partial derivative by one argument; null if that is zero between the breaks.
  [[nodiscard]] virtual std::shared_ptr<const Table> derivative(std::size_t argument) const = 0;

  /// The increasing values of one argument at which the table or its slope jumps.
  [[nodiscard]] virtual std::vector<double> breaks(std::size_t argument) const = 0;
};

}  // namespace fisherflow
