#include "io/checkpoint/state_file.hpp"

#include "io/files.hpp"
#include "io/hdf5/hdf5.hpp"

namespace fisherflow {
namespace {

const std::string bytes_name = "bytes";
const std::string fields_name = "fields";

void fill(const Communicator& comm, const hdf5::Handle& file, const std::string& bytes,
          std::span<const Block> fields) {
  const std::size_t size = std::stoul(comm.broadcast(std::to_string(bytes.size())));
  const hdf5::Handle stored = hdf5::create_bytes(comm, file, bytes_name, {{"", size}});
  comm.agree([&] {
    if (comm.rank() == 0) hdf5::write_bytes(stored, 0, bytes);
  });
  const hdf5::Handle group = hdf5::open_or_create_group(file, fields_name);
  for (const Block& block : fields) {
    hdf5::write_block(comm, hdf5::open_or_create_field(comm, group, block, false), block);
  }
}

}  // namespace

void write_state(const Communicator& comm, const std::filesystem::path& path,
                 const std::string& bytes, std::span<const Block> fields) {
  const std::filesystem::path temporary = comm.broadcast(partial_name(path).string());
  hdf5::Handle file = hdf5::create_file(comm, temporary);
  try {
    fill(comm, file, bytes, fields);
    hdf5::close_file(comm, file);
    comm.agree([&] { sync_file(temporary); });
  } catch (...) {
    file.release();  // Closing is collective, and this rank may be failing alone.
    std::error_code ignored;
    std::filesystem::remove(temporary, ignored);
    throw;
  }
  comm.agree([&] {
    if (comm.rank() == 0) std::filesystem::rename(temporary, path);
  });
}

std::string read_state_bytes(const std::filesystem::path& path) {
  const hdf5::Handle stored = hdf5::open_child(hdf5::open_file(path), bytes_name);
  return hdf5::read_bytes(stored, 0, hdf5::shape_of(stored).at(0));
}

std::vector<double> read_state_field(const std::filesystem::path& path, const Block& share) {
  const hdf5::Handle group = hdf5::open_child(hdf5::open_file(path), fields_name);
  return hdf5::read_block(hdf5::open_child(group, share.name), share);
}

}  // namespace fisherflow
