// Runs that are stopped again and again must do no work twice, and end as an unbroken one does.
#include <gtest/gtest.h>
#include <petscsys.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "fisherflow/core/petsc.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/io/checkpoint_folder.hpp"
#include "support/cases.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

class ParallelCheckpoint : public testing::Test {
 protected:
  using Work = std::function<void(const Communicator&, const Progress&, const Checkpoint&)>;

  void TearDown() override {
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_.rank() == 0) fs::remove_all(folder());
    MPI_Barrier(MPI_COMM_WORLD);
  }

  [[nodiscard]] fs::path folder() const { return CheckpointFolder::path_for(result_); }

  /// Runs `work` until rank 0 has made `steps` calls of the progress. True if it finished.
  bool run_for(const Communicator& comm, int steps, const Work& work) {
    StopRequest stop;
    CheckpointFolder place(comm, result_);
    const Progress progress = [&](std::string_view /*stage*/, double /*fraction*/) {
      ++steps_;
      if (--steps <= 0 && comm.rank() == 0) stop.is_made = true;
    };
    bool is_finished = true;
    try {
      work(comm, progress, place.start("label", {.stop = &stop}));
    } catch (const Stopped&) {
      is_finished = false;
    }
    comm.agree([&] { place.flush(); });
    return is_finished;
  }

  /// Every second piece runs on one rank. The last runs on all.
  /// @return how many pieces it took
  int run_in_pieces(int steps, const Work& work) {
    int pieces = 1;
    for (; !run_for(world_, steps, work); pieces += 2) {
      if (world_.rank() == 0) run_for(Communicator::self(), steps, work);
      MPI_Barrier(MPI_COMM_WORLD);
    }
    return pieces;
  }

  void expect_same_grid(const std::string& name, const std::vector<std::string>& overrides);

  Communicator world_ = Communicator::world();
  fs::path result_ =
      world_.broadcast(fs::temp_directory_path() / ("fisherflow" + std::to_string(getpid())));
  int steps_ = 0;
};

/// Numbers that depend on every node of every output, and on the modes.
std::vector<double> digest_of(const Communicator& comm, const GridSolution& solution) {
  struct Summing : Sink {
    std::vector<double> sums;
    void write(const std::string& /*parent*/, const Record& /*record*/) override {}
    void write(const std::string& /*group*/, const Block& block) override {
      sums.push_back(0.0);
      for (const double value : block.values) sums.back() += std::abs(value);
    }
  } sink;
  solution.write(sink);
  solution.replay([&](const GridSnapshot& snapshot) {
    for (const DensityShare* share : {&snapshot.fine, &snapshot.coarse}) {
      sink.sums.push_back(0.0);
      for (std::size_t k = 0; k < share->density.size(); ++k) {
        sink.sums.back() += share->weights[k] * share->density[k] * std::cos(share->points(0, k));
      }
    }
  });
  comm.sum_in_place(sink.sums);
  for (const GridReport& report : solution.reports()) sink.sums.push_back(report.summary.mass);
  return sink.sums;
}

void ParallelCheckpoint::expect_same_grid(const std::string& name,
                                          const std::vector<std::string>& overrides) {
  const fs::path path = shipped_case_path(name);
  const Case input = parse_case(read_case_text(path), path, overrides);
  const Problem problem = make_problem(input);
  int steps = 0;
  const GridSolution unbroken(world_, problem, input.grid,
                              [&](std::string_view /*stage*/, double /*fraction*/) { ++steps; });
  ASSERT_EQ(unbroken.failure(), "");
  steps = static_cast<int>(world_.max(steps));
  std::vector<double> resumed;
  const int pieces = run_in_pieces(
      steps / 4 + 1,
      [&](const Communicator& comm, const Progress& progress, const Checkpoint& checkpoint) {
        resumed = digest_of(comm, GridSolution(comm, problem, input.grid, progress, checkpoint));
      });
  EXPECT_GE(pieces, 3);
  // After a restart a stepper must find its pace again.
  EXPECT_LE(steps_, 1.5 * steps);
  const std::vector<double> expected = digest_of(world_, unbroken);
  ASSERT_EQ(resumed.size(), expected.size());
  for (std::size_t k = 0; k < expected.size(); ++k) {
    EXPECT_NEAR(resumed[k], expected[k], 1e-6 * (1.0 + std::abs(expected[k]))) << k;
  }
}

TEST_F(ParallelCheckpoint, GridGoesOnThroughItsTrials) { expect_same_grid("double_well", {}); }

