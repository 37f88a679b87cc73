#include "fisherflow/family/lattice.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>
#include <xsimd/xsimd.hpp>

namespace fisherflow {
namespace {

using Lanes = xsimd::batch<double>;

constexpr std::size_t width = Lanes::size;
constexpr std::size_t mirrored_axes = std::countr_zero(width);

double coordinate_at(const LatticeShape& shape, int place) {
  const double u = 0.5 * shape.spacing * place;
  return shape.stretch == 0.0 ? u : std::sinh(shape.stretch * u) / shape.stretch;
}

int farthest_place(const LatticeShape& shape) {
  int place = 0;
  while (coordinate_at(shape, place + 1) <= shape.reach) ++place;
  return place;
}

/// The sign that a mirror image gives to a monomial.
double sign_of(std::size_t parity, std::size_t lane) {
  return std::popcount(parity & lane) % 2 == 0 ? 1.0 : -1.0;
}

/// Sums `count` terms for each of `rows` results, four at a time so that additions overlap.
template <class Term, class Store>
[[gnu::always_inline]] inline void sum_rows(std::size_t rows, std::size_t count, const Term& term,
                                            const Store& store) {
  std::size_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    Lanes a(0.0), b(0.0), c(0.0), d(0.0);
    for (std::size_t k = 0; k < count; ++k) {
      a += term(row, k);
      b += term(row + 1, k);
      c += term(row + 2, k);
      d += term(row + 3, k);
    }
    store(row, a);
    store(row + 1, b);
    store(row + 2, c);
    store(row + 3, d);
  }
  for (; row < rows; ++row) {
    Lanes sum(0.0);
    for (std::size_t k = 0; k < count; ++k) sum += term(row, k);
    store(row, sum);
  }
}

}  // namespace

Lattice::Lattice(std::size_t states, const LatticeShape& shape)
    : shape_(shape), farthest_(farthest_place(shape)), levels_(states), work_(states + 1) {
  for (int place = 0; place <= farthest_; ++place) {
    coordinates_.push_back(coordinate_at(shape, place));
  }
  std::vector<int> path(states);
  std::vector<int> leaves;
  grow(0, shape.reach * shape.reach, path, leaves);
  for (Level& level : levels_) level.starts.push_back(level.places.size());

  const std::size_t count = leaves.size() / states;
  rule_ = {Matrix(states, count * width), std::vector<double>(count * width)};
  for (std::size_t leaf = 0; leaf < count; ++leaf) {
    double weight = 0.5;  // A cell has two nodes.
    for (std::size_t axis = 0; axis < states; ++axis) {
      const int place = leaves[leaf * states + axis];
      const double z = coordinate(place);
      weight *= shape.spacing * std::sqrt(1.0 + shape.stretch * shape.stretch * z * z);
      if (axis < mirrored_axes && place == 0) weight /= 2.0;
      for (std::size_t lane = 0; lane < width; ++lane) {
        rule_.nodes(axis, leaf * width + lane) = (lane >> axis & 1U) != 0 ? -z : z;
      }
    }
    std::fill_n(&rule_.weights[leaf * width], width, weight);
  }
}

// Nodes are counted by their squared distance, in bins, one axis after another.
double Lattice::count(std::size_t states, const LatticeShape& shape) {
  constexpr std::size_t bins = 256;
  const int farthest = farthest_place(shape);
  double total = 0.0;
  for (const int first : {-farthest, 1 - farthest}) {
    std::vector<double> counts(bins + 1);
    counts[0] = 1.0;
    for (std::size_t axis = 0; axis < states; ++axis) {
      std::vector<double> next(bins + 1);
      for (int place = first; place <= farthest; place += 2) {
        const auto shift = static_cast<std::size_t>(
            std::lround(bins * std::pow(coordinate_at(shape, place) / shape.reach, 2)));
        for (std::size_t k = shift; k <= bins; ++k) next[k] += counts[k - shift];
      }
      counts = std::move(next);
    }
    total += std::reduce(counts.begin(), counts.end());
  }
  return total;
}

double Lattice::coordinate(int place) const {
  return std::copysign(coordinates_[std::abs(place)], place);
}

// A node's places are all even or all odd.
void Lattice::grow(std::size_t axis, double room, std::vector<int>& path,
                   std::vector<int>& leaves) {
  if (axis == levels_.size()) {
    leaves.insert(leaves.end(), path.begin(), path.end());
    return;
  }
  Level& level = levels_[axis];
  level.starts.push_back(level.places.size());
  const auto later_axes = static_cast<double>(levels_.size() - axis - 1);
  for (int place = axis < mirrored_axes ? 0 : -farthest_; place <= farthest_; ++place) {
    if (axis > 0 && (place - path[0]) % 2 != 0) continue;
    const double left = room - std::pow(coordinate(place), 2);
    if (left < later_axes * std::pow(coordinate(place % 2), 2)) continue;
    path[axis] = place;
    level.places.push_back(place);
    grow(axis + 1, left, path, leaves);
  }
}

const Lattice::Plan& Lattice::plan(std::size_t degree) const {
  const auto found = std::ranges::find(plans_, degree, &Plan::degree);
  if (found != plans_.end()) return *found;
  Plan& made = plans_.emplace_back();
  made.degree = degree;
  for (int place = -farthest_; place <= farthest_; ++place) {
    double power = 1.0;
    for (std::size_t k = 0; k <= degree; ++k, power *= coordinate(place)) {
      made.powers.push_back(power);
    }
  }
  for (std::size_t axis = 0; axis <= levels_.size(); ++axis) {
    std::vector<std::size_t>& ends = made.ends.emplace_back(1, 0);
    for (std::size_t k = 0; k <= degree; ++k) {
      ends.push_back(Monomials::count(levels_.size() - axis, k));
    }
  }
  const Monomials monomials(levels_.size(), degree);
  for (std::size_t k = 0; k < monomials.size(); ++k) {
    std::size_t& parity = made.parities.emplace_back(0);
    for (std::size_t axis = 0; axis < mirrored_axes; ++axis) {
      parity |= (monomials.powers(k)[axis] & 1U) << axis;
    }
  }
  return made;
}

