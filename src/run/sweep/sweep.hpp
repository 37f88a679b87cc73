#pragma once

#include <filesystem>
#include <span>

#include "fisherflow/io/sweep_case.hpp"
#include "run/destination.hpp"
#include "run/execution.hpp"

namespace fisherflow {

/// Runs a command at each point of a sweep, or of the invocation's part of it, and publishes one
/// result. Collective.
/// @param text  the case file, without the overrides
[[nodiscard]] Outcome run_sweep(const Communicator& comm, const Command& command,
                                const Invocation& invocation, const std::string& text,
                                const Case& input, const Sweep& sweep, const Progress& progress);

/// Where the result of a point is to be found.
struct PointSource {
  std::size_t point = 0;
  std::filesystem::path file;
  std::string group = "/";
};

/// The group of a point in a sweep's result.
[[nodiscard]] std::string point_group(std::size_t point);

/// The attributes of each of a sweep's points; none for those that no source has.
using PointAttributes = std::vector<std::map<std::string, std::string>>;

[[nodiscard]] PointAttributes read_points(std::size_t count, std::span<const PointSource> sources);

/// The group /sweep, with the status of each point.
[[nodiscard]] Record sweep_record(const PointAttributes& points);

/// Names the points that failed; empty if none did.
[[nodiscard]] std::string describe_failed_points(const PointAttributes& points);

/// As in "1, 3-5, 9".
[[nodiscard]] std::string format_numbers(const std::vector<std::size_t>& increasing);

/// Joins the parts of a sweep into one result. Not collective.
/// @throws InputError if they do not belong together, or if some are missing and may not be.
[[nodiscard]] Outcome merge_parts(const Invocation& invocation);

}  // namespace fisherflow
