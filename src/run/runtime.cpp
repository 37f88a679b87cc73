#include "fisherflow/run/runtime.hpp"

#include <slepcsys.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/petsc.hpp"
#include "fisherflow/core/stopwatch.hpp"

// Null unless the BLAS is OpenBLAS, which reads its environment before main.
extern "C" [[gnu::weak]] void openblas_set_num_threads(int);

namespace fisherflow {
namespace {

bool has_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// A lone process needs no daemon, network or devices, and looking for them takes Open MPI longer
/// than a small case takes to solve. The user's own settings win.
void prepare_lone_start() {
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  // Isolated processes all have one job number, and would race for its session folder.
  setenv("OMPI_MCA_orte_create_session_dirs", "0", 0);
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self", 0);
  setenv("HWLOC_COMPONENTS", "-opencl,-gl,-cuda,-nvml,-rsmi,-levelzero,-pci,-linuxio", 0);
  setenv("UCX_MEM_EVENTS", "no", 0);
}

}  // namespace

Runtime::Runtime() {
  setenv("OMP_NUM_THREADS", "1", 1);
  if (openblas_set_num_threads != nullptr) openblas_set_num_threads(1);
  // A write past the limit on file size then fails as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  if (!has_launcher()) prepare_lone_start();
  int support = 0;  // Other threads only watch the clock and write files.
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &support);
  MPI_Comm_dup(MPI_COMM_WORLD, &failures_);
}

Runtime::~Runtime() {
  if (has_petsc_) static_cast<void>(SlepcFinalize());
  MPI_Comm_free(&failures_);
  MPI_Finalize();
}

void Runtime::start_petsc(const std::vector<std::string>& options) {
  petsc_options_ = {"fisherflow", "-no_signal_handler"};
  petsc_options_.insert(petsc_options_.end(), options.begin(), options.end());
  for (std::string& option : petsc_options_) petsc_arguments_.push_back(option.data());
  int count = static_cast<int>(petsc_arguments_.size());
  petsc_arguments_.push_back(nullptr);
  char** arguments = petsc_arguments_.data();
  // Errors come back as codes, and are printed once, as ours are.
  check(PetscPushErrorHandler(PetscReturnErrorHandler, nullptr));
  if (SlepcInitialize(&count, &arguments, nullptr, nullptr) != 0) {
    throw InputError("PETSc cannot start with the options after --");
  }
  has_petsc_ = true;
}

std::vector<std::string> Runtime::unused_petsc_options() const {
  PetscInt count = 0;
  char** names = nullptr;
  check(PetscOptionsLeftGet(nullptr, &count, &names, nullptr));
  std::vector<std::string> unused;
  for (PetscInt i = 0; i < count; ++i) {
    const std::string option = std::string("-") + names[i];
    if (std::ranges::find(petsc_options_, option) != petsc_options_.end()) unused.push_back(option);
  }
  check(PetscOptionsLeftRestore(nullptr, &count, &names, nullptr));
  return unused;
}

bool Runtime::all_ranks_failed() const {
  // Higher ranks wait longer, so that if several fail, the lowest reports and ends the others.
  const double patience = 5.0 + std::min(0.5 * Communicator(failures_).rank(), 5.0);
  MPI_Request arrival = MPI_REQUEST_NULL;
  MPI_Ibarrier(failures_, &arrival);
  for (const Stopwatch waited; waited.seconds() < patience;) {
    int all_arrived = 0;
    MPI_Test(&arrival, &all_arrived, MPI_STATUS_IGNORE);
    if (all_arrived != 0) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

}  // namespace fisherflow
