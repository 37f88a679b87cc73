#include "projection/designed/steering.hpp"

#include <Eigen/SparseCholesky>
#include <algorithm>
#include <cmath>

#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

/// A node with less probability is one that no path will visit.
constexpr double least_mass = 1e-12;

/// Gauss points along each side of a cell.
constexpr std::size_t cell_order = 4;

/// The density's nodes that have mass, with each periodic state unwrapped around the heaviest.
Rule bulk_of(const Density& density, const std::vector<Range>& domain) {
  const Rule all = density.quadrature();
  std::vector<Eigen::Index> kept;
  for (Eigen::Index n = 0; n < std::ssize(all.weights); ++n) {
    if (all.weights[n] > least_mass) kept.push_back(n);
  }
  Rule bulk{to_matrix(as_matrix(all.nodes)(Eigen::indexing::all, kept)),
            to_vector(as_vector(all.weights)(kept))};
  const auto top = std::ranges::max_element(bulk.weights) - bulk.weights.begin();
  for (std::size_t i = 0; i < domain.size(); ++i) {
    if (!domain[i].is_periodic()) continue;
    const double middle = bulk.nodes(i, top);
    for (double& x : bulk.nodes.row(i)) {
      x = middle + std::remainder(x - middle, domain[i].upper.at - domain[i].lower.at);
    }
  }
  return bulk;
}

/// A little more than the range of `values`, but within the bounds.
std::pair<double, double> covering(std::span<const double> values, double lower, double upper) {
  const auto [least, most] = std::ranges::minmax(values);
  const double margin = 0.02 * (most - least);
  return {std::max(least - margin, lower), std::min(most + margin, upper)};
}

}  // namespace

std::vector<double> MassExtent::edges(std::size_t panels) const {
  const auto stretched = [&](double x) { return std::asinh((x - centre) / (2.0 * width)); };
  const Eigen::ArrayXd s = Eigen::ArrayXd::LinSpaced(static_cast<Eigen::Index>(panels + 1),
                                                     stretched(lower), stretched(upper));
  return to_vector((centre + 2.0 * width * s.sinh()).max(lower).min(upper));
}

std::vector<MassExtent> extents_of(const Density& density, const std::vector<Range>& domain) {
  Rule bulk = bulk_of(density, domain);
  fold_into(domain, bulk.nodes);
  const AffineFrame middle = AffineFrame::of_bulk(bulk);
  std::vector<MassExtent> extents;
  for (Eigen::Index i = 0; i < middle.origin.size(); ++i) {
    const auto [lower, upper] = covering(bulk.nodes.row(i), domain[i].lower.at, domain[i].upper.at);
    extents.push_back({lower, upper, middle.origin[i], middle.matrix.row(i).norm()});
  }
  return extents;
}

double Steering::Axis::z(double s) const {
  const double position = first + s * step;
  return wraps ? position : 2.0 * std::sinh(position);
}

Steering::Splines Steering::Axis::splines(double z) const {
  if (cells == 0) return {};
  const auto count = static_cast<double>(cells);
  const double stretch = wraps ? 1.0 : std::sqrt(4.0 + z * z);
  const double position = wraps ? z : std::copysign(std::log(0.5 * (std::abs(z) + stretch)), z);
  double s = (position - first) / step;
  s = wraps ? s - count * std::floor(s / count) : s;
  if (!(s >= 0.0 && s <= count)) return {.value = {}};
  const double cell = std::min(std::floor(s), count - 1.0);
  const double u = s - cell;
  const double w = 1.0 - u;
  const double rate = 1.0 / (step * stretch);
  Splines result{.value = {w * w * w / 6.0, 2.0 / 3.0 - u * u * (1.0 - 0.5 * u),
                           2.0 / 3.0 - w * w * (1.0 - 0.5 * w), u * u * u / 6.0},
                 .slope = {-0.5 * w * w * rate, u * (1.5 * u - 2.0) * rate,
                           w * (2.0 - 1.5 * w) * rate, 0.5 * u * u * rate}};
  for (Eigen::Index k = 0; k < 4; ++k) {
    const Eigen::Index index = static_cast<Eigen::Index>(cell) + k;
    result.index[k] = index < size() ? index : index - size();
  }
  return result;
}

void Steering::lay_out(const Model& model, const Density& density) {
  const Rule bulk = bulk_of(density, model.domain);
  frame_ = AffineFrame::of_bulk(bulk);
  frame_.square_with(model.domain);
  back_ = frame_.inverse();
  const Matrix z = frame_.from_states(bulk.nodes);
  for (Eigen::Index i = 0; i < back_.rows(); ++i) {
    const Range& range = model.domain[i];
    Axis& axis = axes_[i];
    axis.cells = back_.rows() == 1 ? 160 : 32;
    axis.period = range.is_periodic() ? range.upper.at - range.lower.at : 0.0;
    const auto seen = [&](double x) { return (x - frame_.origin[i]) * back_(i, i); };
    const Range bounds = range.is_periodic() ? Range{} : range;
    auto [lower, upper] = covering(z.row(i), seen(bounds.lower.at), seen(bounds.upper.at));
    axis.wraps = range.is_periodic() && upper - lower > 0.9 * axis.period * back_(i, i);
    axis.first = axis.wraps ? 0.0 : std::asinh(0.5 * lower);
    const double last = axis.wraps ? axis.period * back_(i, i) : std::asinh(0.5 * upper);
    axis.step = (last - axis.first) / static_cast<double>(axis.cells);
  }
}

