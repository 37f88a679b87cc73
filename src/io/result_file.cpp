#include "fisherflow/io/result_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "io/hdf5.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

/// A name beside `path` that has been shown to be writable.
fs::path choose_temporary(const fs::path& path, const std::string& shown, bool overwrite) {
  std::error_code ignored;  // Trying to write gives the better message.
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw InputError(shown + ": cannot write the result there: it is not a plain file");
  }
  if (fs::exists(status) && !overwrite) {
    throw InputError(shown + " exists; give --overwrite to replace it, or -o for another name");
  }
  fs::path temporary = fmt::format("{}.{:08x}.partial", path.string(), std::random_device()());
  if (!std::ofstream(temporary)) {
    throw InputError(fmt::format("{}: cannot write the result: {}", shown, std::strerror(errno)));
  }
  fs::remove(temporary);
  return temporary;
}

/// Atomic, so that of two runs with one output path only one wins. On failure, errno has the cause.
bool move_file(const fs::path& from, const fs::path& to, bool overwrite) {
  if (overwrite) return std::rename(from.c_str(), to.c_str()) == 0;
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS and Lustre lack that flag, and some local file systems lack links.
  return errno == EINVAL && link(from.c_str(), to.c_str()) == 0 && unlink(from.c_str()) == 0;
}

bool is_coordinate(const Dataset& dataset) {
  return dataset.dimensions.size() == 1 && dataset.dimensions[0].name == dataset.name;
}

}  // namespace

struct ResultFile::State {
  Communicator comm;
  bool overwrite = false;
  std::string shown;  ///< The path as the user gave it.
  fs::path path{};    ///< With links resolved; on rank 0 only.
  fs::path temporary{};
  hdf5::Handle file{};
  bool is_whole = false;
  std::map<fs::path, Dataset> coordinates{};  ///< By their paths in the file.

  hdf5::Handle open_group(const fs::path& where) {
    if (!file.is_open()) file = hdf5::create_file(comm, temporary);
    hdf5::Handle group(H5Gopen2(file.get(), "/", H5P_DEFAULT));
    for (const fs::path& step : where.relative_path()) {
      if (!step.empty()) group = hdf5::open_or_create_group(group, step.string());
    }
    return group;
  }

  void write_coordinate(const hdf5::Handle& group, const Dataset& coordinate) const {
    hdf5::make_coordinate(hdf5::write_dataset(comm, group, coordinate), coordinate.name);
  }

  void add_dimension(const hdf5::Handle& group, fs::path where, const Dimension& dimension) const {
    while (where.has_relative_path()) {
      where = where.parent_path();
      const auto above = coordinates.find(where / dimension.name);
      if (above != coordinates.end() && above->second.dimensions[0].size == dimension.size) {
        return write_coordinate(group, above->second);
      }
    }
    hdf5::create_bare_dimension(group, dimension);
  }

  void attach(const hdf5::Handle& group, const fs::path& where, const hdf5::Handle& dataset,
              const std::vector<Dimension>& dimensions) const {
    unsigned axis = 0;
    for (const Dimension& dimension : dimensions) {
      if (!hdf5::has_child(group, dimension.name)) add_dimension(group, where, dimension);
      hdf5::attach_dimension(group, dataset, axis++, dimension);
    }
  }

  void write(const hdf5::Handle& parent, const fs::path& parent_path, const Record& record) {
    const hdf5::Handle group = hdf5::open_or_create_group(parent, record.name);
    const fs::path where = parent_path / hdf5::link_name(record.name);
    for (const Attribute& attribute : record.attributes) hdf5::write_attribute(group, attribute);
    for (const Dataset& dataset : record.datasets) {
      if (!is_coordinate(dataset)) continue;
      write_coordinate(group, dataset);
      coordinates.emplace(where / dataset.name, dataset);
    }
    for (const Dataset& dataset : record.datasets) {
      if (is_coordinate(dataset)) continue;
      attach(group, where, hdf5::write_dataset(comm, group, dataset), dataset.dimensions);
    }
    for (const Record& child : record.groups) write(group, where, child);
  }
};

ResultFile::ResultFile(const Communicator& comm, const fs::path& path, bool overwrite)
    : state_(std::make_unique<State>(State{comm, overwrite, path.string()})) {
  std::string temporary;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    std::error_code failed;
    state_->path = fs::weakly_canonical(path, failed);
    if (failed) throw InputError(state_->shown + ": cannot write the result: " + failed.message());
    temporary = choose_temporary(state_->path, state_->shown, overwrite).string();
  });
  state_->temporary = comm.all_gather(temporary).front();
}

ResultFile::~ResultFile() {
  if (state_->is_whole) return;
  // Closing a shared file is collective, and this rank may be failing alone.
  if (state_->comm.size() > 1) state_->file.release();
  std::error_code ignored;
  fs::remove(state_->temporary, ignored);
}

void ResultFile::write(const std::string& parent, const Record& record) {
  state_->write(state_->open_group(parent), parent, record);
}

void ResultFile::write(const std::string& group, const Block& block) {
  const hdf5::Handle parent = state_->open_group(group);
  if (!hdf5::has_child(parent, block.name)) {
    state_->attach(parent, group, hdf5::create_field(parent, block.name, block.dimensions),
                   block.dimensions);
  }
  hdf5::write_block(state_->comm, hdf5::open_child(parent, block.name), block);
}

void ResultFile::publish(const std::vector<Attribute>& root_attributes) {
  State& state = *state_;
  for (const Attribute& attribute : root_attributes) {
    hdf5::write_attribute(state.open_group("/"), attribute);
  }
  // Closing is collective, but only some ranks may see it fail.
  state.comm.agree([&] { hdf5::close_file(std::move(state.file)); });
  state.is_whole = true;
  state.comm.agree([&] {
    if (state.comm.rank() != 0 || move_file(state.temporary, state.path, state.overwrite)) return;
    throw InputError(
        fmt::format("{}: {}; this run's complete result is kept as {}", state.shown,
                    errno == EEXIST ? "another run has written it meanwhile" : std::strerror(errno),
                    state.temporary.string()));
  });
}

}  // namespace fisherflow
