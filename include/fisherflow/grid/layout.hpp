#pragma once

#include <petscsf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/petsc.hpp"
#include "fisherflow/grid/axis.hpp"

namespace fisherflow {

/// Every grid has three slots, and the last is contiguous in memory. The states take the last ones,
/// and a slot that is left over has one node.
using Index = std::array<int, 3>;
using Strides = std::array<std::ptrdiff_t, 3>;

/// The indices from `lower` up to, and not including, `upper`.
struct Box {
  Index lower{};
  Index upper{};

  [[nodiscard]] int extent(int slot) const { return upper[slot] - lower[slot]; }
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool contains(const Index& index) const;

  /// The place of `index` in a row-major array over the box.
  [[nodiscard]] std::size_t place(const Index& index) const;

  [[nodiscard]] Box with(int slot, int from, int to) const;
  [[nodiscard]] Box grown(int slot, int by) const {
    return with(slot, lower[slot] - by, upper[slot] + by);
  }

  /// Calls `visit(index)` for the first index of each contiguous row.
  template <class Visit>
  void for_each_row(Visit visit) const {
    for (int i = lower[0]; i < upper[0] && extent(2) > 0; ++i) {
      for (int j = lower[1]; j < upper[1]; ++j) visit(Index{i, j, lower[2]});
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for_each_row([&](Index index) {
      for (; index[2] < upper[2]; ++index[2]) visit(std::as_const(index));
    });
  }
};

/// A zeroed array whose rows can start on cache lines.
class Field {
 public:
  Field() = default;
  explicit Field(std::size_t size);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] double* data() { return first_; }
  [[nodiscard]] const double* data() const { return first_; }
  double& operator[](std::ptrdiff_t i) { return data()[i]; }
  double operator[](std::ptrdiff_t i) const { return data()[i]; }
  void assign(const Field& other);
  void clear();

 private:
  struct Free {
    void operator()(double* values) const noexcept;
  };
  std::size_t size_ = 0;
  std::unique_ptr<double, Free> values_;
  double* first_ = nullptr;
};

/// Where a node lies in a padded array. A slot along which the array is constant has stride 0.
struct Addressing {
  Strides strides{};
  std::ptrdiff_t origin = 0;
  std::size_t size = 0;

  [[nodiscard]] std::ptrdiff_t operator()(const Index& index) const {
    return origin + index[0] * strides[0] + index[1] * strides[1] + index[2];
  }
};

/// The addressing of a row-major array over `box`.
[[nodiscard]] Addressing packed(const Box& box);

/// Copies chosen nodes, wherever they live, to chosen places of a local array.
class Gather {
 public:
  Gather(MPI_Comm comm, std::size_t field_size, std::vector<PetscInt> places,
         std::vector<PetscSFNode> sources);

  /// Collective.
  void operator()(const Field& from, double* to) const;

 private:
  Owned<PetscSF, PetscSFDestroy> forest_;
};

/// The axes of a plan, their division among ranks by a DMDA, and this rank's padded arrays.
/// A small grid is left to the first few ranks; the others own no nodes.
class Layout {
 public:
  /// Layers of nodes around each rank's own. Beyond the grid's ends they hold zeros.
  static constexpr int padding = 8;

  /// Collective.
  Layout(const Communicator& comm, const Model& model, const GridPlan& plan);

  [[nodiscard]] const Communicator& comm() const { return comm_; }

  /// The ranks that own nodes; unset on the others.
  [[nodiscard]] const std::optional<Communicator>& workers() const { return workers_; }

  [[nodiscard]] std::size_t dimension() const { return axes_.size(); }
  [[nodiscard]] int slot(std::size_t state) const {
    return static_cast<int>(3 - axes_.size() + state);
  }
  [[nodiscard]] const Axis& axis(std::size_t state) const { return axes_[state]; }
  [[nodiscard]] const Box& whole() const { return whole_; }
  [[nodiscard]] const Box& owned() const { return boxes_[comm_.rank()]; }
  [[nodiscard]] bool owns_end(std::size_t state, int side) const;
  [[nodiscard]] bool is_sink(const Index& node) const;

  /// The owned nodes and the neighbours' nodes that a stencil reaches.
  [[nodiscard]] Box with_halo() const;

  [[nodiscard]] const Addressing& address() const { return address_; }
  [[nodiscard]] Field make_field() const { return Field(address_.size); }

  /// For arrays that vary only with the states whose bits are set, and along the rows.
  [[nodiscard]] Addressing address_varying(std::uint64_t states) const;

  /// The row of a node in PETSc's vectors and matrices.
  [[nodiscard]] PetscInt row_of(const Index& node) const;

  /// Fills the halo from the neighbours. Collective over the workers.
  void exchange(Field& field) const;

  /// Fetches the nodes of `box` as a row-major array. Collective over all ranks.
  [[nodiscard]] Gather gather(const Box& box) const;

  /// Between a field and a row-major array of the owned nodes.
  void pack(const Field& field, std::span<double> values) const;
  void unpack(std::span<const double> values, Field& field) const;

  /// The states at the nodes of `box`, in row-major order.
  [[nodiscard]] Matrix points(const Box& box) const;

 private:
  struct FreeCommunicator {
    void operator()(MPI_Comm* comm) const noexcept;
  };

  void divide(const GridPlan& plan);
  [[nodiscard]] Addressing address_in(const Box& box, std::uint64_t states) const;
  [[nodiscard]] int owner(const Index& node) const;
  [[nodiscard]] Index wrapped(Index index) const;

  /// Fetches each node of `box` outside `skip` to the place that `to` gives it.
  [[nodiscard]] Gather gather(MPI_Comm comm, const Box& box, const Box& skip,
                              const Addressing& to) const;

  Communicator comm_;
  std::unique_ptr<MPI_Comm, FreeCommunicator> split_;
  std::optional<Communicator> workers_;
  std::vector<Axis> axes_;
  int halo_ = 4;
  Box whole_{{0, 0, 0}, {1, 1, 1}};
  std::vector<Box> boxes_;                ///< Of each rank.
  std::array<std::vector<int>, 3> cuts_;  ///< Where each slot's shares end.
  std::vector<PetscInt> first_rows_;
  Addressing address_;
  std::optional<Gather> halo_gather_;
};

/// This rank's part of the L1 distance between two fields.
[[nodiscard]] double local_distance(const Layout& layout, const Field& a, const Field& b);

}  // namespace fisherflow
