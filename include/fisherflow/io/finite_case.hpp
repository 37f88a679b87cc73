#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fisherflow/finite/ascent.hpp"
#include "fisherflow/finite/master.hpp"
#include "fisherflow/finite/simplex_flow.hpp"
#include "fisherflow/io/case.hpp"

// Cases on finite spaces. These never communicate, and throw InputError with the place and cause.
namespace fisherflow {

inline constexpr std::size_t max_graph_spins = 20;
inline constexpr std::size_t max_sampled_spins = 5000;

/// The table [flow].
struct FlowCase {
  Functional functional;
  std::vector<double> start;
  std::vector<double> times;
  std::optional<double> kappa{};  ///< For Lagrangian motion.
  std::vector<double> score{};
};

/// The law of [spins] and [graph], after the interventions and conditions of [query].
struct GraphCase {
  std::vector<std::string> spins;
  SpinLaw law;
  Mask given_set = 0;
  Mask given_state = 0;
  std::vector<std::uint32_t> marginal{};
  std::vector<std::pair<std::string, SpinPolynomial>> expectations{};
};

struct AscentCase {
  std::vector<std::string> spins;
  AscentProblem problem;
};

[[nodiscard]] FlowCase read_flow_case(const Case& input);
[[nodiscard]] GraphCase read_graph_case(const Case& input);
[[nodiscard]] AscentCase read_ascent_case(const Case& input);
[[nodiscard]] MasterProblem read_master_case(const Case& input);

}  // namespace fisherflow
