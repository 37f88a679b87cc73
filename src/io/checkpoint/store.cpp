#include "io/checkpoint/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/digest.hpp"
#include "io/checkpoint/state_file.hpp"
#include "io/files.hpp"
#include "io/hdf5/hdf5.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

constexpr double default_interval = 60.0;

/// By default, a run computes for at least this many times as long as it takes to save.
constexpr double work_per_save = 100.0;

/// More would take a good part of the second that is left after SIGTERM.
constexpr std::size_t most_waiting_bytes = 8'000'000;

constexpr std::chrono::milliseconds flusher_nap(50);

std::string state_file_name(const std::string& name) { return "state." + digest(name) + ".h5"; }

template <class Read>
auto read_state(const fs::path& path, const Read& read) {
  try {
    return read(path);
  } catch (const hdf5::Failure& failure) {
    throw std::runtime_error(
        fmt::format("cannot read {}: {}; to start afresh, give --overwrite without --resume",
                    path.string(), hdf5::Failure::cause_of(failure)));
  }
}

/// Tells whoever has asked for a stop that waiting is worth while.
class SaveUnderWay {
 public:
  explicit SaveUnderWay(StopRequest& stop) : stop_(stop) { ++stop_.saves_under_way; }
  SaveUnderWay(const SaveUnderWay&) = delete;
  SaveUnderWay& operator=(const SaveUnderWay&) = delete;
  ~SaveUnderWay() { --stop_.saves_under_way; }

 private:
  StopRequest& stop_;
};

}  // namespace

std::vector<fs::path> list_journals(const fs::path& folder) {
  std::vector<fs::path> journals;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (file.filename().string().starts_with("work.")) journals.push_back(file);
  }
  std::ranges::sort(journals);
  return journals;
}

fs::path new_journal(const fs::path& folder, int rank) {
  return folder / fmt::format("work.{:08x}.{}", std::random_device()(), rank);
}

CheckpointFolder::Store::Store(const Communicator& comm, fs::path folder,
                               const CheckpointOptions& options)
    : folder_(std::move(folder)),
      interval_(options.interval),
      stop_(options.stop != nullptr ? *options.stop : unasked_),
      next_save_(interval_.value_or(default_interval)),
      must_sync_label_(comm.rank() == 0),
      journal_(new_journal(folder_, comm.rank())) {
  read_index(comm);
  flusher_ = std::jthread([this](const std::stop_token& end) { flush_at_intervals(end); });
}

void CheckpointFolder::Store::read_index(const Communicator& comm) {
  std::vector<std::pair<std::string, Place>> work;
  std::vector<std::string> states;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    for (const fs::path& journal : list_journals(folder_)) {
      for (JournalEntry& entry : recover_journal(journal)) {
        work.emplace_back(std::move(entry.name), Place{journals_.size(), entry.offset, entry.size});
      }
      journals_.push_back(journal.string());
    }
    for (const fs::path& file : fs::directory_iterator(folder_)) {
      if (file.extension() == ".h5") states.push_back(file.filename().string());
    }
  });
  unpack_bytes(comm.broadcast(pack_bytes(journals_, work, states)), journals_, work, states);
  work_.insert(work.begin(), work.end());
  states_.insert(states.begin(), states.end());
}

void CheckpointFolder::Store::flush_at_intervals(const std::stop_token& end) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  Stopwatch since_flush;
  while (!alarm.wait_for(lock, end, flusher_nap, [&] { return end.stop_requested(); })) {
    if (!stop_.is_made && since_flush.seconds() < interval_.value_or(default_interval)) continue;
    since_flush = {};
    try {
      flush(true);
    } catch (const std::exception&) {
      flush_has_failed_ = true;  // The main thread tries again, and reports it.
    }
  }
}

void CheckpointFolder::Store::flush(bool durable) {
  const SaveUnderWay guard(stop_);
  if (durable && must_sync_label_.exchange(false)) sync_file(folder_ / label_name);
  journal_.flush(durable);
}

void CheckpointFolder::Store::discard_own_states() {
  std::error_code ignored;
  for (const std::string& file : std::exchange(own_states_, {}))
    fs::remove(folder_ / file, ignored);
}

std::optional<std::string> CheckpointFolder::Store::find(const std::string& name) {
  if (const auto found = work_.find(name); found != work_.end()) {
    const Place& place = found->second;
    return OpenFile(journals_[place.journal], O_RDONLY).read(place.offset, place.size);
  }
  if (states_.empty() || !states_.contains(state_file_name(name))) return std::nullopt;
  return read_state(folder_ / state_file_name(name), read_state_bytes);
}

void CheckpointFolder::Store::keep(const std::string& name, std::string bytes) {
  if (!kept_names_.insert(name).second) {
    throw std::logic_error("two pieces of work have the checkpoint's name " + name);
  }
  journal_.add(name, bytes);
  if (flush_has_failed_.exchange(false) || journal_.waiting_bytes() > most_waiting_bytes) {
    flush(false);
  }
}

void CheckpointFolder::Store::save(const Communicator& comm, const std::string& name,
                                   const std::string& bytes, std::span<const Block> fields) {
  const SaveUnderWay guard(stop_);
  const Stopwatch cost;
  // A state may rest on work that was finished before it.
  comm.agree([&] { flush(true); });
  try {
    write_state(comm, folder_ / state_file_name(name), bytes, fields);
  } catch (const LoneFailure&) {
    throw;
  } catch (const std::runtime_error& failure) {
    throw std::runtime_error(fmt::format("cannot write a checkpoint in {}: {}", folder_.string(),
                                         hdf5::Failure::cause_of(failure)));
  }
  if (comm.rank() == 0) own_states_.insert(state_file_name(name));
  if (bytes.empty()) return;
  next_save_ = age_.seconds() +
               interval_.value_or(std::max(default_interval, work_per_save * cost.seconds()));
}

std::vector<double> CheckpointFolder::Store::load(const Communicator& comm, const std::string& name,
                                                  const Block& share) {
  std::vector<double> values;
  comm.agree([&] {
    values = read_state(folder_ / state_file_name(name),
                        [&](const fs::path& path) { return read_state_field(path, share); });
  });
  return values;
}

void CheckpointFolder::Store::discard(const Communicator& comm, const std::string& name) {
  const std::string file = state_file_name(name);
  states_.erase(file);
  // No rank may still be reading it, and the work that replaces it must be safe first.
  if (comm.max(comm.rank() == 0 && fs::exists(folder_ / file) ? 1.0 : 0.0) == 0.0) return;
  comm.agree([&] { flush(true); });
  std::error_code ignored;
  if (comm.rank() == 0) fs::remove(folder_ / file, ignored);
}

}  // namespace fisherflow
