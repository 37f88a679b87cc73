#include "family/tensor/nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "family/affine_frame.hpp"
#include "family/tensor/fixed_statistics.hpp"
#include "family/tensor/mirror_table.hpp"
#include "family/tensor/product_table.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

Matrix side_by_side(const Matrix& left, const Matrix& right) {
  Matrix both(left.rows(), left.columns() + right.columns());
  for (std::size_t i = 0; i < left.rows(); ++i) {
    std::ranges::copy(right.row(i), std::ranges::copy(left.row(i), both.row(i).begin()).out);
  }
  return both;
}

void add_face(Nodes& nodes, const Basis& basis, std::size_t count, std::size_t axis, bool upper) {
  Basis rest = basis;
  BasisEnd& end = upper ? rest.axes[axis].upper : rest.axes[axis].lower;
  if (!end.absorbs) return;
  // Formulas may be 0 / 0 on the face itself.
  const double inset = end.is_singular || basis.fixed ? 1e-10 * (1.0 + std::abs(end.at)) : 0.0;
  std::vector<Rule> factors;
  for (const BasisAxis& each : basis.axes) factors.push_back(each.rule(count));
  factors[axis] = {Matrix(1, 1, upper ? end.at - inset : end.at + inset), {1.0}};
  const Rule face = tensor_product(factors);
  // Without the factor that vanishes, the background is its own inward slope.
  end.power = 0.0;
  for (std::size_t n = 0; n < face.weights.size(); ++n) {
    nodes.exits.push_back(
        {axis, upper, end.is_singular, face.weights[n] * rest.background(face.nodes, n)});
  }
  nodes.z = side_by_side(nodes.z, face.nodes);
}

void add_offsets(Nodes& nodes, const FixedStatistics& fixed) {
  const std::size_t last = fixed.size();
  nodes.offsets = as_vector(fixed.derivatives(0, nodes.z).front().row(last));
  for (const Matrix& slopes : fixed.derivatives(1, nodes.z)) {
    nodes.offset_slopes.emplace_back(as_vector(slopes.row(last)));
  }
  const FixedFamily& family = fixed.family();
  for (std::size_t k = 0; k < last; ++k) {
    const auto is_finite = [k](const MatrixXd& table) { return table.row(k).allFinite(); };
    if (std::ranges::all_of(nodes.tables, is_finite)) continue;
    if (!family.powers.empty()) throw NumericalError("the powers overflow on the family's box");
    throw InputError(
        fmt::format("{}: this statistic or its slope is not finite in part of the domain",
                    family.statistics[k].place));
  }
}

void set_upright(Nodes& nodes) {
  constexpr Index most_statistics = 16;
  nodes.upright.clear();
  if (nodes.compact || nodes.values().rows() > most_statistics) return;
  for (const MatrixXd& table : nodes.tables) nodes.upright.emplace_back(table.transpose());
}

const MatrixXd& upright_of(const Nodes& nodes, TablePart part) {
  return nodes.upright[static_cast<std::size_t>(part)];
}

}  // namespace

Nodes::Nodes(const Basis& basis, std::size_t count, const Surfaces& surfaces, bool is_compact) {
  const Rule rule = basis.rule(count, surfaces);
  z = rule.nodes;
  for (std::size_t i = 0; i < basis.dimension(); ++i) {
    for (const bool upper : {false, true}) add_face(*this, basis, count, i, upper);
  }
  weights.setZero(static_cast<Index>(z.columns()));
  weights.head(std::ssize(rule.weights)) = as_vector(basis.with_background(rule).weights);
  if (is_compact) {
    const std::array lines{basis.axes[0].rule(count).nodes, basis.axes[1].rule(count).nodes};
    if (basis.is_radial()) {
      compact = std::make_unique<MirrorTable>(basis, lines[0]);
    } else {
      compact = std::make_unique<ProductTable>(basis, lines);
    }
  }
  const Matrix rest = is_compact ? to_matrix(as_matrix(z).rightCols(std::ssize(exits))) : z;
  for (const Matrix& part : basis.values_and_slopes(rest)) tables.emplace_back(as_matrix(part));
  if (basis.fixed) add_offsets(*this, *basis.fixed);
  set_upright(*this);
}

