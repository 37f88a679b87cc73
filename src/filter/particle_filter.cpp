#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "filter/cloud_pace.hpp"
#include "filter/kinds.hpp"
#include "filter/smoothing/smoothable.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/likelihood.hpp"
#include "fisherflow/sampling/start.hpp"
#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {
namespace {

/// Keeps the filter's random numbers apart from those that simulate a path of the same seed.
constexpr std::uint32_t filter_purpose = 0x66696c74;

/// A particle beyond this has run off to infinity.
constexpr double largest_state = 1e70;

/// With fewer effective particles than this, a variance means nothing.
constexpr double least_effective = 5.0;

/// The bootstrap filter: particles follow the model, and are resampled systematically before a
/// prediction once half of their effective number is gone.
class ParticleFilter final : public Filter, public Lineage {
 public:
  ParticleFilter(const FilterProblem& problem, const FilterMethod& method)
      : model_(problem.signal.model),
        count_(method.particles),
        seed_(method.seed),
        // The bias of a step then falls with the number of particles as fast as their noise does.
        longest_(std::min(0.25, 1.5 * std::pow(static_cast<double>(count_), -0.25))),
        start_(model_),
        stepper_(model_),
        timeline_(problem.signal),
        pace_(model_),
        likelihood_(problem.observation) {
    restart(0);
  }

  void restart(std::uint64_t path) override {
    state_ = {.path = path, .time = model_.start, .effective = static_cast<double>(count_)};
    paths_ = start_.draw(next_key(), 0, count_);
    weights_.assign(count_, 1.0 / static_cast<double>(count_));
    parents_.clear();
  }

  void predict(double t) override {
    parents_.clear();
    if (t <= state_.time) return;
    if (state_.effective < 0.5 * static_cast<double>(count_)) resample();
    while (state_.time < t) cross(timeline_.next(state_.time, t));
    if (model_.absorbs() || first_lost(paths_)) drop_dead();
  }

  Correction correct(const Datum& datum) override {
    Correction result{std::exchange(state_.log_survival, 0.0), std::exchange(state_.flags, 0)};
    if (datum.present() == 0) return result;
    logs_.resize(count_);
    likelihood_.evaluate(datum, paths_.state, logs_);
    const double log_evidence = reweigh(logs_, weights_);
    if (!std::isfinite(log_evidence)) reject_datum(datum.time, "every particle");
    result.log_evidence += log_evidence;
    state_.effective = effective_count(weights_);
    if (state_.effective < std::min(least_effective, 0.05 * static_cast<double>(count_))) {
      result.flags |= bit(FilterFlag::depleted);
    }
    return result;
  }

  void fill_cloud(Cloud& cloud) const override {
    cloud.points = paths_.state;
    cloud.weights = weights_;
    cloud.log_density.clear();
  }

  [[nodiscard]] std::vector<double> log_density(const Matrix& /*points*/) const override {
    return {};
  }

  [[nodiscard]] std::string save() const override {
    return pack_bytes(state_, paths_.state, weights_);
  }
  void load(std::string_view bytes) override {
    unpack_bytes(bytes, state_, paths_.state, weights_);
  }

  [[nodiscard]] const std::vector<std::uint32_t>& parents() const override { return parents_; }

 private:
  /// The seed of the next draw, for all particles.
  std::uint64_t next_key() {
    const std::uint64_t draw = state_.draws++;
    RandomStream stream(
        {seed_, state_.path, filter_purpose + static_cast<std::uint32_t>(draw >> 32U)},
        static_cast<std::uint32_t>(draw));
    return stream();
  }

  void resample() {
    const double share = 1.0 / static_cast<double>(count_);
    const double offset = RandomStream({.seed = next_key()}, 0).uniform();
    parents_.resize(count_);
    std::uint32_t parent = 0;
    double sum = weights_[0];
    for (std::size_t k = 0; k < count_; ++k) {
      const double level = (static_cast<double>(k) + offset) * share;
      while (sum < level && parent + 1 < count_) sum += weights_[++parent];
      parents_[k] = parent;
    }
    before_ = paths_.state;
    for (std::size_t i = 0; i < before_.rows(); ++i) {
      for (std::size_t k = 0; k < count_; ++k) paths_.state(i, k) = before_(i, parents_[k]);
    }
    weights_.assign(count_, share);
    state_.effective = static_cast<double>(count_);
  }

