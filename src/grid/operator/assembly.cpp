#include "grid/operator/assembly.hpp"

#include <algorithm>
#include <numeric>

namespace fisherflow {
namespace {

/// Splits an axis into runs of at least 2 reach + 1 nodes. A node's colour is its place in its run,
/// so that nodes of one colour never touch the same row, even around a periodic axis.
class Colouring {
 public:
  Colouring() = default;
  Colouring(const Axis& axis, int reach) : axis_(&axis), reach_(reach), colour_(axis.size()) {
    const int runs = std::max(1, axis.size() / (2 * reach + 1));
    for (int run = 0; run < runs; ++run) {
      const auto edge = [&](long k) { return colour_.begin() + k * axis.size() / runs; };
      std::iota(edge(run), edge(run + 1), 0);
    }
  }

  [[nodiscard]] int colours() const { return std::ranges::max(colour_) + 1; }
  [[nodiscard]] int colour(int node) const { return colour_[node]; }

  /// The node of this colour that can reach `node`; -1 if there is none.
  [[nodiscard]] int source(int node, int colour) const {
    if (axis_ == nullptr) return 0;
    for (int i = node - reach_; i <= node + reach_; ++i) {
      const int other = axis_->node_at(i);
      if (other >= 0 && colour_[other] == colour) return other;
    }
    return -1;
  }

 private:
  const Axis* axis_ = nullptr;
  int reach_ = 0;
  std::vector<int> colour_{0};
};

struct Row {
  std::vector<PetscInt> columns;
  std::vector<double> values;
};

std::vector<Row> probe(Generator& generator) {
  const Layout& layout = generator.layout();
  const Box& owned = layout.owned();
  std::array<Colouring, 3> colourings;
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    colourings[layout.slot(i)] = {layout.axis(i), generator.reach(i)};
  }
  const Box palette{{},
                    {colourings[0].colours(), colourings[1].colours(), colourings[2].colours()}};
  std::vector<Row> rows(owned.size());
  Field in = layout.make_field();
  Field out = layout.make_field();
  palette.for_each([&](const Index& colour) {
    owned.for_each([&](const Index& node) {
      bool lit = true;
      for (int s = 0; s < 3; ++s) lit &= colourings[s].colour(node[s]) == colour[s];
      in[layout.address()(node)] = lit ? 1.0 : 0.0;
    });
    generator.apply(in, out);
    owned.for_each([&](const Index& node) {
      const double value = out[layout.address()(node)];
      if (value == 0.0) return;
      Index source{};
      for (int s = 0; s < 3; ++s) source[s] = colourings[s].source(node[s], colour[s]);
      rows[owned.place(node)].columns.push_back(layout.row_of(source));
      rows[owned.place(node)].values.push_back(value);
    });
  });
  return rows;
}

}  // namespace

OwnedMat assemble(Generator& generator, double sink_rate) {
  const Layout& layout = generator.layout();
  std::vector<Row> rows = probe(generator);
  const auto count = static_cast<PetscInt>(rows.size());
  const PetscInt first = layout.row_of(layout.owned().lower);
  std::vector<PetscInt> near;
  std::vector<PetscInt> far;
  std::vector<bool> sink(rows.size(), false);
  layout.owned().for_each(
      [&](const Index& node) { sink[layout.owned().place(node)] = layout.is_sink(node); });
  for (const auto& invalid : generator.invalid_nodes())
    sink[layout.owned().place(invalid.first)] = true;
  for (const Row& row : rows) {
    const auto local = std::ranges::count_if(
        row.columns, [&](PetscInt column) { return column >= first && column < first + count; });
    near.push_back(std::min(count, static_cast<PetscInt>(local + 1)));
    far.push_back(static_cast<PetscInt>(std::ssize(row.columns) - local));
  }
  Mat raw = nullptr;
  check(MatCreateAIJ(layout.workers().value().raw(), count, count, PETSC_DETERMINE, PETSC_DETERMINE,
                     0, near.data(), 0, far.data(), &raw));
  OwnedMat matrix(raw);
  for (PetscInt k = 0; k < count; ++k) {
    const Row row = std::move(rows[k]);
    const PetscInt index = first + k;
    check(MatSetValues(raw, 1, &index, static_cast<PetscInt>(row.columns.size()),
                       row.columns.data(), row.values.data(), ADD_VALUES));
    check(MatSetValue(raw, index, index, sink[k] ? sink_rate : 0.0, ADD_VALUES));
  }
  check(MatAssemblyBegin(raw, MAT_FINAL_ASSEMBLY));
  check(MatAssemblyEnd(raw, MAT_FINAL_ASSEMBLY));
  return matrix;
}

OwnedVec make_vector(const Layout& layout) {
  Vec raw = nullptr;
  check(VecCreate(layout.workers().value().raw(), &raw));
  OwnedVec vector(raw);
  check(VecSetSizes(raw, static_cast<PetscInt>(layout.owned().size()), PETSC_DETERMINE));
  check(VecSetType(raw, VECSTANDARD));
  return vector;
}

// Nothing between a get and its restore can throw.
void copy(const Layout& layout, const Field& from, Vec to) {
  double* values = nullptr;
  check(VecGetArray(to, &values));
  layout.pack(from, {values, layout.owned().size()});
  check(VecRestoreArray(to, &values));
}

void copy(const Layout& layout, Vec from, Field& to) {
  const double* values = nullptr;
  check(VecGetArrayRead(from, &values));
  layout.unpack({values, layout.owned().size()}, to);
  check(VecRestoreArrayRead(from, &values));
}

bool suits_factorisation(const Layout& layout) { return layout.dimension() <= 2; }

void choose_linear_solver(KSP solver, const Layout& layout) {
  PC preconditioner = nullptr;
  check(KSPGetPC(solver, &preconditioner));
  // GMRES stays when the user picks a preconditioner, which alone would not solve the system.
  check(KSPSetType(solver, KSPGMRES));
  check(KSPGMRESSetRestart(solver, 60));
  check(KSPSetTolerances(solver, 1e-10, PETSC_DEFAULT, PETSC_DEFAULT, 5000));
  if (!suits_factorisation(layout)) {
    check(PCSetType(preconditioner, PCBJACOBI));
    return;
  }
  PetscBool chosen = PETSC_FALSE;
  check(PetscOptionsHasName(nullptr, nullptr, "-pc_type", &chosen));
  if (chosen == PETSC_FALSE) check(KSPSetType(solver, KSPPREONLY));
  const bool alone = layout.workers().value().size() == 1;
  check(PCSetType(preconditioner, alone ? PCLU : PCREDUNDANT));
  if (layout.dimension() == 1) {
    check(PCFactorSetMatOrderingType(preconditioner, MATORDERINGNATURAL));
    return;
  }
#ifdef PETSC_HAVE_MUMPS
  check(PCSetType(preconditioner, PCLU));
  check(PCFactorSetMatSolverType(preconditioner, MATSOLVERMUMPS));
#endif
}

}  // namespace fisherflow
