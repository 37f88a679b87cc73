// Each group of tables has a source case_NAME.cpp, which declares its keys and reads them.

#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <vector>

#include "fisherflow/io/case.hpp"
#include "io/keys.hpp"
#include "io/names.hpp"

namespace fisherflow {

inline constexpr std::size_t max_count = std::numeric_limits<std::int32_t>::max();

/// A parsed case file.
struct CaseSource {
  Value root;
  Names names;
  std::filesystem::path folder;  ///< Data files are relative to it.
};

[[nodiscard]] std::vector<KeyTable> time_keys();
[[nodiscard]] std::vector<KeyTable> grid_keys();
[[nodiscard]] std::vector<KeyTable> family_keys();
[[nodiscard]] std::vector<KeyTable> study_keys();
[[nodiscard]] std::vector<KeyTable> sample_keys();
[[nodiscard]] std::vector<KeyTable> filter_keys();
[[nodiscard]] std::vector<KeyTable> ensemble_keys();
[[nodiscard]] std::vector<KeyTable> market_keys();
[[nodiscard]] std::vector<KeyTable> sweep_keys();

// These throw InputError with the place of the value to blame.

[[nodiscard]] std::vector<double> read_times(const CaseSource& source);
[[nodiscard]] GridOptions read_grid(const CaseSource& source);
[[nodiscard]] std::vector<FamilyOptions> read_members(const CaseSource& source);
[[nodiscard]] SampleOptions read_sample(const CaseSource& source);

/// Defines `market_rate` if the case has a market.
void define_market_names(CaseSource& source);

/// Empty if the case has no market.
[[nodiscard]] std::optional<double> last_maturity(const CaseSource& source);

}  // namespace fisherflow
