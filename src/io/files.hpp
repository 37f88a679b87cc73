#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace fisherflow {

/// The one owner of a file descriptor. Failures throw std::system_error with the file's name.
class OpenFile {
 public:
  /// @param flags  as for open(2)
  OpenFile(std::filesystem::path path, int flags);
  OpenFile(OpenFile&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile();

  /// Fewer than `count` bytes at the end of the file.
  [[nodiscard]] std::string read(std::size_t offset, std::size_t count) const;
  void write(std::size_t offset, std::string_view bytes) const;

  /// Claims the disk for the first `size` bytes, where the file system can.
  void reserve(std::size_t size) const;

  /// Waits until what was written is on the disk.
  void sync() const;

  /// Takes a lock that lasts as long as this object or its process. False if another holds it, or
  /// has removed the file. True on a file system that has no locks.
  [[nodiscard]] bool try_lock() const;

 private:
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
};

void sync_file(const std::filesystem::path& path);

/// A name beside `path` that no other process will choose. It ends in ".partial".
[[nodiscard]] std::filesystem::path partial_name(const std::filesystem::path& path);

/// Empty if the file does not exist.
[[nodiscard]] std::optional<std::string> read_file(const std::filesystem::path& path);

/// Replaces a file atomically.
/// @param durable  whether to wait for the disk
void replace_file(const std::filesystem::path& path, std::string_view bytes, bool durable);

}  // namespace fisherflow