double* Lattice::tables(const Plan& plan, std::size_t axis, std::size_t count) const {
  std::vector<double>& work = work_[axis];
  const std::size_t needed = count * plan.ends[axis].back() * width;
  if (work.size() < needed + width) work.resize(needed + width);
  void* start = work.data();
  std::size_t space = work.size() * sizeof(double);
  return static_cast<double*>(std::align(sizeof(Lanes), needed * sizeof(double), start, space));
}

/// The branches of one parent, and the layout of their tables.
struct Lattice::Fork {
  std::size_t first = 0;
  std::size_t count = 0;
  const std::size_t* outer = nullptr;  ///< The ends of the degrees in the parent's table.
  const std::size_t* inner = nullptr;  ///< The same in a branch's.
  std::size_t terms = 0;
  std::size_t stride = 0;          ///< From one branch's table to the next.
  const double* powers = nullptr;  ///< Of the first branch's coordinate.
  std::size_t step = 0;            ///< From one branch's powers to the next.
};

Lattice::Fork Lattice::fork_at(const Plan& plan, std::size_t axis, std::size_t parent) const {
  const Level& level = levels_[axis];
  const std::size_t first = level.starts[parent];
  const std::size_t terms = plan.degree + 1;
  return {.first = first,
          .count = level.starts[parent + 1] - first,
          .outer = plan.ends[axis].data(),
          .inner = plan.ends[axis + 1].data(),
          .terms = terms,
          .stride = plan.ends[axis + 1].back() * width,
          .powers = &plan.powers[(level.places[first] + farthest_) * terms],
          .step = (axis == 0 ? 1 : 2) * terms};
}

// A branch's table has an entry for each monomial in the later axes. Such a monomial j of degree g,
// times the power b of this axis, has the place ends[g + b] + j in the parent's table.
void Lattice::gather(const Plan& plan, std::size_t axis, std::size_t parent, const double* field,
                     double* out) const {
  const Fork fork = fork_at(plan, axis, parent);
  const double* in = field + fork.first * width;
  if (axis + 1 < levels_.size()) {
    double* const own = tables(plan, axis + 1, fork.count);
    for (std::size_t c = 0; c < fork.count; ++c)
      gather(plan, axis + 1, fork.first + c, field, own + c * fork.stride);
    in = own;
  }
  for (std::size_t g = 0; g < fork.terms && fork.inner[g] < fork.inner[g + 1]; ++g) {
    for (std::size_t j = fork.inner[g]; j < fork.inner[g + 1]; ++j) {
      sum_rows(
          fork.terms - g, fork.count,
          [=](std::size_t b, std::size_t c) {
            return Lanes(fork.powers[c * fork.step + b]) *
                   Lanes::load_unaligned(in + c * fork.stride + j * width);
          },
          [=](std::size_t b, const Lanes& sum) {
            sum.store_unaligned(out + (fork.outer[g + b] + j) * width);
          });
    }
  }
}

// The transpose of `gather`.
void Lattice::scatter(const Plan& plan, std::size_t axis, std::size_t parent, const double* in,
                      double* values) const {
  const Fork fork = fork_at(plan, axis, parent);
  const bool is_last = axis + 1 == levels_.size();
  double* const out = is_last ? values + fork.first * width : tables(plan, axis + 1, fork.count);
  for (std::size_t g = 0; g < fork.terms && fork.inner[g] < fork.inner[g + 1]; ++g) {
    for (std::size_t j = fork.inner[g]; j < fork.inner[g + 1]; ++j) {
      sum_rows(
          fork.count, fork.terms - g,
          [=](std::size_t c, std::size_t b) {
            return Lanes(fork.powers[c * fork.step + b]) *
                   Lanes::load_unaligned(in + (fork.outer[g + b] + j) * width);
          },
          [=](std::size_t c, const Lanes& sum) {
            sum.store_unaligned(out + c * fork.stride + j * width);
          });
    }
  }
  for (std::size_t c = 0; !is_last && c < fork.count; ++c) {
    scatter(plan, axis + 1, fork.first + c, out + c * fork.stride, values);
  }
}

std::vector<double> Lattice::moments(std::span<const double> field, std::size_t degree) const {
  const Plan& chosen = plan(degree);
  double* const root = tables(chosen, 0, 1);
  gather(chosen, 0, 0, field.data(), root);
  std::vector<double> sums(chosen.parities.size());
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (std::size_t lane = 0; lane < width; ++lane) {
      sums[k] += sign_of(chosen.parities[k], lane) * root[k * width + lane];
    }
  }
  return sums;
}

void Lattice::evaluate(std::span<const double> polynomial, std::size_t degree,
                       std::span<double> values) const {
  const Plan& chosen = plan(degree);
  double* const root = tables(chosen, 0, 1);
  for (std::size_t k = 0; k < chosen.parities.size(); ++k) {
    for (std::size_t lane = 0; lane < width; ++lane) {
      root[k * width + lane] = sign_of(chosen.parities[k], lane) * polynomial[k];
    }
  }
  scatter(chosen, 0, 0, root, values.data());
}

}  // namespace fisherflow
