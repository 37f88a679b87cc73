#include "fisherflow/io/result_file.hpp"

#include <gmock/gmock.h>
#include <hdf5.h>
#include <hdf5_hl.h>
#include <unistd.h>

#include <fstream>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/case.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class ParallelResultFile : public testing::Test {
 protected:
  ParallelResultFile() {
    fs::create_directories(folder);
    wait_for_all();
  }
  ~ParallelResultFile() override {
    wait_for_all();
    if (comm.rank() == 0) fs::remove_all(folder);
    wait_for_all();
  }

  void wait_for_all() const { MPI_Barrier(comm.raw()); }

  void put_other_file() const {
    if (comm.rank() == 0) std::ofstream(path) << "earlier work";
    wait_for_all();
  }

  [[nodiscard]] long files() const {
    wait_for_all();
    const long count = std::distance(fs::directory_iterator(folder), {});
    wait_for_all();
    return count;
  }

  [[nodiscard]] std::vector<double> read(const char* dataset, std::size_t size) const {
    std::vector<double> values(size);
    const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    EXPECT_GE(H5LTread_dataset_double(file, dataset, values.data()), 0) << dataset;
    H5Fclose(file);
    return values;
  }

  Communicator comm = Communicator::world();
  fs::path folder =
      fs::temp_directory_path() / ("fisherflow-" + comm.all_gather(std::to_string(getpid()))[0]);
  fs::path path = folder / "a: result.h5";
};

TEST_F(ParallelResultFile, JoinsUnevenSharesAndLeavesTheRestNaN) {
  ResultFile file(comm, path, false);
  file.write("/", Record{"grid", {}, {{"time", {{"time", 2}}, std::vector{0.0, 1.0}}}});
  // The last rank has one value, rank 0 has the others, and any between them have none.
  const std::vector<double> row{1.0, 2.0, 3.0};
  const std::size_t begin = comm.rank() == 0 ? 0 : 2;
  const std::size_t end = comm.rank() == comm.size() - 1 ? 3 : 2;
  file.write("/grid", Block{"density",
                            {{"time", 2}, {"x", 3}},
                            {1, begin},
                            {1, end - begin},
                            std::span(row).subspan(begin, end - begin)});
  file.publish({{"case", std::string(100'000, '#')}});
  const auto nan = testing::IsNan();
  EXPECT_THAT(read("/grid/density", 6), ElementsAre(nan, nan, nan, 1.0, 2.0, 3.0));
  EXPECT_EQ(files(), 1);
}

TEST_F(ParallelResultFile, KeepsAnyNameApartAndCopiesCoordinatesDown) {
  Record child{"child"};
  for (const char* name : {"a/b", "a%2Fb", ".", "50%"}) {
    const auto index = static_cast<double>(child.datasets.size());
    child.datasets.push_back({name, {{"time", 1}}, std::vector{index}});
  }
  ResultFile file(comm, path, false);
  file.write("/new", Record{"group", {}, {{"time", {{"time", 1}}, std::vector{7.0}}}, {child}});
  file.publish({{"status", "complete"}});
  EXPECT_THAT(read("/new/group/child/time", 1), ElementsAre(7));
  EXPECT_THAT(read("/new/group/child/a%2Fb", 1), ElementsAre(0));
  EXPECT_THAT(read("/new/group/child/a%252Fb", 1), ElementsAre(1));
  EXPECT_THAT(read("/new/group/child/%2E", 1), ElementsAre(2));
  EXPECT_THAT(read("/new/group/child/50%", 1), ElementsAre(3));
}

TEST_F(ParallelResultFile, RefusesABadPathBeforeAnyWork) {
  const auto opening = [&](const fs::path& where, bool overwrite) {
    return [=, this] { ResultFile(comm, where, overwrite); };
  };
  EXPECT_THAT(opening(folder / "none" / "a.h5", true),
              ThrowsMessage<InputError>(HasSubstr("No such file or directory")));
  EXPECT_THAT(opening(folder, true), ThrowsMessage<InputError>(HasSubstr("not a plain file")));
  put_other_file();
  EXPECT_THAT(opening(path, false), ThrowsMessage<InputError>(HasSubstr("--overwrite")));
}

TEST_F(ParallelResultFile, KeepsBothResultsOfARace) {
  {
    ResultFile file(comm, path, false);
    put_other_file();
    const auto publishing = [&] { file.publish({{"status", "complete"}}); };
    EXPECT_THAT(publishing, ThrowsMessage<InputError>(HasSubstr("is kept as")));
  }
  EXPECT_EQ(read_case_text(path), "earlier work");
  EXPECT_EQ(files(), 2);
}

TEST_F(ParallelResultFile, LeavesTheEarlierResultUnlessPublished) {
  put_other_file();
  ResultFile(comm, path, true).write("/", Record{"grid"});
  EXPECT_EQ(read_case_text(path), "earlier work");
  EXPECT_EQ(files(), 1);
}

}  // namespace
}  // namespace fisherflow
