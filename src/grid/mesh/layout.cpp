#include "fisherflow/grid/layout.hpp"

#include <petscdmda.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <new>

#include "grid/mesh/closure.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = 2U << 20U;

/// With fewer nodes than this a rank spends more time on messages than it saves.
constexpr double least_nodes_per_rank = 2048.0;

/// How many ways to cut each slot: as many ranks as possible, and then the least surface. Rows are
/// cut last, since long rows run fastest.
Index choose_cuts(const Box& whole, const Index& least_share, int ranks) {
  const auto most = [&](int slot) { return std::max(1, whole.extent(slot) / least_share[slot]); };
  Index best{1, 1, 1};
  std::pair<int, double> best_score{1, -std::numeric_limits<double>::infinity()};
  for (int a = 1; a <= std::min(most(0), ranks); ++a) {
    for (int b = 1; b <= std::min(most(1), ranks / a); ++b) {
      const int c = std::min(most(2), ranks / (a * b));
      const double surface = (a - 1.0) / whole.extent(0) + 1.01 * (b - 1.0) / whole.extent(1) +
                             3.0 * (c - 1.0) / whole.extent(2);
      if (const std::pair score{a * b * c, -surface}; score > best_score) {
        best_score = score;
        best = {a, b, c};
      }
    }
  }
  return best;
}

/// This rank's box in a DMDA, whose first direction is the contiguous one.
Box share_of(MPI_Comm comm, const Box& whole, const Index& cuts) {
  DM raw = nullptr;
  check(DMDACreate3d(comm, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_BOX,
                     whole.extent(2), whole.extent(1), whole.extent(0), cuts[2], cuts[1], cuts[0],
                     1, 0, nullptr, nullptr, nullptr, &raw));
  const Owned<DM, DMDestroy> grid(raw);
  check(DMSetUp(raw));
  std::array<PetscInt, 3> first{};
  std::array<PetscInt, 3> count{};
  check(
      DMDAGetCorners(raw, &first[2], &first[1], first.data(), &count[2], &count[1], count.data()));
  Box box;
  for (int slot = 0; slot < 3; ++slot) {
    box =
        box.with(slot, static_cast<int>(first[slot]), static_cast<int>(first[slot] + count[slot]));
  }
  return box;
}

}  // namespace

std::size_t Box::size() const {
  std::size_t count = 1;
  for (int slot = 0; slot < 3; ++slot) count *= std::max(extent(slot), 0);
  return count;
}

bool Box::contains(const Index& index) const {
  for (int slot = 0; slot < 3; ++slot) {
    if (index[slot] < lower[slot] || index[slot] >= upper[slot]) return false;
  }
  return true;
}

std::size_t Box::place(const Index& index) const {
  std::size_t place = 0;
  for (int slot = 0; slot < 3; ++slot) place = place * extent(slot) + (index[slot] - lower[slot]);
  return place;
}

Box Box::with(int slot, int from, int to) const {
  Box box = *this;
  box.lower[slot] = from;
  box.upper[slot] = to;
  return box;
}

Addressing packed(const Box& box) {
  Addressing address{
      {std::ptrdiff_t{box.extent(1)} * box.extent(2), box.extent(2), 1}, 0, box.size()};
  address.origin = -address(box.lower);
  return address;
}

