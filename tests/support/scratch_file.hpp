#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace fisherflow {

/// A temporary file of this process alone.
class ScratchFile {
 public:
  explicit ScratchFile(const std::string& name)
      : path_(std::filesystem::temp_directory_path() / (std::to_string(getpid()) + '_' + name)) {}
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Writes the file anew.
  [[nodiscard]] const std::filesystem::path& holding(const std::string& text) const {
    unlink(path_.c_str());  // Some file systems wait for the disk when a file is cut short.
    std::ofstream(path_, std::ios::binary) << text;
    return path_;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace fisherflow
