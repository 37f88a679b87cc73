#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/grid/layout.hpp"

namespace fisherflow {

/// The masses at one output time, as row-major arrays of a rank's nodes.
struct MassFrame {
  std::vector<double> fine;
  std::vector<double> coarse;
  double error_factor = 1.0;
};

/// This rank's share of a dataset over the axes, without values.
[[nodiscard]] Block grid_share(std::string name, const Model& model, const Layout& layout);

/// That share with values, at one index of a leading dimension if given.
[[nodiscard]] Block filled(Block share, std::span<const double> values,
                           const std::optional<Dimension>& leading = {}, std::size_t index = 0);

/// The frames of one trial: in memory, in closed and numbered segments of the checkpoint, or both.
/// All but the accessors are collective.
class Frames {
 public:
  enum class Place { nowhere, memory, disk };

  Frames(const Communicator& comm, Checkpoint checkpoint, Place place)
      : comm_(comm), checkpoint_(std::move(checkpoint)), place_(place) {}

  /// Call it before all else.
  void set_shares(const Model& model, const Layout& fine, const Layout& coarse);

  [[nodiscard]] bool are_wanted() const { return place_ != Place::nowhere; }

  /// How many there are, from the first output on.
  [[nodiscard]] std::size_t size() const { return frames_.size(); }

  /// How many are not on the disk.
  [[nodiscard]] std::size_t unsaved() const { return size() - starts_.back(); }

  /// Ignores a frame that does not follow the last.
  void add(std::size_t output, MassFrame frame);

  void show(std::size_t output, const std::function<void(const MassFrame&)>& visit) const;

  /// Writes those that are not on the disk.
  /// @return what `restore` needs
  [[nodiscard]] std::string save();

  /// Takes over the frames of an earlier run, if they are still there.
  void restore(const std::string& index);

  void discard();

 private:
  [[nodiscard]] std::string segment_name(std::size_t segment) const;

  Communicator comm_;
  Checkpoint checkpoint_;
  Place place_;
  Block fine_;
  Block coarse_;
  std::vector<MassFrame> frames_;  ///< With empty arrays where they are only on the disk.
  std::size_t first_in_memory_ = 0;
  std::vector<std::size_t> starts_{0};  ///< Of each segment, and of the next.
};

}  // namespace fisherflow
