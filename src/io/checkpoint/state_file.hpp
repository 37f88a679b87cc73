// A state is an HDF5 file with some bytes and any fields. Fields are stored whole, so any number of
// ranks can read them.

#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/sink.hpp"

namespace fisherflow {

/// Replaces the file atomically, and waits for the disk. Collective; rank 0's `bytes` are written.
void write_state(const Communicator& comm, const std::filesystem::path& path,
                 const std::string& bytes, std::span<const Block> fields);

[[nodiscard]] std::string read_state_bytes(const std::filesystem::path& path);
[[nodiscard]] std::vector<double> read_state_field(const std::filesystem::path& path,
                                                   const Block& share);

}  // namespace fisherflow
