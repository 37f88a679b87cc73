#include "fisherflow/io/result_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "io/files.hpp"
#include "io/hdf5/hdf5.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

/// A run of fewer seconds than this is cheaper to repeat than its result is to force onto the disk.
constexpr double worth_syncing = 1.0;

/// Embedded bytes lie in rows, since a dimension takes room in proportion to its length.
constexpr std::size_t row_bytes = 4096;
constexpr std::size_t copy_bytes = 4096 * row_bytes;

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
  Stopwatch age{};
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

void check_result_path(const fs::path& path, bool overwrite) {
  const std::string shown = path.string();
  std::error_code failed;
  const fs::path target = fs::weakly_canonical(path, failed);
  if (failed) throw InputError(shown + ": cannot write the result: " + failed.message());
  // Trying to write gives a better message than this call's error.
  const fs::file_status status = fs::symlink_status(target, failed);
  if (!target.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw InputError(shown + ": cannot write the result there: it is not a plain file");
  }
  if (fs::exists(status) && !overwrite) {
    throw InputError(shown + " exists; give --overwrite to replace it, or -o for another name");
  }
  const fs::path trial = partial_name(target);
  if (!std::ofstream(trial)) {
    throw InputError(fmt::format("{}: cannot write the result: {}", shown, std::strerror(errno)));
  }
  fs::remove(trial);
}

std::map<std::string, std::string> read_result_attributes(const fs::path& path,
                                                          const std::string& group) {
  if (!std::ifstream(path)) {
    throw InputError(fmt::format("{}: cannot read it: {}", path.string(), std::strerror(errno)));
  }
  try {
    const hdf5::Handle opened(H5Gopen2(hdf5::open_file(path).get(), group.c_str(), H5P_DEFAULT));
    std::map<std::string, std::string> attributes;
    for (const Attribute& attribute : hdf5::read_attributes(opened)) {
      attributes[attribute.name] =
          std::visit([](const auto& value) { return fmt::format("{}", value); }, attribute.value);
    }
    return attributes;
  } catch (const hdf5::Failure& failure) {
    throw InputError(
        fmt::format("{}: not a whole result: {}", path.string(), hdf5::Failure::cause_of(failure)));
  }
}

ResultFile::ResultFile(const Communicator& comm, const fs::path& path, bool overwrite,
                       const fs::path& staging)
    : state_(std::make_unique<State>(State{comm, overwrite, path.string()})) {
  fs::path temporary;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    check_result_path(path, overwrite);
    state_->path = fs::weakly_canonical(path);
    temporary = partial_name(staging.empty() ? state_->path : fs::absolute(staging) / "result");
  });
  state_->temporary = comm.broadcast(temporary.string());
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
  const bool is_new = !hdf5::has_child(parent, block.name);
  const hdf5::Handle field = hdf5::open_or_create_field(state_->comm, parent, block, true);
  if (is_new) state_->attach(parent, group, field, block.dimensions);
  hdf5::write_block(state_->comm, field, block);
}

void ResultFile::embed(const std::string& group, const std::string& name,
                       const std::vector<fs::path>& files) {
  std::size_t size = 0;
  for (const fs::path& file : files) size += fs::file_size(file);
  size = std::stoul(state_->comm.broadcast(std::to_string(size)));
  if (size == 0) return;
  const hdf5::Handle parent = state_->open_group(group);
  const std::vector<Dimension> dimensions{{"row", (size - 1) / row_bytes + 1}, {"byte", row_bytes}};
  const hdf5::Handle dataset = hdf5::create_bytes(state_->comm, parent, name, dimensions);
  state_->attach(parent, group, dataset, dimensions);
  state_->comm.agree([&] {
    std::size_t written = 0;
    std::string waiting;
    const auto write_whole_rows = [&] {
      const std::size_t count = waiting.size() - waiting.size() % row_bytes;
      hdf5::write_bytes(dataset, written, std::string_view(waiting).substr(0, count));
      waiting.erase(0, count);
      written += count;
    };
    for (const fs::path& file : files) {
      const OpenFile source(file, O_RDONLY);
      const std::size_t end = fs::file_size(file);
      for (std::size_t at = 0; at < end; at += copy_bytes) {
        waiting += source.read(at, std::min(copy_bytes, end - at));
        write_whole_rows();
      }
    }
    if (!waiting.empty()) waiting.resize(row_bytes);
    write_whole_rows();
  });
}

void ResultFile::copy(const fs::path& source, const std::string& source_group,
                      const std::string& group) {
  const hdf5::Handle from(
      H5Gopen2(hdf5::open_file(source).get(), source_group.c_str(), H5P_DEFAULT));
  hdf5::copy_contents(from, state_->open_group(group));
}

void ResultFile::abandon() {
  if (state_->file.is_open()) hdf5::close_file(state_->comm, state_->file);
}

void ResultFile::publish(const std::vector<Attribute>& root_attributes) {
  State& state = *state_;
  for (const Attribute& attribute : root_attributes) {
    hdf5::write_attribute(state.open_group("/"), attribute);
  }
  hdf5::close_file(state.comm, state.file, to_bytes({"", root_attributes}).size());
  state.comm.agree([&] {
    if (state.age.seconds() > worth_syncing) sync_file(state.temporary);
  });
  state.is_whole = true;
  state.comm.agree([&] {
    if (state.comm.rank() != 0 || move_file(state.temporary, state.path, state.overwrite)) return;
    const std::string cause =
        errno == EEXIST ? "another run has written it meanwhile" : std::strerror(errno);
    const fs::path beside = partial_name(state.path);
    if (move_file(state.temporary, beside, true)) state.temporary = beside;
    throw InputError(fmt::format("{}: {}; this run's complete result is kept as {}", state.shown,
                                 cause, state.temporary.string()));
  });
}

}  // namespace fisherflow