  void cross(double stop) {
    constexpr double most_steps = 1e7;
    const double span = stop - state_.time;
    double rate = pace_.rate(state_.time + 0.5 * span, state_.time, stop, paths_.state);
    for (double left = span; left > 0.0;) {
      const double steps = std::max(1.0, std::ceil(left * rate / longest_));
      if (!(steps < most_steps)) {
        throw NumericalError(
            fmt::format("the particles need over {:g} steps to reach t = {:g}", most_steps, stop));
      }
      const double h = left / steps;
      const Step step{.middle = stop - left + 0.5 * h, .length = h, .rough = pace_.is_rough()};
      if (!pace_.is_constant()) before_ = paths_.state;
      advance(step);
      if (!pace_.is_constant()) {
        // Particles that start in a quiet place may have stepped far into a lively one.
        const double after = pace_.rate(step.middle, state_.time, stop, paths_.state);
        if (after * h > 4.0 * longest_ && !model_.absorbs()) {
          std::swap(paths_.state, before_);
          rate = 4.0 * longest_ / h;
          continue;
        }
        rate = after;
      }
      left = steps == 1.0 ? 0.0 : left - h;
    }
    state_.time = stop;
  }

  void advance(const Step& step) {
    paths_.seed = next_key();
    increments_.reshape(stepper_.channels(), count_);
    // Each stream gives four numbers for the price of one.
    const std::span<double> values = increments_.values();
    const std::size_t streams = (values.size() + 3) / 4;
    NormalStreams normals(paths_.stream(0, Purpose::brownian), streams);
    for (std::size_t first = 0; first < values.size(); first += streams) {
      normals.next(std::sqrt(step.length),
                   values.subspan(first, std::min(streams, values.size() - first)));
    }
    stepper_.advance(step, increments_, paths_);
  }

  /// Takes the weight from particles that were absorbed or have run off to infinity.
  void drop_dead() {
    double exploded = 0.0;
    for (std::size_t i = 0; i < model_.dimension(); ++i) {
      for (std::size_t k = 0; k < count_; ++k) {
        if (std::abs(paths_.state(i, k)) < largest_state && std::isfinite(paths_.weight[k]))
          continue;
        exploded += std::exchange(weights_[k], 0.0);
        paths_.weight[k] = 0.0;
        paths_.state(i, k) = model_.initial.moments.mean[i];
      }
    }
    if (exploded > 1e-3) state_.flags |= bit(FilterFlag::unresolved);
    for (std::size_t k = 0; k < count_; ++k) weights_[k] *= std::exchange(paths_.weight[k], 1.0);
    const double alive = std::reduce(weights_.begin(), weights_.end());
    if (!(alive > 0.0)) {
      throw NumericalError(fmt::format("no particle is left at t = {:g}", state_.time));
    }
    for (double& weight : weights_) weight /= alive;
    state_.log_survival += std::log(alive);
    state_.effective = effective_count(weights_);
  }

  struct State {
    std::uint64_t path = 0;
    std::uint64_t draws = 0;
    double time = 0.0;
    double effective = 0.0;
    double log_survival = 0.0;
    FilterFlags flags = 0;
  };

  Model model_;
  std::size_t count_;
  std::uint64_t seed_;
  double longest_;  ///< The most that a step's length times the model's pace may be.
  StartSampler start_;
  Stepper stepper_;
  Timeline timeline_;
  CloudPace pace_;
  Likelihood likelihood_;

  State state_;
  Paths paths_;
  std::vector<double> weights_;
  std::vector<std::uint32_t> parents_;

  Matrix before_;
  Matrix increments_;
  std::vector<double> logs_;
};

}  // namespace

std::unique_ptr<Filter> make_particle_filter(const FilterProblem& problem,
                                             const FilterMethod& method) {
  return std::make_unique<ParticleFilter>(problem, method);
}

}  // namespace fisherflow
