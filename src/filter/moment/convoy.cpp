#include "filter/moment/lane_step.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow::moment {
namespace {

using Numbers = std::array<double, width>;

Numbers numbers_of(const Lanes& lanes) {
  Numbers numbers;
  store(numbers.data(), lanes);
  return numbers;
}

void set_lane(Lanes& lanes, std::size_t lane, double value) {
  Numbers numbers = numbers_of(lanes);
  numbers[lane] = value;
  lanes = load(numbers.data());
}

/// One path's progress.
struct Traveller {
  std::size_t input = 0;
  const Observations* data = nullptr;
  FilterTrack* track = nullptr;
  std::size_t stop = 0;  ///< The next one to show.

  std::optional<PlainMember> waiting{};  ///< Its prior, while it is ahead of the lanes.

  // A path that keeps falling back stays with the solo filter ever longer.
  std::size_t rejoined = 0;
  std::size_t stay = 0;

  [[nodiscard]] bool is_at(std::size_t k) const {
    return track != nullptr && track->done == k && track->failure.empty();
  }
};

template <std::size_t K>
class LaneConvoy final : public Convoy {
 public:
  explicit LaneConvoy(const ConvoySetting& setting)
      : flow_(setting.flow), step_(setting), values_(setting.observation.channels() + 1) {}

  void run(SoloFilter& solo, std::span<const FilterInput> inputs,
           std::span<const std::size_t> stops, const PosteriorVisitor& visit,
           std::span<FilterTrack> tracks) override {
    solo_ = &solo;
    stops_ = stops;
    visit_ = &visit;
    for (std::size_t first = 0; first < inputs.size(); first += width) {
      travellers_.fill({});
      step_.members = {};
      for (std::size_t input = first; input < std::min(first + width, inputs.size()); ++input) {
        FilterTrack& track = tracks[input];
        track = {.means = std::move(track.means)};
        track.means.reshape(inputs[input].data->size(), 1);
        travellers_[input - first] = {input, inputs[input].data, &track};
        solo.restart(inputs[input].path);
        guide(input - first);
      }
      const Observations& data = *inputs[first].data;
      for (std::size_t k = 0; k < data.size(); ++k) take_datum(data.times, k);
    }
  }

 private:
  using Members = typename LaneStep<K>::Members;

  static PlainMember member_in(const Members& members, std::size_t lane) {
    PlainMember member{{}, numbers_of(members.mean)[lane], numbers_of(members.variance)[lane]};
    for (std::size_t k = 0; k < K; ++k) member.theta[k] = numbers_of(members.theta[k])[lane];
    return member;
  }

  void board(std::size_t lane, const PlainMember& member) {
    set_lane(step_.members.mean, lane, member.mean);
    set_lane(step_.members.variance, lane, member.variance);
    for (std::size_t k = 0; k < K; ++k) set_lane(step_.members.theta[k], lane, member.theta[k]);
    travellers_[lane].rejoined = travellers_[lane].track->done;
    is_weighed_ = false;
  }

  [[nodiscard]] bool is_shown(const Traveller& path, std::size_t k) const {
    return path.stop < stops_.size() && stops_[path.stop] == k;
  }

  void show(Traveller& path, std::size_t k) {
    for (; is_shown(path, k); ++path.stop) (*visit_)(path.input, path.stop, *solo_);
  }

  /// Lets the solo filter, which holds the path, take it on until it can join the lanes again.
  void guide(std::size_t lane) {
    Traveller& path = travellers_[lane];
    FilterTrack& track = *path.track;
    try {
      for (std::size_t k = track.done, earliest = k + path.stay; k < path.data->size(); ++k) {
        solo_->predict(path.data->times[k]);
        if (const auto member = solo_->plain_member(); member && k >= earliest) {
          path.waiting = member;
          return;
        }
        const Correction correction = solo_->correct((*path.data)[k]);
        track.log_likelihood += correction.log_evidence;
        track.flags |= correction.flags;
        track.flagged += correction.flags != 0 ? 1 : 0;
        solo_->write_mean(track.means.row(track.done++));
        show(path, k);
      }
    } catch (const NumericalError& error) {
      track.failure = error.what();
    }
  }

  void take_datum(const std::vector<double>& times, std::size_t k) {
    if (std::ranges::none_of(travellers_, [&](const Traveller& path) { return path.is_at(k); }))
      return;
    Numbers complete{};
    for (std::size_t lane = 0; lane < width; ++lane) {
      if (!travellers_[lane].is_at(k)) continue;
      if (const auto member = std::exchange(travellers_[lane].waiting, std::nullopt))
        board(lane, *member);
      const Datum datum = (*travellers_[lane].data)[k];
      complete[lane] = 1.0;
      for (std::size_t j = 0; j < datum.values.size(); ++j) {
        values_[j][lane] = datum.values[j];
        if (std::isnan(datum.values[j])) complete[lane] = 0.0;
      }
      values_.back()[lane] = datum.interval;
    }
    if (!std::exchange(is_weighed_, true)) step_.weigh();
    const Members before = step_.members;
    LaneMask plain = step_.correct(times[k], values_[0].data()) & (load(complete.data()) > 0.0);
    if (k + 1 < times.size()) {
      plain = times[k + 1] > times[k] ? step_.predict(flow_.over(times[k], times[k + 1], {}), plain)
                                      : LaneMask(false);
    }

    const Numbers passed = numbers_of(xsimd::select(plain, Lanes(1.0), Lanes(0.0)));
    const Numbers means = numbers_of(step_.posterior_mean);
    const Numbers evidence = numbers_of(step_.evidence);
    for (std::size_t lane = 0; lane < width; ++lane) {
      Traveller& path = travellers_[lane];
      if (!path.is_at(k)) continue;
      if (passed[lane] == 0.0 || is_shown(path, k)) solo_->adopt(times[k], member_in(before, lane));
      if (passed[lane] == 0.0) {
        constexpr std::size_t soon = 2;
        path.stay = k < path.rejoined + soon ? 2 * path.stay + 1 : 1;
        guide(lane);
        continue;
      }
      path.track->log_likelihood += evidence[lane];
      path.track->means(path.track->done++, 0) = means[lane];
      if (is_shown(path, k)) {
        solo_->correct((*path.data)[k]);
        show(path, k);
      }
    }
  }

  LinearFlow& flow_;
  LaneStep<K> step_;
  bool is_weighed_ = false;
  std::vector<Numbers> values_;  ///< Of each channel, then the intervals.
  std::array<Traveller, width> travellers_;
  SoloFilter* solo_ = nullptr;
  std::span<const std::size_t> stops_;
  const PosteriorVisitor* visit_ = nullptr;
};

}  // namespace

std::unique_ptr<Convoy> make_convoy(const ConvoySetting& setting) {
  const std::size_t degree = setting.statistics.degree();
  if (degree == 4) return std::make_unique<LaneConvoy<4>>(setting);
  if (degree == 6) return std::make_unique<LaneConvoy<6>>(setting);
  if (degree == 8) return std::make_unique<LaneConvoy<8>>(setting);
  return nullptr;
}

}  // namespace fisherflow::moment
