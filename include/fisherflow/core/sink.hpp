#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/record.hpp"

namespace fisherflow {

/// One rank's rectangular share of a dataset that no rank holds whole. The share may be empty.
struct Block {
  std::string name;
  std::vector<Dimension> dimensions;  ///< Of the whole dataset.
  std::vector<std::size_t> offset;
  std::vector<std::size_t> count;
  std::span<const double> values;  ///< Row-major over `count`.
  bool integers = false;  ///< Whether the dataset holds whole numbers. They are -1 until written.
};

/// Where solvers put their results. Both calls are collective.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Writes `record`, the same on every rank, into the group at `parent` ("/" is the root).
  virtual void write(const std::string& parent, const Record& record) = 0;

  /// Writes into a dataset of the group at `group`, and creates that dataset at the first call.
  /// The group's record, with the coordinates of the block's dimensions, is written first.
  virtual void write(const std::string& group, const Block& block) = 0;
};

}  // namespace fisherflow
