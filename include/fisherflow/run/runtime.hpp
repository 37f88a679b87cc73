#pragma once

#include <mpi.h>

#include <string>
#include <vector>

namespace fisherflow {

/// MPI, PETSc and SLEPc, for the life of the program.
class Runtime {
 public:
  /// Starts MPI, and keeps BLAS to one thread.
  Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Collective.
  /// @throws InputError if PETSc refuses its options.
  void start_petsc(const std::vector<std::string>& options);

  /// Those options that nothing has read; a misspelt one is among them.
  [[nodiscard]] std::vector<std::string> unused_petsc_options() const;

  /// For a rank that has failed: whether all the others fail too within a few seconds.
  [[nodiscard]] bool all_ranks_failed() const;

 private:
  MPI_Comm failures_ = MPI_COMM_NULL;  ///< Apart from the collectives that others may be stuck in.
  std::vector<std::string> petsc_options_;
  std::vector<char*> petsc_arguments_;  ///< PETSc keeps these pointers.
  bool has_petsc_ = false;
};

}  // namespace fisherflow
