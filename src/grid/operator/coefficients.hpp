#pragma once

#include <set>
#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/generator.hpp"
#include "grid/operator/jumps.hpp"

namespace fisherflow {

/// One coefficient at every node. It is stored once along slots on which it does not vary.
struct Coefficient {
  Addressing address{};
  Field values;
  bool varies_in_row = true;

  [[nodiscard]] bool is_zero() const { return values.size() == 0; }
  [[nodiscard]] const double* at(const Index& index) const {
    return values.data() + address(index);
  }
};

/// The terms of the operator along one state.
struct AxisTerms {
  Coefficient diffusion;  ///< a / (2 X'^2), less what the diagonals carry.
  Coefficient velocity;   ///< Nodes in unit time, with Ito's term.
  Coefficient damping;
};

/// The mixed term of two states, with C = a_ij / (X_i' X_j').
struct CrossTerm {
  std::size_t first = 0;
  std::size_t second = 0;

  /// +1 or -1: a second difference along that diagonal, with coefficient C / 2 times that sign.
  /// 0: beside walls, which have no closure for diagonals, nested first differences of C / 2.
  int diagonal = 0;
  Coefficient coefficient{};
};

/// A model's coefficients in the grid's own coordinates, on a rank's nodes and halo. They are zero
/// at sinks, and where the model's are not valid.
class NodeCoefficients {
 public:
  NodeCoefficients(const Layout& layout, const Model& model, const GridPlan& plan);

  /// Collective over the workers.
  void set_time(std::span<const Instant> instants);

  [[nodiscard]] const AxisTerms& along(std::size_t state) const { return axes_[state]; }
  [[nodiscard]] const std::vector<CrossTerm>& cross_terms() const { return cross_; }
  [[nodiscard]] const Coefficient& killing() const { return killing_; }
  [[nodiscard]] double radius() const { return radius_; }
  [[nodiscard]] const std::vector<std::pair<Index, double>>& invalid() const { return invalid_; }

 private:
  void allocate(std::uint64_t extra_states);
  [[nodiscard]] int orientation(const Expr& correlation) const;

  /// Returns whether every node was valid.
  bool fill(std::span<const Instant> instants);
  void evaluate(const Box& box, std::span<const Instant> instants);
  bool zero_unusable(const Index& row, std::span<double* const> values, int length, double t,
                     bool must_be_positive);
  void store_row(const Index& row, std::span<double* const> values, int length);

  const Layout& layout_;
  const Model& model_;
  std::vector<bool> damped_;
  std::vector<AxisTerms> axes_;
  std::vector<CrossTerm> cross_;
  Coefficient killing_;

  /// For each state its drift and diffusion, then each cross term, then the killing rate.
  Program program_;
  std::optional<JumpAverager> averager_;
  Matrix values_;
  Matrix addend_;
  Matrix metrics_;
  std::vector<double> faults_;
  std::vector<double> inverse_slope_;  ///< 1 / X' and X'' along a row.
  std::vector<double> curvature_;
  std::vector<double> row_radius_;
  bool stored_in_full_ = false;
  double radius_ = 0.0;
  std::vector<std::pair<Index, double>> invalid_;
  std::set<Index> known_invalid_;
};

}  // namespace fisherflow
