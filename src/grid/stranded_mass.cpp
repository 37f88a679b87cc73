#include "fisherflow/grid/stranded_mass.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {

bool StrandedMass::agrees_with(const StrandedMass& other) const {
  return std::abs(mass - other.mass) < 0.3 * mass;
}

StrandedMass stranded_mass(const GridSolver& solver) {
  const Layout& layout = solver.layout();
  const Communicator& comm = layout.comm();
  double sum = 0.0;
  double most = 0.0;
  std::pair<Index, double> worst{};
  if (solver.generator() != nullptr) {
    for (const auto& invalid : solver.generator()->invalid_nodes()) {
      const double mass = solver.masses()[layout.address()(invalid.first)];
      sum += mass;
      if (mass > most) worst = invalid;
      most = std::max(most, mass);
    }
  }
  const double most_anywhere = comm.max(most);
  if (most_anywhere == 0.0) return {};

  // One rank gives the point and the time, and the others add zeros.
  const auto rank = static_cast<double>(comm.rank());
  std::vector<double> place(layout.dimension() + 1, 0.0);
  if (comm.max(most == most_anywhere ? rank : -1.0) == rank) {
    const Index& node = worst.first;
    const Matrix point = layout.points({node, {node[0] + 1, node[1] + 1, node[2] + 1}});
    std::ranges::copy(point.values(), place.begin());
    place.back() = worst.second;
  }
  comm.sum_in_place(place);
  return {comm.sum(sum), {place.begin(), place.end() - 1}, place.back()};
}

}  // namespace fisherflow
