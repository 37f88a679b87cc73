#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fisherflow/geometry/common_mesh.hpp"

// Earlier results, as the inputs of a case. These throw InputError with the file and the cause.
namespace fisherflow {

/// The density of /grid at one of its times, or at the last.
[[nodiscard]] TabulatedDensity read_stored_density(const std::filesystem::path& file,
                                                   std::optional<double> time);

struct StoredFit {
  std::vector<std::string> variables;
  std::vector<ValueRange> supports;
  std::string density;
};

[[nodiscard]] StoredFit read_stored_fit(const std::filesystem::path& file);

}  // namespace fisherflow
