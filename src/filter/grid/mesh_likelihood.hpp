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

  MeshLikelihood(const ObservationModel& observation, const MeshPair& pair);

  /// The result lasts until the next call.
  [[nodiscard]] const Factors& operator()(const Datum& datum);

 private:
  moment::Sensing sensing_;
  bool is_free_of_time_;
  std::size_t count_;
  moment::Rows points_;
  Factors latest_;
  std::vector<double> key_;
  std::map<std::vector<double>, Factors> kept_;
};

}  // namespace fisherflow
