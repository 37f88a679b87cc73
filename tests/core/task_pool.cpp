#include "fisherflow/core/task_pool.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

TEST(ParallelTaskPool, RunsEachTaskOnceCostliestFirstAndTellsEveryRank) {
  const Communicator comm = Communicator::world();
  const std::vector<double> costs{1, 7, 3, 9, 2, 8, 4};
  std::vector<double> started;
  const auto results = share_tasks(comm, costs, [&](std::size_t number) {
    started.push_back(costs[number]);
    return std::string(number, '\0');
  });
  EXPECT_TRUE(std::ranges::is_sorted(started, std::greater{}));
  EXPECT_EQ(comm.sum(static_cast<double>(started.size())), 7.0);
  ASSERT_EQ(results.size(), costs.size());
  for (std::size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i], std::string(i, '\0'));
}

TEST(ParallelTaskPool, AcceptsNoTasks) {
  EXPECT_TRUE(share_tasks(Communicator::world(), {}, [](std::size_t) { return "x"; }).empty());
}

TEST(ParallelTaskPool, ThrowsOneTasksErrorOnEveryRank) {
  const auto run = [] {
    return share_tasks(Communicator::world(), std::vector<double>(9), [](std::size_t number) {
      return number == 4 ? throw InputError("task 4") : "done";
    });
  };
  EXPECT_THAT(run, testing::ThrowsMessage<InputError>(testing::StrEq("task 4")));
}

}  // namespace
}  // namespace fisherflow
