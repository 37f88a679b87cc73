#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "fisherflow/formula/parser.hpp"
#include "fisherflow/model/spec.hpp"
#include "io/case/value.hpp"

namespace fisherflow {

/// The names that a case defines (states, inputs and parameters), and values read in their light.
/// Everything here throws InputError with the place of the value to blame.
class Names {
 public:
  /// @param folder  input files are relative to it
  Names(const Value& root, const std::filesystem::path& folder);

  [[nodiscard]] const std::vector<std::string>& states() const { return states_; }

  /// The free parameters. One that is defined by others stands for its formula.
  [[nodiscard]] const std::vector<std::string>& parameter_names() const { return parameter_names_; }
  [[nodiscard]] const std::vector<double>& parameters() const { return parameters_; }

  /// Gives `name` a meaning in all formulas that are read from now on. A copy of the names can so
  /// get further variables, such as the columns of a file.
  /// @param where  is blamed if the name is taken
  void define(const std::string& name, const Expr& meaning, const Value& where);

  [[nodiscard]] Formula formula(const Value& value) const;

  /// A formula that may not use t, with the parameters bound.
  [[nodiscard]] Expr static_formula(const Value& value) const;

  /// May be infinite: inf, or "inf".
  [[nodiscard]] double extended_number(const Value& value) const;
  [[nodiscard]] double finite_number(const Value& value) const;
  [[nodiscard]] double positive_number(const Value& value) const;
  [[nodiscard]] std::size_t count(const Value& value, std::size_t least, std::size_t most) const;

 private:
  void claim(const std::string& name, const Value& where);
  void define_states(const Value& list);
  void define_input(const Value& table, const Value& root, const std::filesystem::path& folder);
  void define_parameter(const Value& entry, const Value& table, std::vector<std::string>& chain);

  Scope scope_;
  std::map<std::string, std::string> places_;
  std::vector<std::string> states_;
  std::vector<std::string> parameter_names_;
  std::vector<double> parameters_;
};

}  // namespace fisherflow
