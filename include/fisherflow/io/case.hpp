#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/family/options.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/model/problem.hpp"
#include "fisherflow/model/spec.hpp"
#include "fisherflow/sampling/sample.hpp"

namespace fisherflow {

inline constexpr std::size_t max_case_bytes = 1'000'000;
inline constexpr std::size_t max_output_times = 100'000;
inline constexpr std::size_t max_states = 32;  ///< And as many Brownian motions.
inline constexpr std::size_t max_parameters = 1000;
inline constexpr std::size_t max_expectations = 1000;

struct CaseSource;

/// A case file as plain data: parsed, with every key known, of its type and of the right shape.
struct Case {
  std::string name;  ///< Of the file, as messages give it.
  std::string text;  ///< With the overrides applied.

  /// Tables that only some commands need are read from this when they run.
  std::shared_ptr<const CaseSource> source{};

  /// The free parameters. One that is defined by others is folded into the formulas.
  std::vector<std::string> parameter_names{};
  std::vector<double> parameters{};

  ModelSpec model{};
  std::vector<double> times{};              ///< As in `Problem`.
  std::vector<Expectation> expectations{};  ///< In the file's order.

  GridOptions grid{};
  std::vector<FamilyOptions> members{};  ///< In increasing degree.
  SampleOptions sample{};

  [[nodiscard]] bool has(std::string_view table) const;
};

/// The text of the case file at `path`.
/// @throws InputError if it cannot be read or is too large.
[[nodiscard]] std::string read_case_text(const std::filesystem::path& path);

/// Reads a case from its text. Never communicates.
///
/// @param path       names the case in messages; files that the case names are relative to it
/// @param overrides  each is "table.key=value", as after --set
/// @throws InputError with the file, the line, the key and the cause.
[[nodiscard]] Case parse_case(const std::string& text, const std::filesystem::path& path,
                              const std::vector<std::string>& overrides = {});

/// The data files that the case names.
[[nodiscard]] std::vector<std::filesystem::path> data_files(const Case& input);

/// Every table and key, with its type, default and meaning.
[[nodiscard]] std::string describe_case_keys();

}  // namespace fisherflow
