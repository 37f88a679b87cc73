#pragma once

#include <string>
#include <vector>

#include "fisherflow/finite/master.hpp"
#include "io/tables/distributions.hpp"

namespace fisherflow {

/// Reads what a case says of its spins. Everything throws InputError with the place to blame.
class SpinReader {
 public:
  /// @param least  the number of spins if [spins] gives none
  SpinReader(const CaseSource& source, std::size_t most, std::size_t least = 0);

  [[nodiscard]] const std::vector<std::string>& spins() const { return spins_; }
  [[nodiscard]] std::uint32_t spin(const std::string& name, const Value& where) const;

  /// A table of spins, each +1 or -1, as a set and a state.
  [[nodiscard]] std::pair<Mask, Mask> assignment(const Value& table) const;

  [[nodiscard]] SpinPolynomial polynomial(const Value& formula) const;

  /// The formula under `key` plus the rows of the file under `terms`.
  [[nodiscard]] SpinPolynomial polynomial(const Section& section, std::string_view key) const;

  [[nodiscard]] std::vector<std::pair<std::string, SpinPolynomial>> expectations() const;

  /// From [spins] or [graph]; uniform if neither gives one.
  /// @param forced  a table of interventions on the graph; may be null
  [[nodiscard]] SpinLaw law(std::size_t states, const Value* forced = nullptr) const;

 private:
  [[nodiscard]] SpinNode node(const Value& table) const;
  [[nodiscard]] std::vector<SpinNode> graph(const Value& tables) const;

  const CaseSource& source_;
  Section section_;
  Names names_;  ///< The spins are further parameters.
  std::vector<std::string> spins_;
};

}  // namespace fisherflow
