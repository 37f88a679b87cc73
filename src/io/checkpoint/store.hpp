#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/io/checkpoint_folder.hpp"
#include "io/checkpoint/journal.hpp"

namespace fisherflow {

inline constexpr std::string_view label_name = "label";

/// The journals in a checkpoint's folder.
[[nodiscard]] std::vector<std::filesystem::path> list_journals(const std::filesystem::path& folder);

/// A name for a new journal.
[[nodiscard]] std::filesystem::path new_journal(const std::filesystem::path& folder, int rank);

/// The work and the states in a checkpoint's folder.
class CheckpointFolder::Store final : public CheckpointStore {
 public:
  /// Collective.
  Store(const Communicator& comm, std::filesystem::path folder, const CheckpointOptions& options);

  [[nodiscard]] bool is_due() const override { return age_.seconds() >= next_save_; }
  [[nodiscard]] bool is_stopping() const override { return stop_.is_made; }
  [[nodiscard]] std::optional<std::string> find(const std::string& name) override;
  void keep(const std::string& name, std::string bytes) override;

  /// Fields without bytes are only a part of a later state, and do not put off the next save.
  void save(const Communicator& comm, const std::string& name, const std::string& bytes,
            std::span<const Block> fields) override;
  [[nodiscard]] std::vector<double> load(const Communicator& comm, const std::string& name,
                                         const Block& share) override;
  void discard(const Communicator& comm, const std::string& name) override;

  void flush(bool durable);
  void discard_own_states();

 private:
  struct Place {
    std::size_t journal = 0;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  void read_index(const Communicator& comm);
  void flush_at_intervals(const std::stop_token& end);

  std::filesystem::path folder_;
  std::optional<double> interval_;
  StopRequest unasked_;
  StopRequest& stop_;
  Stopwatch age_;
  double next_save_;

  // What earlier runs have left.
  std::vector<std::string> journals_;
  std::unordered_map<std::string, Place> work_;
  std::unordered_set<std::string> states_;

  std::unordered_set<std::string> kept_names_;
  std::unordered_set<std::string> own_states_;
  std::atomic<bool> must_sync_label_;
  JournalWriter journal_;
  std::atomic<bool> flush_has_failed_ = false;
  std::jthread flusher_;  ///< Last, so that it ends first.
};

}  // namespace fisherflow
