// The tamed family in three or more states: its limits, and the reading of its record.
#include "projection/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "family/lattice/member.hpp"
#include "projection/lattice/flow.hpp"
#include "projection/lattice/mesh.hpp"
#include "projection/records.hpp"
#include "projection/tensor/coefficients.hpp"

namespace fisherflow {
namespace {

/// A formula has 64 variables, and the velocity takes the states and the gradient.
constexpr std::size_t max_gaussian_states = max_variables / 2;

/// The memory of a run is about this for each node and state.
constexpr double bytes_per_entry = 150.0;

void check(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  const std::size_t d = model.dimension();
  const auto refuse = [&](const std::string& cause) {
    throw InputError(family.place.empty() ? cause : family.place + ": " + cause);
  };
  if (d > max_gaussian_states) {
    refuse(fmt::format("the projection takes up to {} states, not {}; use sample",
                       max_gaussian_states, d));
  }
  if (family.degree > max_degree(d)) {
    refuse(fmt::format("with {} states the highest degree is {}, not {}", d, max_degree(d),
                       family.degree));
  }
  if (!family.theta.empty() || !family.eta.empty() || family.background || family.designed_drift ||
      family.coordinates != FamilyCoordinates::natural) {
    refuse("theta, eta, background, designed_drift and moment coordinates need one or two states");
  }
  for (const std::vector<Expr>& row : model.diffusion) std::ranges::for_each(row, refuse_jumps);
}

std::unique_ptr<Flow> make(const Problem& problem, const FamilyOptions& family) {
  check(problem, family);
  return make_lattice_flow(problem, family);
}

std::size_t dimension(const Model& model, const FamilyOptions& family) {
  return count_statistics(family, model.dimension());
}

std::string describe(const Problem& problem, const FamilyOptions& family) {
  check(problem, family);
  static_cast<void>(open_chart(problem));
  const std::size_t d = problem.model.dimension();
  const std::size_t size = dimension(problem.model, family);
  if (family.degree == 2) return fmt::format("{} statistics, of a Gaussian", size);
  const double nodes = Lattice::count(d, first_mesh(d, family.degree).shape);
  constexpr double matrices = 14.0;
  const double bytes = bytes_per_entry * nodes * static_cast<double>(d) +
                       matrices * sizeof(double) * std::pow(size, 2);
  return fmt::format("{} statistics on a lattice of about {} nodes or more, {:.0f} MB", size, nodes,
                     std::ceil(bytes / 1e6));
}

Densities read(const Problem& problem, const FamilyOptions& family, const Record& record) {
  const std::size_t d = problem.model.dimension();
  const auto number = [&](const char* name) { return attribute<double>(record, name); };
  const LatticeMesh mesh{{number("spacing"), number("reach"), number("stretch")}, number("taming")};
  const auto setting = std::make_shared<const LatticeSetting>(
      open_chart(problem), Tamed(d, family.degree, mesh.taming), mesh.shape);
  const std::vector<double>& masses = values_of(record, "mass");
  Densities densities(masses.size());
  for (std::size_t k = 0; k < masses.size(); ++k) {
    std::vector<double> theta = at_output(record, "theta", k);
    if (std::isnan(theta.front())) continue;
    theta.insert(theta.begin(), 0.0);
    const AffineFrame frame{
        as_vector(at_output(record, "frame_origin", k)),
        as_vector(at_output(record, "frame_matrix", k)).reshaped(d, d).transpose()};
    Moments moments{at_output(record, "mean", k), Matrix(d, d)};
    std::ranges::copy(at_output(record, "covariance", k), moments.covariance.values().begin());
    densities[k] = std::make_shared<LatticeMember>(
        setting, frame, as_vector(theta),
        Support{values_of(record, "radius")[k], values_of(record, "log_normaliser")[k]}, masses[k],
        moments);
  }
  return densities;
}

}  // namespace

FlowEngine lattice_engine() { return {make, dimension, describe, read}; }

}  // namespace fisherflow
