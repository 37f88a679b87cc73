#include "fisherflow/core/task_pool.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>

#include "fisherflow/core/bytes.hpp"

namespace fisherflow {
namespace {

/// A count that any rank can advance by one-sided MPI, so that no rank is spent on handing out
/// work. Construction and destruction are collective.
class SharedCounter {
 public:
  SharedCounter(const Communicator& comm, std::uint64_t start) : local_(start) {
    if (comm.size() == 1) return;
    std::uint64_t* value = nullptr;
    MPI_Win_allocate(sizeof start, sizeof start, MPI_INFO_NULL, comm.raw(),
                     static_cast<void*>(&value), &window_);
    *value = start;
    MPI_Win_lock_all(0, window_);
    MPI_Win_sync(window_);
    MPI_Barrier(comm.raw());
  }
  SharedCounter(const SharedCounter&) = delete;
  SharedCounter& operator=(const SharedCounter&) = delete;
  ~SharedCounter() {
    if (window_ == MPI_WIN_NULL) return;
    MPI_Win_unlock_all(window_);
    MPI_Win_free(&window_);
  }

  /// For a rank that ends alone, and so cannot wait for the others to free the count.
  void abandon() { window_ = MPI_WIN_NULL; }

  /// Returns the count from before the addition.
  std::uint64_t add(std::uint64_t amount) {
    if (window_ == MPI_WIN_NULL) return (local_ += amount) - amount;
    std::uint64_t before = 0;
    MPI_Fetch_and_op(&amount, &before, MPI_UINT64_T, 0, 0, MPI_SUM, window_);
    MPI_Win_flush(0, window_);
    return before;
  }

 private:
  std::uint64_t local_;
  MPI_Win window_ = MPI_WIN_NULL;
};

using NumberedResults = std::vector<std::pair<std::size_t, std::string>>;

}  // namespace

std::vector<std::string> share_tasks(const Communicator& comm, std::span<const double> costs,
                                     const Task& task) {
  const std::size_t count = costs.size();
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return costs[i]; });

  // Each rank's first task is fixed, so rank 0, which reports progress, has the longest.
  SharedCounter taken(comm, comm.size());
  NumberedResults own;
  const auto work = [&] {
    try {
      for (std::size_t turn = comm.rank(); turn < count; turn = taken.add(1)) {
        own.emplace_back(order[turn], task(order[turn]));
      }
    } catch (...) {
      taken.add(count);
      throw;
    }
  };
  try {
    comm.agree(work);
  } catch (const LoneFailure&) {
    taken.abandon();
    throw;
  }
  std::vector<std::string> results(count);
  const auto take = [&](NumberedResults& some) {
    for (auto& [number, result] : some) results[number] = std::move(result);
  };
  if (comm.size() == 1) {
    take(own);
    return results;
  }
  for (const std::string& part : comm.all_gather(pack_bytes(std::exchange(own, {})))) {
    NumberedResults theirs;
    unpack_bytes(part, theirs);
    take(theirs);
  }
  return results;
}

std::vector<std::string> share_tasks(const Communicator& comm, std::span<const double> costs,
                                     const Task& task, const Checkpoint& checkpoint,
                                     const std::function<std::string(std::size_t)>& name) {
  return share_tasks(comm, costs, [&](std::size_t number) {
    return checkpoint.once(Communicator::self(), name ? name(number) : std::to_string(number),
                           [&] { return task(number); });
  });
}

}  // namespace fisherflow