Field::Field(std::size_t size) : size_(size) {
  // A stencil reads many planes at once, which would exhaust the TLB with small pages.
  const std::size_t alignment = size * sizeof(double) >= 2 * huge_page ? huge_page : cache_line;
  const std::size_t bytes = (size * sizeof(double) / alignment + 1) * alignment;
  values_.reset(static_cast<double*>(
      std::aligned_alloc(alignment, bytes + (alignment == huge_page ? huge_page : 0))));
  if (!values_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (alignment == huge_page) madvise(values_.get(), bytes, MADV_HUGEPAGE);
#endif
  // Arrays that start alike within a huge page would compete for the same cache sets.
  thread_local std::size_t count = 0;
  first_ = values_.get() + (alignment == huge_page ? count++ % 16 * 4296 : 0);
  clear();
}

void Field::Free::operator()(double* values) const noexcept { std::free(values); }
void Field::assign(const Field& other) { std::copy_n(other.data(), size_, data()); }
void Field::clear() { std::fill_n(data(), size_, 0.0); }

Gather::Gather(MPI_Comm comm, std::size_t field_size, std::vector<PetscInt> places,
               std::vector<PetscSFNode> sources) {
  PetscSF raw = nullptr;
  check(PetscSFCreate(comm, &raw));
  forest_.reset(raw);
  check(PetscSFSetGraph(raw, static_cast<PetscInt>(field_size),
                        static_cast<PetscInt>(places.size()), places.data(), PETSC_COPY_VALUES,
                        sources.data(), PETSC_COPY_VALUES));
}

void Gather::operator()(const Field& from, double* to) const {
  check(PetscSFBcastBegin(forest_.get(), MPI_DOUBLE, from.data(), to, MPI_REPLACE));
  check(PetscSFBcastEnd(forest_.get(), MPI_DOUBLE, from.data(), to, MPI_REPLACE));
}

void Layout::FreeCommunicator::operator()(MPI_Comm* comm) const noexcept {
  if (*comm != MPI_COMM_NULL) MPI_Comm_free(comm);
  std::default_delete<MPI_Comm>()(comm);
}

Layout::Layout(const Communicator& comm, const Model& model, const GridPlan& plan)
    : comm_(comm), boxes_(comm.size()) {
  for (std::size_t i = 0; i < plan.size(); ++i) {
    axes_.emplace_back(plan[i], model.domain[i]);
    // Interpolation around a periodic axis reaches as far as damping does.
    if (plan[i].damped || axes_[i].is_periodic()) halo_ = 5;
  }
  for (std::size_t i = 0; i < plan.size(); ++i) whole_.upper[slot(i)] = axes_[i].size();
  divide(plan);
  first_rows_ = {0};
  for (const Box& box : boxes_) {
    first_rows_.push_back(first_rows_.back() + static_cast<PetscInt>(box.size()));
    for (int s = 0; s < 3; ++s) {
      if (box.upper[s] > (cuts_[s].empty() ? 0 : cuts_[s].back())) cuts_[s].push_back(box.upper[s]);
    }
  }
  if (!workers_) return;
  address_ = address_varying(~0ULL);
  if (with_halo().size() > owned().size()) {
    halo_gather_ = gather(workers_->raw(), with_halo(), owned(), address_);
  }
}

void Layout::divide(const GridPlan& plan) {
  Index least_share{1, 1, 1};
  for (std::size_t i = 0; i < plan.size(); ++i) {
    least_share[slot(i)] = axes_[i].has(is_wall) ? wall_width : padding;
  }
  // A line is never divided: its long run is found by an elimination from end to end.
  const double useful =
      plan.size() == 1 ? 1.0 : std::max(1.0, count_points(plan) / least_nodes_per_rank);
  const Index cuts =
      choose_cuts(whole_, least_share, static_cast<int>(std::min<double>(useful, comm_.size())));
  const int count = cuts[0] * cuts[1] * cuts[2];
  if (count == 1) {
    boxes_[0] = whole_;
    if (comm_.rank() == 0) workers_ = Communicator::self();
    return;
  }
  split_.reset(std::make_unique<MPI_Comm>().release());
  MPI_Comm_split(comm_.raw(), comm_.rank() < count ? 0 : MPI_UNDEFINED, comm_.rank(), split_.get());
  Box mine;
  if (comm_.rank() < count) {
    workers_.emplace(*split_);
    mine = share_of(*split_, whole_, cuts);
  }
  MPI_Allgather(&mine, sizeof(Box), MPI_BYTE, boxes_.data(), sizeof(Box), MPI_BYTE, comm_.raw());
}

bool Layout::owns_end(std::size_t state, int side) const {
  const int s = slot(state);
  return owned().size() > 0 &&
         (side == 0 ? owned().lower[s] == 0 : owned().upper[s] == whole_.upper[s]);
}

bool Layout::is_sink(const Index& node) const {
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].is_sink(node[slot(i)])) return true;
  }
  return false;
}

Box Layout::with_halo() const {
  Box box = owned();
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].is_periodic() || !owns_end(i, 0)) box.lower[slot(i)] -= halo_;
    if (axes_[i].is_periodic() || !owns_end(i, 1)) box.upper[slot(i)] += halo_;
  }
  return box;
}

