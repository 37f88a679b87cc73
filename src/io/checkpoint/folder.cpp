#include "fisherflow/io/checkpoint_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "fisherflow/core/errors.hpp"
#include "io/checkpoint/store.hpp"
#include "io/files.hpp"
#include "io/hdf5/hdf5.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

const std::string lock_name = "lock";
const std::string embedded_group = "checkpoint";
const std::string embedded_work = "work";

constexpr std::size_t rows_at_once = 4096;

bool is_work(const fs::path& file) {
  const std::string name = file.filename().string();
  return file.extension() != ".partial" &&
         (name.starts_with("work.") || name.starts_with("state.") || name.starts_with("point."));
}

/// Only files that a run has made are ever removed.
template <class Predicate>
void remove_files(const fs::path& folder, Predicate is_doomed) {
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    if (is_doomed(file)) fs::remove(file, ignored);
  }
}

bool is_partial(const fs::path& file) { return file.extension() == ".partial"; }

OpenFile lock_folder(const fs::path& folder, const fs::path& result, double patience) {
  for (const Stopwatch waited; waited.seconds() < patience;) {
    try {
      fs::create_directory(folder);
      OpenFile lock(folder / lock_name, O_RDWR | O_CREAT);
      if (lock.try_lock()) return lock;
    } catch (const std::system_error& error) {
      // A run that was just ending has removed the folder.
      if (error.code() == std::errc::no_such_file_or_directory) continue;
      const std::string message = fmt::format("{}: cannot keep checkpoints there: {}",
                                              folder.string(), error.code().message());
      if (error.code() == std::errc::no_space_on_device) throw std::runtime_error(message);
      throw InputError(message);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  throw InputError(result.string() +
                   ": another run is writing it; wait for that, or give -o for another name");
}

}  // namespace

struct CheckpointFolder::State {
  Communicator comm;
  fs::path path;
  std::optional<OpenFile> lock{};  ///< On rank 0.
  std::string label{};
  std::unique_ptr<Store> store{};

  /// The label goes first, since work without one counts for nothing.
  void drop_work() const {
    std::error_code ignored;
    fs::remove(path / label_name, ignored);
    remove_files(path, is_work);
  }
};

fs::path CheckpointFolder::path_for(const fs::path& result) {
  std::error_code ignored;
  const bool is_link = fs::is_symlink(result, ignored) && fs::exists(result, ignored);
  return (is_link ? fs::canonical(result) : result).string() + ".checkpoint";
}

CheckpointFolder::CheckpointFolder(const Communicator& comm, const fs::path& result,
                                   double patience)
    : state_(std::make_unique<State>(State{comm, path_for(result)})) {
  State& state = *state_;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    state.lock.emplace(lock_folder(state.path, result, patience));
    remove_files(state.path, is_partial);
    state.label = read_file(state.path / label_name).value_or("");
    if (state.label.empty()) state.drop_work();
  });
  state.label = comm.broadcast(state.label);
}

CheckpointFolder::~CheckpointFolder() {
  if (state_->label.empty()) remove();
}

const fs::path& CheckpointFolder::path() const { return state_->path; }
const std::string& CheckpointFolder::label() const { return state_->label; }

bool CheckpointFolder::has_work() const {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(path(), ignored), is_work);
}

void CheckpointFolder::clear() {
  if (state_->lock) state_->drop_work();
  state_->label.clear();
}

void CheckpointFolder::extract_work(const fs::path& result) {
  state_->comm.agree([&] {
    if (!state_->lock) return;
    const hdf5::Handle file = hdf5::open_file(result);
    if (!hdf5::has_child(file, embedded_group)) return;
    const hdf5::Handle work =
        hdf5::open_child(hdf5::open_child(file, embedded_group), embedded_work);
    const std::vector<std::size_t> shape = hdf5::shape_of(work);
    const std::size_t size = shape.at(0) * shape.at(1);
    const std::size_t step = rows_at_once * shape[1];
    const OpenFile journal(new_journal(path(), 0), O_WRONLY | O_CREAT);
    for (std::size_t at = 0; at < size; at += step) {
      journal.write(at, hdf5::read_bytes(work, at, std::min(step, size - at)));
    }
  });
}

Checkpoint CheckpointFolder::start(const std::string& label, const CheckpointOptions& options) {
  State& state = *state_;
  state.comm.agree([&] {
    if (!state.lock || label == state.label) return;
    // A quick run never waits for the disk. Work that is there already must not lose its label.
    replace_file(state.path / label_name, label, has_work());
  });
  state.label = label;
  state.store = std::make_unique<Store>(state.comm, state.path, options);
  return Checkpoint(*state.store);
}

void CheckpointFolder::flush() {
  if (state_->store) state_->store->flush(true);
}

void CheckpointFolder::try_flush() noexcept {
  try {
    flush();
  } catch (const std::exception&) {
    return;  // The last checkpoint stands.
  }
}

void CheckpointFolder::discard_own_states() { state_->store->discard_own_states(); }

void CheckpointFolder::embed_work(ResultFile& result) {
  const Communicator& comm = state_->comm;
  comm.agree([&] { state_->store->flush(false); });
  std::vector<fs::path> journals;
  comm.agree([&] {
    if (comm.rank() == 0) journals = list_journals(path());
  });
  result.embed(embedded_group, embedded_work, journals);
}

void CheckpointFolder::remove() {
  State& state = *state_;
  state.store.reset();
  if (!state.lock) return;
  state.drop_work();
  remove_files(state.path, is_partial);
  std::error_code ignored;
  fs::remove(state.path / lock_name, ignored);
  state.lock.reset();  // NFS keeps an open file in the folder.
  fs::remove(state.path, ignored);
}

}  // namespace fisherflow
