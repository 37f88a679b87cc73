#pragma once

#include <mpi.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace fisherflow {

/// One rank has failed, and the others are too busy to hear of it. All that is left is to end them.
class LoneFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A borrowed MPI communicator. All but the accessors are collective.
class Communicator {
 public:
  explicit Communicator(MPI_Comm raw);
  [[nodiscard]] static Communicator world() { return Communicator(MPI_COMM_WORLD); }
  [[nodiscard]] static Communicator self() { return Communicator(MPI_COMM_SELF); }

  [[nodiscard]] MPI_Comm raw() const { return raw_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  void sum_in_place(std::span<double> values) const;
  void max_in_place(std::span<double> values) const;
  [[nodiscard]] double sum(double value) const;
  [[nodiscard]] double max(double value) const;

  /// Every rank's bytes, in rank order.
  [[nodiscard]] std::vector<std::string> all_gather(const std::string& bytes) const;

  /// Rank 0's bytes.
  [[nodiscard]] std::string broadcast(std::string bytes) const;

  /// Runs `local_work`, which must not communicate. If it throws on any rank, all ranks throw the
  /// lowest such rank's error, so that none is left waiting in a later collective.
  /// @throws LoneFailure if the system fails this rank while others work on for seconds.
  void agree(const std::function<void()>& local_work) const;

 private:
  MPI_Comm raw_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace fisherflow
