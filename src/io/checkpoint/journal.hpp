// A journal is a file of named pieces of finished work that only grows. Each entry has a checksum,
// so one that a crash has cut short counts as never written.

#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

namespace fisherflow {

struct JournalEntry {
  std::string name;
  std::size_t offset = 0;  ///< Of its bytes in the file.
  std::size_t size = 0;
};

/// Lists a journal's sound entries, and cuts off whatever follows them.
[[nodiscard]] std::vector<JournalEntry> recover_journal(const std::filesystem::path& path);

/// Collects entries, and appends them to a new journal when asked. Safe between threads.
class JournalWriter {
 public:
  explicit JournalWriter(std::filesystem::path path) : path_(std::move(path)) {}

  void add(const std::string& name, const std::string& bytes);
  [[nodiscard]] std::size_t waiting_bytes() const;

  /// Creates no file while there are no entries.
  /// @param durable  whether to wait for the disk
  /// @throws std::system_error, and keeps the entries for another try.
  void flush(bool durable);

 private:
  std::filesystem::path path_;
  mutable std::mutex mutex_;
  std::string waiting_;
  std::size_t written_ = 0;
  std::size_t synced_ = 0;
};

}  // namespace fisherflow
