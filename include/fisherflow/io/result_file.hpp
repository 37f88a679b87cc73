#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/sink.hpp"

namespace fisherflow {

/// A result in parallel HDF5, laid out as netCDF-4 readers expect. It is written under a temporary
/// name and gets its own when it is published, so a file of that name is always whole.
class ResultFile : public Sink {
 public:
  /// Checks that the result can be written, and creates nothing yet. Collective.
  /// @param staging  the folder for the temporary name, if not the result's own
  /// @throws InputError, on every rank, if it cannot, or if `path` exists and may not be replaced.
  ResultFile(const Communicator& comm, const std::filesystem::path& path, bool overwrite,
             const std::filesystem::path& staging = {});

  /// Removes what was not published. Never waits for another rank.
  ~ResultFile() override;

  /// Missing groups on the way to `parent` are created. A dimension with no coordinate in a group
  /// gets a copy of the nearest one above it.
  void write(const std::string& parent, const Record& record) override;
  void write(const std::string& group, const Block& block) override;

  /// Writes rank 0's `files`, end to end, padded with zeros, as one dataset of bytes in a group of
  /// the root. Collective.
  void embed(const std::string& group, const std::string& name,
             const std::vector<std::filesystem::path>& files);

  /// Makes `group` a copy of `source_group` in another result. For a file of one rank.
  void copy(const std::filesystem::path& source, const std::string& source_group,
            const std::string& group);

  /// Writes the root's attributes, closes the file and gives it its name. Collective.
  /// @throws InputError, on every rank, if the name has been taken meanwhile. The result is then
  ///         kept under another, which the message gives.
  void publish(const std::vector<Attribute>& root_attributes);

  /// Closes a file that will not be published. Collective.
  void abandon();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Not collective.
/// @throws InputError if no result can be written to `path`, or if it exists and may not be
/// replaced.
void check_result_path(const std::filesystem::path& path, bool overwrite);

/// The attributes of a group, as text; numbers are given in full. Not collective.
/// @throws InputError if the file or the group cannot be read.
[[nodiscard]] std::map<std::string, std::string> read_result_attributes(
    const std::filesystem::path& path, const std::string& group = "/");

}  // namespace fisherflow
