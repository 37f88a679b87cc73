// For inputs.py: writing FILE SERIES TIMES POINTS writes a result with that many series over time
// and a field of times by points, and prints the seconds that this takes.
#include <fmt/format.h>

#include <numeric>
#include <string>

#include "../timing.hpp"
#include "fisherflow/io/result_file.hpp"
#include "fisherflow/run/runtime.hpp"

int main(int count, char** words) {
  using namespace fisherflow;
  if (count != 5) return 2;
  const Runtime runtime;
  const Dimension time{"time", std::stoul(words[3])};
  const Dimension axis{"x", std::stoul(words[4])};
  const auto ramp = [](std::size_t size) {
    std::vector<double> values(size);
    std::iota(values.begin(), values.end(), 0.0);
    return values;
  };
  const std::vector<double> row = ramp(axis.size);
  Record record{"grid", {}, {{"time", {time}, ramp(time.size)}, {"x", {axis}, row}}};
  for (std::size_t k = 0; k < std::stoul(words[2]); ++k) {
    record.datasets.push_back({fmt::format("series_{}", k), {time}, ramp(time.size)});
  }
  const auto write = [&] {
    std::filesystem::remove(words[1]);
    ResultFile file(Communicator::world(), words[1], true);
    file.write("/", record);
    for (std::size_t k = 0; k < time.size; ++k) {
      file.write("/grid", Block{"density", {time, axis}, {k, 0}, {1, axis.size}, row});
    }
    file.publish({});
  };
  write();  // Pages that a virtual machine has never touched cost ten times as much.
  fmt::print("{}\n", best_seconds(write, 0.2));
}
