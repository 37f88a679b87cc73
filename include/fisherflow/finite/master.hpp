#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/sink.hpp"
#include "fisherflow/finite/spins.hpp"

namespace fisherflow {

inline constexpr std::size_t max_spin_statistics = 2000;

/// A law of spins: the logarithm of its weights, or each state's probability, or one state.
using SpinLaw = std::variant<SpinPolynomial, std::vector<double>, Mask>;

struct ChainJump {
  Mask from = 0;
  Mask to = 0;
  double rate = 0.0;
};

/// A Markov chain in continuous time, and the families to project it on.
struct MasterProblem {
  std::vector<std::string> spins;
  std::size_t states = 0;

  /// With no transitions, Glauber's dynamics, whose stationary law is exp(exponent): a spin flips
  /// at the rate 1 / (1 + exp(what the exponent would lose)).
  SpinPolynomial exponent{};
  std::vector<ChainJump> transitions{};

  SpinLaw start{};
  std::vector<double> times{};
  std::vector<std::pair<std::string, SpinPolynomial>> expectations{};

  /// Each family's statistics, with the largest last.
  std::vector<std::vector<SpinSet>> families{};
};

/// One family at the last time that it reached.
struct MasterScore {
  std::string member;
  std::size_t dimension = 0;
  double kl = 0.0;
  double best_kl = 0.0;
  double hellinger = 0.0;
  double residual = 0.0;
  std::string failure{};
};

/// Solves the master equation in full and projected, and writes /grid, /projection and /study.
/// Collective.
/// @throws InputError if the rates are past a limit.
[[nodiscard]] std::vector<MasterScore> study_master(const Communicator& comm,
                                                    const MasterProblem& problem, Sink& sink,
                                                    const Progress& progress = ignore_progress,
                                                    const Checkpoint& checkpoint = {});

}  // namespace fisherflow
