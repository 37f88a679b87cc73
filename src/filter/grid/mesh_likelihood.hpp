#pragma once

#include <map>
#include <span>
#include <vector>

#include "filter/grid/mesh.hpp"
#include "filter/moment/sensing.hpp"

namespace fisherflow {

/// The likelihood of data on the nodes of one pair of meshes of one state. Counts and other whole
/// numbers recur, so theirs are kept if the sensors are free of time.
class MeshLikelihood {
 public:
  struct Factors {
    double log_scale = 0.0;      ///< The largest log-likelihood.
    std::vector<double> values;  ///< The likelihood over that: on the mesh, and then on its twin.
  };

  /// @param samples  how many points of each cell are averaged. More than one give a likelihood
  ///                 that jumps order 2 in place of 1, but no more than that to a smooth one.
  MeshLikelihood(const ObservationModel& observation, const MeshPair& pair,
                 std::size_t samples = 1);

  /// The result lasts until the next call.
  [[nodiscard]] const Factors& operator()(const Datum& datum);

 private:
  moment::Sensing sensing_;
  bool is_free_of_time_;
  std::size_t count_;  ///< Of the nodes, padded.
  std::size_t samples_;
  moment::Rows points_;
  std::vector<double> logs_;
  Factors latest_;
  std::vector<double> key_;
  std::map<std::vector<double>, Factors> kept_;
};

}  // namespace fisherflow