Addressing Layout::address_varying(std::uint64_t states) const {
  return address_in(owned(), states);
}

Addressing Layout::address_in(const Box& box, std::uint64_t states) const {
  // A margin at either end lets SIMD loads run past the last row's padding.
  constexpr std::ptrdiff_t margin = 2 * std::ptrdiff_t{padding};
  Addressing address{.origin = margin};
  std::ptrdiff_t stride = 1;
  for (std::size_t i = axes_.size(); i-- > 0;) {
    const int s = slot(i);
    if (s != 2 && (states >> i & 1U) == 0) continue;
    address.strides[s] = stride;
    address.origin += stride * (padding - box.lower[s]);
    std::ptrdiff_t length = box.extent(s) + 2 * padding;
    // An odd number of cache lines a row, and of rows a plane, spreads a stencil over the cache's
    // sets.
    if (s == 2) length = ((length + padding - 1) / padding | 1) * padding;
    stride *= s == 2 ? length : length | 1;
  }
  address.size = stride + 2 * margin;
  return address;
}

Index Layout::wrapped(Index index) const {
  for (std::size_t i = 0; i < axes_.size(); ++i) index[slot(i)] = axes_[i].node_at(index[slot(i)]);
  return index;
}

int Layout::owner(const Index& node) const {
  std::size_t rank = 0;
  for (int s = 0; s < 3; ++s) {
    rank =
        rank * cuts_[s].size() + (std::ranges::upper_bound(cuts_[s], node[s]) - cuts_[s].begin());
  }
  return static_cast<int>(rank);
}

PetscInt Layout::row_of(const Index& node) const {
  const int rank = owner(node);
  return first_rows_[rank] + static_cast<PetscInt>(boxes_[rank].place(node));
}

Gather Layout::gather(MPI_Comm comm, const Box& box, const Box& skip, const Addressing& to) const {
  std::vector<Addressing> addresses;
  for (const Box& share : boxes_) addresses.push_back(address_in(share, ~0ULL));
  std::vector<PetscInt> places;
  std::vector<PetscSFNode> sources;
  box.for_each([&](const Index& index) {
    if (skip.contains(index)) return;
    const Index node = wrapped(index);
    const int rank = owner(node);
    places.push_back(static_cast<PetscInt>(to(index)));
    sources.push_back({rank, static_cast<PetscInt>(addresses[rank](node))});
  });
  return {comm, address_.size, std::move(places), std::move(sources)};
}

Gather Layout::gather(const Box& box) const { return gather(comm_.raw(), box, {}, packed(box)); }

void Layout::exchange(Field& field) const {
  if (halo_gather_) (*halo_gather_)(field, field.data());
}

void Layout::pack(const Field& field, std::span<double> values) const {
  owned().for_each_row([&](const Index& row) {
    std::copy_n(field.data() + address_(row), owned().extent(2), &values[owned().place(row)]);
  });
}

void Layout::unpack(std::span<const double> values, Field& field) const {
  owned().for_each_row([&](const Index& row) {
    std::copy_n(&values[owned().place(row)], owned().extent(2), &field[address_(row)]);
  });
}

Matrix Layout::points(const Box& box) const {
  Matrix points(axes_.size(), box.size());
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const int s = slot(i);
    const Axis& axis = axes_[i];
    const auto state_at = [&](int k) {
      return axis.node(k >= 0 && k < axis.size() ? k : axis.node_at(k))[0];
    };
    double* next = points.row(i).data();
    box.for_each_row([&](const Index& row) {
      if (s != 2) next = std::fill_n(next, box.extent(2), state_at(row[s]));
      for (int k = box.lower[2]; s == 2 && k < box.upper[2]; ++k) *next++ = state_at(k);
    });
  }
  return points;
}

double local_distance(const Layout& layout, const Field& a, const Field& b) {
  const int length = layout.owned().extent(2);
  double sum = 0.0;
  layout.owned().for_each_row([&](const Index& row) {
    const double* const x = a.data() + layout.address()(row);
    const double* const y = b.data() + layout.address()(row);
    double in_row = 0.0;
#pragma omp simd reduction(+ : in_row)
    for (int k = 0; k < length; ++k) in_row += std::abs(x[k] - y[k]);
    sum += in_row;
  });
  return sum;
}

}  // namespace fisherflow