Steering::Steering(const Model& model, const FluxForm& form, const FlowState& state)
    : time_(state.time) {
  lay_out(model, *state.density);
  PanelEdges edges(model.dimension());
  for (std::size_t i = 0; i < edges.size(); ++i) {
    for (Eigen::Index k = 0; k <= axes_[i].cells; ++k) {
      edges[i].push_back(axes_[i].z(static_cast<double>(k)));
    }
  }
  const Rule rule = piecewise_rule(edges, cell_order, {});
  Matrix points = frame_.to_states(rule.nodes);
  fold_into(model.domain, points);
  const auto volumes = as_vector(rule.weights);
  const std::vector<double> logs = state.density->log_density(points);
  VectorXd masses =
      volumes.cwiseProduct(as_vector(logs).unaryExpr([](double l) { return std::exp(l); }));
  masses /= masses.sum();
  const auto finite = [](double x) { return std::isfinite(x) ? x : 0.0; };
  VectorXd score = as_vector(state.score(points)).unaryExpr(finite);
  score.array() -= score.dot(masses);
  speed_ = std::sqrt(score.cwiseAbs2().dot(masses));
  const RowMajor velocity = FluxForm::velocity(form.at(time_, points, to_vector(masses)),
                                               as_matrix(state.density->log_gradient(points)));
  // Where there is no mass, a floor under the weights continues phi smoothly.
  solve(rule.nodes, masses, 1e-3 * least_mass / volumes.mean() * volumes, score,
        back_.lazyProduct(velocity).unaryExpr(finite));
}

void Steering::solve(const Matrix& z, const VectorXd& masses, const VectorXd& floor,
                     const VectorXd& score, const RowMajor& velocity) {
  using Local = Eigen::Matrix<double, 16, 1>;
  const bool plane = z.rows() == 2;
  const Eigen::Index size = axes_[0].size() * axes_[1].size();
  VectorXd load = VectorXd::Zero(size);
  std::vector<Eigen::Triplet<double>> entries;
  Eigen::Matrix<double, 16, 16> block = Eigen::Matrix<double, 16, 16>::Zero();
  std::array<Eigen::Index, 16> rows{};
  const auto flush = [&] {
    for (int k = 0; k < 16 * 16; ++k) {
      if (block(k) != 0.0 && rows[k % 16] >= rows[k / 16]) {
        entries.emplace_back(rows[k % 16], rows[k / 16], block(k));
      }
    }
    block.setZero();
  };
  for (Eigen::Index n = 0; n < masses.size(); ++n) {
    const Splines a = axes_[0].splines(z(0, n));
    const Splines b = axes_[1].splines(plane ? z(1, n) : 0.0);
    if (a.index[0] * axes_[1].size() + b.index[0] != rows[0]) flush();
    Local along;
    Local across;
    for (int k = 0; k < 16; ++k) {
      rows[k] = a.index[k / 4] * axes_[1].size() + b.index[k % 4];
      along[k] = a.slope[k / 4] * b.value[k % 4];
      across[k] = a.value[k / 4] * b.slope[k % 4];
      load[rows[k]] +=
          masses[n] * (score[n] * a.value[k / 4] * b.value[k % 4] - along[k] * velocity(0, n) -
                       across[k] * velocity(z.rows() - 1, n));
    }
    block += (masses[n] + floor[n]) *
             (along.lazyProduct(along.transpose()) + across.lazyProduct(across.transpose()));
  }
  flush();
  Eigen::SparseMatrix<double> stiffness(size, size);
  stiffness.setFromTriplets(entries.begin(), entries.end());
  // Fixes the constant that phi is free to have.
  Eigen::Index heaviest = 0;
  stiffness.diagonal().maxCoeff(&heaviest);
  stiffness.coeffRef(heaviest, heaviest) *= 2.0;
  const Eigen::SimplicialLDLT<Eigen::SparseMatrix<double>> factors(stiffness);
  if (factors.info() == Eigen::Success) potential_ = factors.solve(load);
  if (factors.info() != Eigen::Success || !potential_.allFinite()) {
    throw NumericalError("the Poisson equation of the designed drift has no solution");
  }
}

std::array<double, 2> Steering::at(std::array<double, 2> x) const {
  const bool plane = back_.rows() == 2;
  for (Eigen::Index i = 0; i < back_.rows(); ++i) {
    x[i] -= frame_.origin[i];
    if (axes_[i].period > 0.0) x[i] = std::remainder(x[i], axes_[i].period);
  }
  const Splines a = axes_[0].splines(back_(0, 0) * x[0]);
  const Splines b = axes_[1].splines(plane ? back_(1, 0) * x[0] + back_(1, 1) * x[1] : 0.0);
  double along = 0.0;
  double across = 0.0;
  for (int i = 0; i < 4; ++i) {
    const double* const row = potential_.data() + a.index[i] * axes_[1].size();
    for (int j = 0; j < (plane ? 4 : 1); ++j) {
      along += a.slope[i] * b.value[j] * row[b.index[j]];
      across += a.value[i] * b.slope[j] * row[b.index[j]];
    }
  }
  const MatrixXd& matrix = frame_.matrix;
  return {matrix(0, 0) * along, plane ? matrix(1, 0) * along + matrix(1, 1) * across : 0.0};
}

}  // namespace fisherflow
