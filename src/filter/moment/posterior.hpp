#pragma once

#include "filter/moment/member/fit.hpp"
#include "filter/moment/prediction/dynamics.hpp"
#include "filter/moment/prediction/splitting.hpp"
#include "filter/moment/sensing.hpp"

namespace fisherflow::moment {

/// Where a set of nodes lies.
struct NodePlace {
  Frame frame{};
  std::size_t level = 0;
};

/// A prior, which is a member of the family or the initial law, times the likelihoods of the data
/// of the present time. It is a function that can be evaluated anywhere, and it keeps a set of
/// nodes that resolves it. A datum is never projected: the next prediction starts from these nodes.
class NodePosterior {
 public:
  /// @param is_gaussian  whether every posterior is known to be Gaussian
  NodePosterior(const FilterProblem& problem, const Dynamics& dynamics,
                const Statistics& statistics, double tolerance, bool is_gaussian);

  /// Becomes an initial law that has a density.
  FilterFlags start();

  /// Becomes the Gaussian with these moments in y.
  void become_gaussian(const MeanAndCovariance& law);

  /// Becomes a member that the first level of nodes resolves.
  void become_plain(const MeanAndCovariance& law, const double* parameters);
  [[nodiscard]] bool is_plain() const {
    return state_.has_member && data_.empty() && state_.nodes.level == 0;
  }

  /// Becomes the member, in the frame of `law`, whose statistics have the means of the cloud.
  FilterFlags become_member(const MeanAndCovariance& law, const Frame& frame,
                            const KickedPoints& cloud);

  /// @throws NumericalError if the datum is impossible wherever the prior has mass.
  Correction correct(const Datum& datum);

  [[nodiscard]] Source source() const;
  [[nodiscard]] const MeanAndCovariance& law() const { return state_.law; }

  /// The nodes as the user's states, and the logarithm of the density of y there.
  void fill_cloud(Cloud& cloud) const;
  void fill_nodes(Cloud& cloud) const;

  /// The logarithm of the density of y, at `count` points that are padded to whole lanes.
  void log_density(const Rows& y, std::size_t count, double* out) const;

  /// With one state: writes its quantile at each level, if the nodes alone can tell them.
  [[nodiscard]] bool quick_quantiles(std::span<const double> levels, std::span<double> y) const;

  /// The member that the last prediction ended on; null if the prior is the initial density.
  [[nodiscard]] const NodePlace* member() const {
    return state_.has_member ? &state_.member : nullptr;
  }
  [[nodiscard]] const double* theta() const { return fit_.theta(); }

  [[nodiscard]] double gaussian_roughness() const { return gaussian_roughness_; }
  [[nodiscard]] double allowed_roughness() const { return kink_share_ * allowed_roughness_; }

  [[nodiscard]] std::string save() const;
  void restore(std::string_view bytes);

 private:
  struct State {
    bool has_member = false;
    bool on_member_nodes = false;
    NodePlace member{};
    double typical_exponent = 0.0;  ///< The member's mean of theta . c.
    NodePlace nodes{};
    double roughness = 0.0;
    MeanAndCovariance law{};
    double data_time = 0.0;
  };

  /// How far a tempered posterior is from fitting on the nodes.
  enum class Misfit { none, rough, outside };

  [[nodiscard]] const NodeSet& nodes() const { return statistics_.ladder()[state_.nodes.level]; }
  [[nodiscard]] std::size_t data() const { return data_.size() / (channels_ + 1); }
  [[nodiscard]] Datum datum(std::size_t k) const;

  void adopt_member(const MeanAndCovariance& law, const NodePlace& placement);
  [[nodiscard]] Frame initial_frame() const;

  /// Sets `points_` to the nodes, in y.
  void place_points() const;
  void evaluate_prior(const Rows& y, std::size_t count, double* out) const;
  [[nodiscard]] std::array<const double*, max_filter_dimension> states_at(const Rows& y,
                                                                          std::size_t count) const;

  /// Evaluates the prior and the data afresh on the nodes. The last datum's part is kept apart.
  void evaluate_on_nodes();

  /// Weighs the nodes with the last datum's likelihood raised to `power`.
  void temper(double power);
  [[nodiscard]] Misfit misfit(double power);

  /// The highest power above `known` whose posterior the nodes can locate, and what stops it.
  [[nodiscard]] std::pair<double, Misfit> highest_power(double known);
  void follow_density();
  [[nodiscard]] bool is_resolved();

  /// Moves and refines the nodes until they resolve the posterior.
  FilterFlags resolve();

  const InitialLaw& initial_;
  const Dynamics& dynamics_;
  const Statistics& statistics_;
  std::size_t states_;
  std::size_t channels_;
  bool is_gaussian_;
  double gaussian_roughness_ = 0.0;  ///< On the first level.
  double allowed_roughness_ = 0.0;   ///< Of a member.
  double kink_share_ = 1.0;          ///< Of that, for a posterior.
  Program chart_;
  Program initial_log_density_;
  mutable Sensing sensing_;

  State state_;
  std::vector<double> data_;  ///< For each datum, its interval and then its values.
  MemberFit fit_;
  NodeDensity density_;

  Rows prior_;    ///< The prior's exponent on the nodes, once there are data.
  Rows earlier_;  ///< That, with the log-likelihoods of all data but the last.
  mutable Rows latest_;
  mutable Rows points_;
  mutable Rows scratch_;
};

}  // namespace fisherflow::moment
