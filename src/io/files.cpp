#include "io/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace fisherflow {

namespace fs = std::filesystem;

OpenFile::OpenFile(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("open");
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OpenFile::fail(std::string_view action) const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path_.string()));
}

std::string OpenFile::read(std::size_t offset, std::size_t count) const {
  std::string bytes(count, '\0');
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got =
        pread(descriptor_, &bytes[done], count - done, static_cast<off_t>(offset + done));
    if (got < 0) fail("read");
    if (got == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

void OpenFile::write(std::size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0) fail("write");
    bytes.remove_prefix(put);
    offset += put;
  }
}

void OpenFile::reserve(std::size_t size) const {
  if (fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) fail("write");
}

void OpenFile::sync() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail("write");
}

bool OpenFile::try_lock() const {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat held {};
  struct stat named {};
  return fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

void sync_file(const fs::path& path) { OpenFile(path, O_RDONLY).sync(); }

fs::path partial_name(const fs::path& path) {
  return fmt::format("{}.{:08x}.partial", path.string(), std::random_device()());
}

std::optional<std::string> read_file(const fs::path& path) {
  if (!fs::exists(path)) return std::nullopt;
  return OpenFile(path, O_RDONLY).read(0, fs::file_size(path));
}

void replace_file(const fs::path& path, std::string_view bytes, bool durable) {
  const fs::path temporary = partial_name(path);
  try {
    OpenFile(temporary, O_WRONLY | O_CREAT | O_EXCL).write(0, bytes);
    if (durable) sync_file(temporary);
    fs::rename(temporary, path);
  } catch (const std::system_error&) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
}

}  // namespace fisherflow
