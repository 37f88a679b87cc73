#include "grid/trial/frames.hpp"

#include <algorithm>

#include "fisherflow/core/bytes.hpp"

namespace fisherflow {

Block grid_share(std::string name, const Model& model, const Layout& layout) {
  Block share{.name = std::move(name), .dimensions = {}, .offset = {}, .count = {}, .values = {}};
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    const int slot = layout.slot(i);
    share.dimensions.push_back(
        {"axis_" + model.state[i], static_cast<std::size_t>(layout.axis(i).size())});
    share.offset.push_back(layout.owned().lower[slot]);
    share.count.push_back(layout.owned().extent(slot));
  }
  return share;
}

Block filled(Block share, std::span<const double> values, const std::optional<Dimension>& leading,
             std::size_t index) {
  share.values = values;
  if (!leading) return share;
  share.dimensions.insert(share.dimensions.begin(), *leading);
  share.offset.insert(share.offset.begin(), index);
  share.count.insert(share.count.begin(), 1);
  return share;
}

void Frames::set_shares(const Model& model, const Layout& fine, const Layout& coarse) {
  fine_ = grid_share("fine", model, fine);
  coarse_ = grid_share("coarse", model, coarse);
}

std::string Frames::segment_name(std::size_t segment) const {
  return "frames from " + std::to_string(starts_[segment]);
}

void Frames::add(std::size_t output, MassFrame frame) {
  if (!are_wanted() || output != size()) return;
  frames_.push_back(std::move(frame));
  if (place_ == Place::memory) return;
  static_cast<void>(save());
  frames_.back() = {{}, {}, frames_.back().error_factor};
  first_in_memory_ = size();
}

void Frames::show(std::size_t output, const std::function<void(const MassFrame&)>& visit) const {
  if (output >= first_in_memory_) return visit(frames_[output]);
  const std::size_t segment = std::ranges::upper_bound(starts_, output) - starts_.begin() - 1;
  const auto load = [&](const Block& share) {
    return checkpoint_.load(comm_, segment_name(segment),
                            filled(share, {}, Dimension{}, output - starts_[segment]));
  };
  visit({load(fine_), load(coarse_), frames_[output].error_factor});
}

std::string Frames::save() {
  const Dimension along{"frame", unsaved()};
  std::vector<Block> blocks;
  for (std::size_t k = 0; k < along.size; ++k) {
    const MassFrame& frame = frames_[starts_.back() + k];
    blocks.push_back(filled(fine_, frame.fine, along, k));
    blocks.push_back(filled(coarse_, frame.coarse, along, k));
  }
  if (!blocks.empty()) {
    checkpoint_.save(comm_, segment_name(starts_.size() - 1), "", blocks);
    starts_.push_back(size());
  }
  std::vector<double> factors;
  for (const MassFrame& frame : frames_) factors.push_back(frame.error_factor);
  return pack_bytes(starts_, factors);
}

void Frames::restore(const std::string& index) {
  std::vector<double> factors;
  unpack_bytes(index, starts_, factors);
  for (std::size_t segment = 0; segment + 1 < starts_.size(); ++segment) {
    if (checkpoint_.find(segment_name(segment))) continue;
    starts_ = {0};
    factors.clear();
  }
  frames_.clear();
  for (const double factor : factors) frames_.push_back({{}, {}, factor});
  first_in_memory_ = size();
}

void Frames::discard() {
  for (std::size_t segment = 0; segment + 1 < starts_.size(); ++segment) {
    checkpoint_.discard(comm_, segment_name(segment));
  }
  frames_.clear();
  starts_ = {0};
  first_in_memory_ = 0;
}

}  // namespace fisherflow
