#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/stop_request.hpp"
#include "fisherflow/io/result_file.hpp"

namespace fisherflow {

struct CheckpointOptions {
  /// Seconds between checkpoints. Unset: a minute, or longer if they would take over 1% of the run.
  std::optional<double> interval{};

  StopRequest* stop = nullptr;  ///< Null if nobody will ask. It must outlive the run.
};

/// The folder RESULT.checkpoint, which one run at a time may hold. In it are:
///
///     label             what is being computed, and by which program
///     work.RUN.RANK     a journal of finished work
///     state.NAME.h5     a state, replaced by rename
///
/// A thread of each rank writes the journal, so finished work is safe also during a long task.
/// All but the accessors and the store's own calls are collective.
class CheckpointFolder {
 public:
  [[nodiscard]] static std::filesystem::path path_for(const std::filesystem::path& result);

  /// Creates the folder if need be, and locks it.
  /// @param patience  seconds to wait for a run that holds it
  /// @throws InputError, on every rank, if another run holds it.
  CheckpointFolder(const Communicator& comm, const std::filesystem::path& result,
                   double patience = 1.0);

  /// Removes a folder that was never labelled. Never waits for another rank.
  ~CheckpointFolder();

  [[nodiscard]] const std::filesystem::path& path() const;

  /// Empty if no run has left one.
  [[nodiscard]] const std::string& label() const;

  /// As this rank sees the folder now.
  [[nodiscard]] bool has_work() const;

  /// Drops what earlier runs have left.
  void clear();

  /// Takes over the work that `embed_work` has put in a result.
  void extract_work(const std::filesystem::path& result);

  /// Labels the folder, reads what it holds, and starts to keep work.
  [[nodiscard]] Checkpoint start(const std::string& label, const CheckpointOptions& options);

  /// Writes this rank's finished work now. Not collective.
  void flush();

  /// The same for a run that is failing already, and has a better error to report.
  void try_flush() noexcept;

  /// Frees the space of the states that this rank has saved so far. Not collective.
  void discard_own_states();

  /// Copies all finished work into a result, from which a later run can go on.
  void embed_work(ResultFile& result);

  /// Removes the folder. Not collective, but no rank may keep any more work.
  void remove();

 private:
  class Store;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fisherflow
