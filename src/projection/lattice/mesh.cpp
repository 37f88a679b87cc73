#include "projection/lattice/mesh.hpp"

#include <array>
#include <cmath>

#include "family/lattice/member.hpp"

namespace fisherflow {
namespace {

std::optional<LatticeMesh> if_it_fits(const LatticeMesh& mesh, std::size_t states) {
  constexpr std::array most_nodes{2e5, 4e5, 7e5, 7e5};
  constexpr double most_reach = 21.0;
  if (states > max_lattice_states || mesh.shape.reach > most_reach ||
      Lattice::count(states, mesh.shape) > most_nodes.at(states - 3)) {
    return std::nullopt;
  }
  return mesh;
}

}  // namespace

// The spacings, at degree 6, keep the lattice's error in the moments below the family's. Many
// states can afford only a small ball, which still holds all but 1e-4 of a Gaussian.
LatticeMesh first_mesh(std::size_t states, std::size_t degree) {
  constexpr std::array spacings{0.7, 0.75, 0.85, 0.96};
  constexpr std::array reaches{8.0, 6.0, 5.6, 5.4};
  constexpr double stretch = 0.3;
  constexpr double taming = 4.0;
  if (degree == 2) return {{0.8, 7.5}, taming};  // Only to fit and to measure.
  const double spacing = spacings.at(states - 3) * std::pow(6.0 / static_cast<double>(degree), 0.4);
  return {{spacing, reaches.at(states - 3), stretch}, taming};
}

std::optional<LatticeMesh> widened(LatticeMesh mesh, std::size_t states) {
  mesh.shape.reach *= states < max_lattice_states ? 1.5 : 1.3;
  mesh.taming = 3.0;  // Long tails need statistics that bend less far out.
  return if_it_fits(mesh, states);
}

std::optional<LatticeMesh> refined(LatticeMesh mesh, std::size_t states) {
  mesh.shape.spacing /= std::pow(2.5, 1.0 / static_cast<double>(states));
  return if_it_fits(mesh, states);
}

}  // namespace fisherflow
