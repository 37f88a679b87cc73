#include "grid/operator/assembly.hpp"

#include <algorithm>
#include <numeric>

#include "fisherflow/core/errors.hpp"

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

  /// For each node, the one of this colour that can reach it; -1 if there is none.
  [[nodiscard]] std::vector<int> sources(int colour) const {
    if (axis_ == nullptr) return {0};
    std::vector<int> found(colour_.size(), -1);
    for (int source = 0; source < axis_->size(); ++source) {
      for (int i = source - reach_; colour_[source] == colour && i <= source + reach_; ++i) {
        if (const int node = axis_->node_at(i); node >= 0) found[node] = source;
      }
    }
    return found;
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
  for (Row& row : rows) {
    row.columns.reserve(10 * layout.dimension() + 1);
    row.values.reserve(row.columns.capacity());
  }
  Field in = layout.make_field();
  Field out = layout.make_field();
  palette.for_each([&](const Index& colour) {
    std::array<std::vector<int>, 3> sources;
    for (int s = 0; s < 3; ++s) sources[s] = colourings[s].sources(colour[s]);
    const auto light = [&](double value) {
      owned.for_each_row([&](const Index& row) {
        if (sources[0][row[0]] != row[0] || sources[1][row[1]] != row[1]) return;
        for (int k = owned.lower[2]; k < owned.upper[2]; ++k) {
          if (sources[2][k] == k) in[layout.address()({row[0], row[1], k})] = value;
        }
      });
    };
    light(1.0);
    generator.apply(in, out);
    light(0.0);
    owned.for_each_row([&](const Index& row) {
      const double* const values = &out[layout.address()(row)];
      Row* const entries = &rows[owned.place(row)];
      for (int k = 0, length = owned.extent(2); k < length; ++k) {
        if (values[k] == 0.0) continue;
        entries[k].columns.push_back(
            layout.row_of({sources[0][row[0]], sources[1][row[1]], sources[2][row[2] + k]}));
        entries[k].values.push_back(values[k]);
      }
    });
  });
  return rows;
}

}  // namespace

std::vector<Index> draining_nodes(const Generator& generator) {
  std::vector<Index> nodes;
  generator.layout().owned().for_each([&](const Index& node) {
    if (generator.layout().is_sink(node)) nodes.push_back(node);
  });
  for (const auto& invalid : generator.invalid_nodes()) nodes.push_back(invalid.first);
  return nodes;
}

OwnedMat assemble(Generator& generator, double sink_rate) {
  const Layout& layout = generator.layout();
  std::vector<Row> rows = probe(generator);
  const auto count = static_cast<PetscInt>(rows.size());
  const PetscInt first = layout.row_of(layout.owned().lower);
  std::vector<PetscInt> near;
  std::vector<PetscInt> far;
  std::vector<bool> sink(rows.size(), false);
  for (const Index& node : draining_nodes(generator)) sink[layout.owned().place(node)] = true;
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

void check_options(PetscErrorCode code) {
  try {
    check(code);
  } catch (const std::runtime_error& error) {
    throw InputError(std::string("an option after -- is wrong. ") + error.what());
  }
}

bool has_option(const char* name) {
  PetscBool given = PETSC_FALSE;
  check(PetscOptionsHasName(nullptr, nullptr, name, &given));
  return given == PETSC_TRUE;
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
  if (!has_option("-pc_type")) check(KSPSetType(solver, KSPPREONLY));
  const bool alone = layout.workers().value().size() == 1;
  check(PCSetType(preconditioner, alone ? PCLU : PCREDUNDANT));
  if (layout.dimension() == 1) {
    check(PCFactorSetMatOrderingType(preconditioner, MATORDERINGNATURAL));
    return;
  }
#ifdef PETSC_HAVE_SUITESPARSE
  // UMFPACK spends far less than MUMPS on each small front, but its factors must fit in 2 GB.
  constexpr std::size_t most_umfpack_nodes = 50'000;
  if (alone && layout.whole().size() <= most_umfpack_nodes) {
    check(PCFactorSetMatSolverType(preconditioner, MATSOLVERUMFPACK));
    return;
  }
#endif
#ifdef PETSC_HAVE_MUMPS
  check(PCSetType(preconditioner, PCLU));
  check(PCFactorSetMatSolverType(preconditioner, MATSOLVERMUMPS));
#endif
}

}  // namespace fisherflow
