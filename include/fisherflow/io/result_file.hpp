#pragma once

#include <filesystem>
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
  /// @throws InputError, on every rank, if it cannot, or if `path` exists and may not be replaced.
  ResultFile(const Communicator& comm, const std::filesystem::path& path, bool overwrite);

  /// Removes what was not published. Never waits for another rank.
  ~ResultFile() override;

  /// Missing groups on the way to `parent` are created. A dimension with no coordinate in a group
  /// gets a copy of the nearest one above it.
  void write(const std::string& parent, const Record& record) override;
  void write(const std::string& group, const Block& block) override;

  /// Writes the root's attributes, closes the file and gives it its name. Collective.
  /// @throws InputError, on every rank, if the name has been taken meanwhile. The result is then
  ///         kept under the temporary name, which the message gives.
  void publish(const std::vector<Attribute>& root_attributes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fisherflow
