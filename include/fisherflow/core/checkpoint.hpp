#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/sink.hpp"

namespace fisherflow {

/// The run was asked to stop, and has saved its work: exit status 75. It is no std::exception, so
/// that code which turns errors into a method's failure lets it pass.
struct Stopped {};

class CheckpointStore;

/// Where a long computation leaves its work, so that a later run need not repeat it.
///
/// A resumed command starts from its top, and finds by name what earlier runs have done. So a name
/// must always mean the same work, and no result may depend on the number of ranks. This handle is
/// cheap to copy. The default one keeps nothing and never stops.
///
/// A call with a communicator is collective; inside a task, pass `Communicator::self()`.
class Checkpoint {
 public:
  /// Makes the bytes to be saved, the same on every rank. All ranks call it, so it may communicate.
  using Bytes = std::function<std::string()>;

  Checkpoint() = default;
  explicit Checkpoint(CheckpointStore& store) : store_(&store) {}

  /// The same checkpoint, with names that cannot clash with those of any other part.
  [[nodiscard]] Checkpoint within(std::string_view part) const;

  /// What an earlier run left under `name`, the same on every rank.
  [[nodiscard]] std::optional<std::string> find(std::string_view name) const;

  /// For work that is done in one piece: what an earlier run got, or else the result of `work`,
  /// which is then kept. A name serves once in a run.
  /// @throws Stopped in place of starting `work`.
  std::string once(const Communicator& comm, std::string_view name, const Bytes& work) const;

  /// For a loop: call it at each turn, and `find(name)` before the first. It saves the `state`, in
  /// place of the last, only if a save is due; otherwise it costs one reduction.
  /// @throws Stopped after saving.
  void offer(const Communicator& comm, std::string_view name, const Bytes& state) const;

  // The parts of those two, for a state with fields that no rank holds whole.

  [[nodiscard]] bool is_active() const { return store_ != nullptr; }
  [[nodiscard]] bool is_due(const Communicator& comm) const;

  /// Keeps this rank's `bytes` for good. They reach the disk at the next checkpoint.
  void keep(std::string_view name, std::string bytes) const;

  /// Replaces a state atomically.
  void save(const Communicator& comm, std::string_view name, const std::string& bytes,
            std::span<const Block> fields = {}) const;

  /// The values of a `share` of a field that was last saved with the state `name`.
  [[nodiscard]] std::vector<double> load(const Communicator& comm, std::string_view name,
                                         const Block& share) const;

  /// Frees the space of a state that is of no more use.
  void discard(const Communicator& comm, std::string_view name) const;

  /// @throws Stopped if any rank has been asked to stop.
  void stop_if_asked(const Communicator& comm) const;

 private:
  [[nodiscard]] std::string full_name(std::string_view name) const;

  CheckpointStore* store_ = nullptr;
  std::string prefix_;
};

/// What stands behind a `Checkpoint`. Its calls are those of the handle, with full names.
class CheckpointStore {
 public:
  virtual ~CheckpointStore() = default;

  /// These two answer for this rank alone.
  [[nodiscard]] virtual bool is_due() const = 0;
  [[nodiscard]] virtual bool is_stopping() const = 0;

  [[nodiscard]] virtual std::optional<std::string> find(const std::string& name) = 0;
  virtual void keep(const std::string& name, std::string bytes) = 0;
  virtual void save(const Communicator& comm, const std::string& name, const std::string& bytes,
                    std::span<const Block> fields) = 0;
  [[nodiscard]] virtual std::vector<double> load(const Communicator& comm, const std::string& name,
                                                 const Block& share) = 0;
  virtual void discard(const Communicator& comm, const std::string& name) = 0;
};

}  // namespace fisherflow
