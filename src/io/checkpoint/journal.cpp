#include "io/checkpoint/journal.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <cstdint>

#include "fisherflow/core/bytes.hpp"
#include "io/files.hpp"

namespace fisherflow {
namespace {

/// Stands before an entry's name and bytes.
struct Header {
  std::uint64_t name_size = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

std::uint64_t checksum_of(std::string_view name, std::string_view bytes) {
  uLong sum = 0;
  for (const std::string_view part : {name, bytes}) {
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return sum;
}

}  // namespace

std::vector<JournalEntry> recover_journal(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY);
  const std::size_t end = std::filesystem::file_size(path);
  std::vector<JournalEntry> entries;
  std::size_t sound = 0;
  while (end - sound >= sizeof(Header)) {
    Header header;
    unpack_bytes(file.read(sound, sizeof header), header);
    const std::size_t start = sound + sizeof header;
    // A lost node can leave zeros, whose checksum is zero too.
    if (header.name_size == 0 || header.name_size > end - start ||
        header.size > end - start - header.name_size) {
      break;
    }
    JournalEntry entry{file.read(start, header.name_size), start + header.name_size, header.size};
    if (checksum_of(entry.name, file.read(entry.offset, entry.size)) != header.checksum) break;
    sound = entry.offset + entry.size;
    entries.push_back(std::move(entry));
  }
  if (sound < end) std::filesystem::resize_file(path, sound);
  return entries;
}

void JournalWriter::add(const std::string& name, const std::string& bytes) {
  const Header header{name.size(), bytes.size(), checksum_of(name, bytes)};
  const std::scoped_lock lock(mutex_);
  waiting_.append(pack_bytes(header)).append(name).append(bytes);
}

std::size_t JournalWriter::waiting_bytes() const {
  const std::scoped_lock lock(mutex_);
  return waiting_.size();
}

void JournalWriter::flush(bool durable) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty() && (!durable || synced_ == written_)) return;
  const OpenFile file(path_, O_WRONLY | O_CREAT);
  file.write(written_, waiting_);
  if (durable) file.sync();
  written_ += waiting_.size();
  if (durable) synced_ = written_;
  waiting_.clear();
}

}  // namespace fisherflow
