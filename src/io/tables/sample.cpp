#include <limits>

#include "io/tables/tables.hpp"

namespace fisherflow {

std::vector<KeyTable> sample_keys() {
  // clang-format off
  return {
  {"sample", "For sample.", {
    {"paths", "count", "100000", "how many paths to simulate"},
    {"seed", "count", "1", "with a path's number, fixes its random stream"},
    {"step", "number", "", "the longest time step; if unset, its bias stays below the standard error"},
    {"drift", "text", R"("model")", "or designed: that of the SDE whose law is the last family member's density"}}},
  };
  // clang-format on
}

SampleOptions read_sample(const CaseSource& source) {
  const Section section = Section::of(source.root, "sample");
  const Names& names = source.names;
  SampleOptions sample{
      .paths = names.count(section.get("paths"), min_paths, max_paths),
      .seed = names.count(section.get("seed"), 0, std::numeric_limits<std::int64_t>::max())};
  if (const Value* step = section.find("step")) sample.step = names.positive_number(*step);
  sample.is_designed = section.get("drift").choice({"model", "designed"}) == 1;
  return sample;
}

}  // namespace fisherflow
