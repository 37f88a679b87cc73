#include "fisherflow/core/communicator.hpp"

#include <algorithm>
#include <numeric>
#include <thread>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"

namespace fisherflow {
namespace {

/// Seconds for which a rank that cannot go on waits for the others.
constexpr double patience = 3.0;

/// How a rank's share of some work ended.
enum class Ending { done, bad_input, numerical_failure, other_failure, stopped };

/// Whether any rank's work ended otherwise than `done`.
bool any_has_failed(const Communicator& comm, Ending ending, const std::string& message) {
  if (comm.size() == 1) return ending != Ending::done;
  // Static, since MPI keeps the address if the wait is given up.
  static int any = 0;
  any = ending == Ending::done ? 0 : 1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, comm.raw(), &request);
  const Stopwatch waited;
  for (int is_done = 0; ending == Ending::other_failure && is_done == 0;) {
    // Higher ranks wait longer, so that if several fail, one reports and ends the others.
    if (waited.seconds() > patience + std::min(0.5 * comm.rank(), patience)) {
      throw LoneFailure(message);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return any != 0;
}

}  // namespace

Communicator::Communicator(MPI_Comm raw) : raw_(raw) {
  MPI_Comm_rank(raw_, &rank_);
  MPI_Comm_size(raw_, &size_);
}

void Communicator::sum_in_place(std::span<double> values) const {
  if (size_ == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                raw_);
}

void Communicator::max_in_place(std::span<double> values) const {
  if (size_ == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                raw_);
}

double Communicator::sum(double value) const {
  sum_in_place({&value, 1});
  return value;
}

double Communicator::max(double value) const {
  max_in_place({&value, 1});
  return value;
}

std::vector<std::string> Communicator::all_gather(const std::string& bytes) const {
  const int length = static_cast<int>(bytes.size());
  std::vector<int> lengths(size_);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, raw_);
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(bytes.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(),
                 MPI_CHAR, raw_);
  std::vector<std::string> parts(size_);
  for (int r = 0; r < size_; ++r) parts[r] = joined.substr(starts[r], lengths[r]);
  return parts;
}

std::string Communicator::broadcast(std::string bytes) const {
  if (size_ == 1) return bytes;
  int length = static_cast<int>(bytes.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, raw_);
  bytes.resize(length);
  MPI_Bcast(bytes.data(), length, MPI_CHAR, 0, raw_);
  return bytes;
}

void Communicator::agree(const std::function<void()>& local_work) const {
  Ending ending = Ending::done;
  std::string message;
  const auto note = [&](Ending kind, const char* cause) {
    ending = kind;
    message = cause;
  };
  try {
    local_work();
  } catch (const InputError& error) {
    note(Ending::bad_input, error.what());
  } catch (const NumericalError& error) {
    note(Ending::numerical_failure, error.what());
  } catch (const LoneFailure&) {
    throw;
  } catch (const std::bad_alloc&) {
    note(Ending::other_failure, "out of memory");
  } catch (const std::exception& error) {
    note(Ending::other_failure, error.what());
  } catch (const Stopped&) {
    ending = Ending::stopped;
  }
  if (!any_has_failed(*this, ending, message)) return;
  for (const std::string& bytes : all_gather(pack_bytes(ending, message))) {
    unpack_bytes(bytes, ending, message);
    if (ending == Ending::bad_input) throw InputError(message);
    if (ending == Ending::numerical_failure) throw NumericalError(message);
    if (ending == Ending::other_failure) throw std::runtime_error(message);
  }
  throw Stopped();
}

}  // namespace fisherflow