Weighing Nodes::weigh(const VectorXd& theta) const {
  Weighing result{.heights = combine(TablePart::value, theta, weights), .masses = {}};
  if (offsets.size() > 0) result.heights += offsets;
  const double top = result.heights.maxCoeff();
  // The floor keeps subnormal numbers, which are slow, out of every later product.
  result.heights = (result.heights.array() - top).max(-300.0).exp();
  const double total = result.heights.dot(weights);
  result.heights *= 1.0 / total;
  result.masses = result.heights.cwiseProduct(weights);
  double* const masses = result.masses.data();
#pragma omp simd
  for (Index n = 0; n < weights.size(); ++n)
    masses[n] = masses[n] <= negligible_mass ? 0.0 : masses[n];
  result.log_normaliser = top + std::log(total);
  return result;
}

bool Nodes::mix(const MatrixXd& mixing) {
  if (compact && !compact->mix(mixing)) return false;
  for (MatrixXd& part : tables) part = product(mixing, part);
  set_upright(*this);
  return true;
}

VectorXd Nodes::combine(TablePart part, const VectorXd& theta, const VectorXd& wanted) const {
  if (!upright.empty()) return upright_of(*this, part) * theta;
  VectorXd result(weights.size());
  if (compact) compact->combine(part, theta, wanted, result);
  if (compact && part == TablePart::value)
    result.head(compact->nodes()).array() += compact->origin().dot(theta);
  result.tail(values().cols()).noalias() = table(part).transpose() * theta;
  return result;
}

VectorXd Nodes::sums(TablePart part, const VectorXd& field) const {
  if (!upright.empty()) return upright_of(*this, part).transpose() * field;
  VectorXd result = table(part) * field.tail(values().cols());
  if (compact) result += compact->sums(part, field);
  if (compact && part == TablePart::value)
    result += field.head(compact->nodes()).sum() * compact->origin();
  return result;
}

MatrixXd Nodes::products(TablePart left, TablePart right, const VectorXd& field,
                         const VectorXd& centre) const {
  const auto only_for_values = [](TablePart part, const VectorXd& point) -> VectorXd {
    return (part == TablePart::value ? 1.0 : 0.0) * point;
  };
  MatrixXd result = compact ? compact->products(left, right, field)
                            : MatrixXd::Zero(centre.size(), centre.size()).eval();
  if (compact && (left == TablePart::value || right == TablePart::value)) {
    const VectorXd before = only_for_values(left, centre - compact->origin());
    const VectorXd after = only_for_values(right, centre - compact->origin());
    const VectorXd left_sums =
        compact->sums(left, field) - field.head(compact->nodes()).sum() * before;
    result.noalias() -= left_sums * after.transpose();
    result.noalias() -= before * compact->sums(right, field).transpose();
  }
  const VectorXd from = only_for_values(left, centre);
  const VectorXd to = only_for_values(right, centre);
  if (!upright.empty()) {
    const MatrixXd lefts = upright_of(*this, left).rowwise() - from.transpose();
    const std::span view(field.data(), field.data() + field.size());
    if (left == right) return weighted_product(lefts, view, lefts);
    return weighted_product(lefts, view, upright_of(*this, right).rowwise() - to.transpose());
  }
  constexpr Index block_size = 128;  // Stays in cache between filling and multiplying.
  const auto weighting = field.tail(values().cols());
  MatrixXd lefts(centre.size(), std::min(block_size, weighting.size()));
  MatrixXd rights(lefts.rows(), lefts.cols());
  for (Index n = 0; n < weighting.size();) {
    Index filled = 0;
    for (; n < weighting.size() && filled < block_size; ++n) {
      if (weighting[n] == 0.0) continue;
      lefts.col(filled) = weighting[n] * (table(left).col(n) - from);
      rights.col(filled++) = table(right).col(n) - to;
    }
    result += outer(lefts.leftCols(filled), rights.leftCols(filled));
  }
  return result;
}

MatrixXd Nodes::covariance(const VectorXd& masses, const VectorXd& means) const {
  if (!upright.empty()) return products(TablePart::value, TablePart::value, masses, means);
  if (!compact) return gram(values(), means, masses);
  MatrixXd result = compact->products(TablePart::value, TablePart::value, masses);
  const VectorXd centre = means - compact->origin();
  result.noalias() -= centre * centre.transpose();
  return result;
}

}  // namespace fisherflow
