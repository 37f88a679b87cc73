#pragma once

#include <optional>

#include "filter/moment/member/statistics.hpp"
#include "filter/moment/prediction/kicks.hpp"
#include "filter/moment/prediction/transition.hpp"

namespace fisherflow::moment {

inline constexpr std::size_t highest_convoy_degree = 8;

/// A prior in one state that the first level of nodes resolves.
struct PlainMember {
  std::array<double, highest_convoy_degree> theta{};
  double mean = 0.0;
  double variance = 1.0;
};

/// A filter that can take a path over from a convoy, and hand it back.
class SoloFilter : public Filter {
 public:
  virtual void adopt(double t, const PlainMember& member) = 0;

  /// Nothing if the present law is no such prior, or a flag is waiting to be reported.
  [[nodiscard]] virtual std::optional<PlainMember> plain_member() const = 0;
};

/// What a convoy shares with its solo filter.
struct ConvoySetting {
  const ObservationModel& observation;
  const Statistics& statistics;
  const NoiseRules& rules;
  LinearFlow& flow;  ///< Free of time.
  double tolerance;
  double gaussian_roughness;
  double allowed_roughness;
};

/// Filters paths side by side, one in each SIMD lane. With one state and a linear signal, a step of
/// a single path is too short to keep the processor busy.
///
/// Lanes take only plain steps: a mild datum, then a prediction that Newton's method fits without
/// damping. A path that needs more goes to the solo filter until it is plain again. That choice,
/// and all arithmetic, depend only on the path itself.
class Convoy {
 public:
  virtual ~Convoy() = default;

  /// As `Filter::run`.
  virtual void run(SoloFilter& solo, std::span<const FilterInput> inputs,
                   std::span<const std::size_t> stops, const PosteriorVisitor& visit,
                   std::span<FilterTrack> tracks) = 0;
};

/// Null for a degree that has no convoy.
[[nodiscard]] std::unique_ptr<Convoy> make_convoy(const ConvoySetting& setting);

}  // namespace fisherflow::moment
