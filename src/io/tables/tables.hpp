// Each group of tables has a source in this folder, which declares its keys and reads them.

#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <vector>

#include "fisherflow/io/case.hpp"
#include "fisherflow/io/dates.hpp"
#include "io/case/keys.hpp"
#include "io/case/lists.hpp"
#include "io/case/names.hpp"

namespace fisherflow {

inline constexpr std::size_t max_count = std::numeric_limits<std::int32_t>::max();

/// A parsed case file.
struct CaseSource {
  Value root;
  Names names;
  std::filesystem::path folder;  ///< Data files are relative to it.
};

[[nodiscard]] std::vector<KeyTable> model_keys();
[[nodiscard]] std::vector<KeyTable> time_keys();
[[nodiscard]] std::vector<KeyTable> grid_keys();
[[nodiscard]] std::vector<KeyTable> family_keys();
[[nodiscard]] std::vector<KeyTable> study_keys();
[[nodiscard]] std::vector<KeyTable> sample_keys();
[[nodiscard]] std::vector<KeyTable> filter_keys();
[[nodiscard]] std::vector<KeyTable> ensemble_keys();
[[nodiscard]] std::vector<KeyTable> market_keys();
[[nodiscard]] std::vector<KeyTable> sweep_keys();
[[nodiscard]] std::vector<KeyTable> flow_keys();
[[nodiscard]] std::vector<KeyTable> spin_keys();
[[nodiscard]] std::vector<KeyTable> spin_dynamics_keys();
[[nodiscard]] std::vector<KeyTable> geodesic_keys();
[[nodiscard]] std::vector<KeyTable> fit_keys();

// These throw InputError with the place of the value to blame.

[[nodiscard]] ModelSpec read_model_spec(const CaseSource& source);
[[nodiscard]] std::vector<Expectation> read_expectations(const CaseSource& source);
[[nodiscard]] std::vector<double> read_times(const CaseSource& source);
[[nodiscard]] std::vector<double> read_finite_times(const CaseSource& source);
[[nodiscard]] GridOptions read_grid(const CaseSource& source);
[[nodiscard]] std::vector<FamilyOptions> read_members(const CaseSource& source);
[[nodiscard]] SampleOptions read_sample(const CaseSource& source);

/// The entries of [expectations], whose names have been checked.
[[nodiscard]] std::vector<Value> expectation_entries(const CaseSource& source);

/// time.unit, and the date of t = 0: time.start if that is a date, or else the first observation's.
[[nodiscard]] Calendar read_calendar(const Value& root, const std::filesystem::path& folder);

/// The channels' names in [observation]: as given, or else y, or y1, y2 and so on.
[[nodiscard]] std::vector<std::string> observation_columns(const Section& section);

/// Defines `market_rate` if the case has a market.
void define_market_names(CaseSource& source);

/// Empty if the case has no market.
[[nodiscard]] std::optional<double> last_maturity(const CaseSource& source);

}  // namespace fisherflow
