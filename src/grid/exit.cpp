#include "grid/exit.hpp"

#include "grid/mesh/cardinal.hpp"
#include "grid/spectrum.hpp"

namespace fisherflow {

Exit find_exit(GridSolver& solver, Gauge& gauge) {
  const Layout& layout = solver.layout();
  solver.masses() = initial_masses(layout, solver.model(), 1e-10);
  Exit exit{occupation(solver), layout.make_field()};
  exit.final_masses.assign(solver.masses());
  if (Generator* generator = solver.generator()) {
    generator->apply(exit.occupation, exit.final_masses, {.keep = 1.0});
  }
  layout.owned().for_each([&](const Index& node) {
    if (!layout.is_sink(node)) exit.final_masses[layout.address()(node)] = 0.0;
  });
  const std::vector<double> absorbed = absorbed_by_side(layout, exit.final_masses);
  exit.lost = 1.0 - total(absorbed);
  solver.masses().assign(exit.occupation);
  const Measurement seen = gauge.measure(solver.time());
  exit.mean_time = seen.report.summary.mass;
  exit.time_spent = zero_profiles(layout);
  raise_to(exit.time_spent, seen.magnitudes, 1.0 / exit.mean_time);
  return exit;
}

}  // namespace fisherflow
