#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "fisherflow/io/checkpoint_folder.hpp"
#include "fisherflow/io/fingerprint.hpp"
#include "fisherflow/run/invocation.hpp"

namespace fisherflow {

/// Where the fingerprints of two runs show other work. Another build of the program, or another
/// number of paths, does not count.
[[nodiscard]] std::vector<std::string> changed_entries(const Fingerprint& a, const Fingerprint& b);

/// The place of a run's result and checkpoint, with the rules of --resume and --overwrite.
/// All but the accessors are collective.
class Destination {
 public:
  /// Takes the place for this run alone.
  /// @throws InputError, on every rank, if what is there already forbids the run.
  Destination(const Communicator& comm, const Invocation& invocation, const Case& input,
              std::filesystem::path path);

  /// Calls `work`, which must publish the result, unless an earlier run has done so. If `work` is
  /// stopped or fails, what it has finished is kept for the next run.
  [[nodiscard]] Outcome fill(const std::function<Outcome(const Checkpoint&)>& work);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool may_replace() const { return plan_.may_replace; }
  [[nodiscard]] CheckpointFolder& folder() { return folder_; }

  /// For the result's attribute of that name.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }

 private:
  enum class Start { afresh, from_checkpoint, from_result, not_at_all };

  struct Plan {
    Start start = Start::afresh;
    bool may_replace = false;
  };

  [[nodiscard]] Plan choose_plan(const Fingerprint& wanted) const;
  [[nodiscard]] std::optional<Plan> plan_from_result(const Fingerprint& wanted) const;
  [[nodiscard]] Plan plan_from_checkpoint(const Fingerprint& wanted) const;
  [[nodiscard]] Outcome earlier_outcome() const;
  void clean_up();

  const Communicator& comm_;
  const Invocation& invocation_;
  std::filesystem::path path_;
  CheckpointFolder folder_;
  std::string fingerprint_;
  Plan plan_;
};

}  // namespace fisherflow