TEST_F(ParallelCheckpoint, GridKeepsWhatItsWallsHaveAbsorbed) {
  expect_same_grid("first_passage", {});
}

TEST_F(ParallelCheckpoint, GridGoesOnWithCoefficientsThatChange) {
  expect_same_grid("double_well", {"model.drift=x - x^3 + sin(3*t)", "time.outputs=2"});
}

TEST_F(ParallelCheckpoint, GridKeepsItsModes) {
  expect_same_grid("double_well", {"time.end=inf", "time.outputs=[1, 2]", "grid.modes=2"});
}

TEST_F(ParallelCheckpoint, GridGoesOnWithPetscsStepper) {
  check(PetscOptionsSetValue(nullptr, "-ts_type", "arkimex"));
  expect_same_grid("double_well", {"time.outputs=2", "grid.points=[60]"});
  check(PetscOptionsClearValue(nullptr, "-ts_type"));
}

TEST_F(ParallelCheckpoint, GridStreamsFramesThatMemoryCannotHold) {
  expect_same_grid("rotated_wells", {"grid.points=[24, 22, 20]", "time.end=0.2", "time.outputs=16",
                                     "grid.memory=0.02", "grid.density=true"});
}

TEST_F(ParallelCheckpoint, PathsEndBitForBit) {
  const Problem problem = shipped_problem("first_passage", {"time.outputs=2"});
  const SampleOptions options{.paths = 12'000};
  const auto bytes_of = [&](SampleResult result) {
    result.compute_seconds = 0.0;
    return to_bytes(sample_record(problem, options, result));
  };
  std::string resumed;
  const int pieces = run_in_pieces(
      1, [&](const Communicator& comm, const Progress& progress, const Checkpoint& checkpoint) {
        resumed = bytes_of(sample_paths(comm, problem, options, progress, checkpoint));
      });
  EXPECT_GE(pieces, 3);
  EXPECT_EQ(resumed, bytes_of(sample_paths(world_, problem, options)));
}

TEST_F(ParallelCheckpoint, NoTaskRunsTwice) {
  std::vector<double> runs(40);
  std::vector<std::string> results;
  run_in_pieces(3, [&](const Communicator& comm, const Progress& progress, const Checkpoint& kept) {
    const Task task = [&](std::size_t number) {
      progress("", 0.0);
      runs[number] += 1.0;
      return std::string(number, 'x');
    };
    results = share_tasks(comm, std::vector(runs.size(), 1.0), task, kept);
  });
  world_.sum_in_place(runs);
  for (std::size_t number = 0; number < runs.size(); ++number) {
    EXPECT_EQ(runs[number], 1.0);
    EXPECT_EQ(results[number], std::string(number, 'x'));
  }
}

using Journal = ParallelCheckpoint;

TEST_F(Journal, LosesOnlyWhatFollowsACutOrAFlaw) {
  const std::vector<std::string> names{"a", "b", "c"};
  const auto read_all = [&](bool keeps) {
    CheckpointFolder place(world_, result_);
    const Checkpoint checkpoint = place.start("label", {});
    std::string found;
    for (const std::string& name : names) {
      if (keeps) checkpoint.keep(name, name + name);
      found += checkpoint.find(name).value_or("");
    }
    place.flush();
    return found;
  };
  read_all(true);
  fs::path journal;
  for (const fs::path& file : fs::directory_iterator(folder())) {
    if (file.filename().string().starts_with("work.")) journal = file;
  }
  const std::string whole(std::istreambuf_iterator<char>(std::ifstream(journal).rdbuf()), {});
  for (std::size_t at = 0; at < whole.size(); ++at) {
    const std::string sound = std::string("aabbcc").substr(0, 2 * (3 * at / whole.size()));
    std::string flawed = whole;
    flawed[at] ^= 0x10;
    for (const std::string& bytes : {whole.substr(0, at), flawed}) {
      std::ofstream(journal) << bytes;
      EXPECT_EQ(read_all(false), sound) << at;
    }
  }
}

TEST_F(Journal, RefusesOneNameForTwoPiecesOfWork) {
  CheckpointFolder place(world_, result_);
  const Checkpoint checkpoint = place.start("label", {});
  checkpoint.within("a").keep("b/c", "");
  checkpoint.within("a/b").keep("c", "");
  EXPECT_THROW(checkpoint.within("a").keep("b/c", ""), std::logic_error);
}

}  // namespace
}  // namespace fisherflow
