#include "filter/flow/cubature.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "family/affine_frame.hpp"
#include "family/formula_density.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A box in s = asinh z, where z is the whitened state.
struct Cell {
  std::array<double, max_filter_dimension> lower{};
  std::array<double, max_filter_dimension> upper{};
  Numbers terms{};  ///< The logarithm of the integrand at each node, the cell's volume included.
  double log_mass = -infinity;
  double log_error = -infinity;
  std::size_t roughest = 0;  ///< The axis to bisect.
};

class Bisection {
 public:
  Bisection(const LogDensity& log_density, const Rule& around, const std::vector<Range>& domain)
      : log_density_(log_density),
        states_(domain.size()),
        line_(gauss_legendre(states_ == 1   ? 12
                             : states_ == 2 ? 8
                                            : 4)),
        unit_(tensor_product(std::vector(states_, line_))),
        frame_(AffineFrame::of_bulk(around)) {
    frame_.square_with(domain);
    std::vector<Cell> cells(1);
    for (std::size_t i = 0; i < states_; ++i) cells = cut(cells, i, domain[i]);
    add(std::move(cells));
  }

  /// Returns whether the tolerance was met.
  bool refine(double tolerance) {
    constexpr int most_rounds = 200;
    const std::size_t most_nodes = states_ == 1 ? 50'000 : states_ == 2 ? 400'000 : 1'500'000;
    for (int round = 0; round < most_rounds; ++round) {
      const double top = std::ranges::max_element(cells_, {}, &Cell::log_mass)->log_mass;
      const auto rough = std::ranges::partition(
          cells_, [&](const Cell& cell) { return cell.log_error <= top + std::log(tolerance); });
      if (rough.empty()) return true;
      if ((cells_.size() + rough.size()) * unit_.weights.size() > most_nodes) break;
      std::vector<Cell> halves;
      for (const Cell& cell : rough) {
        const std::size_t i = cell.roughest;
        const double middle = 0.5 * (cell.lower[i] + cell.upper[i]);
        halves.emplace_back(Cell{cell.lower, cell.upper}).upper[i] = middle;
        halves.emplace_back(Cell{cell.lower, cell.upper}).lower[i] = middle;
      }
      cells_.erase(rough.begin(), rough.end());
      add(std::move(halves));
    }
    return false;
  }

  [[nodiscard]] Cubature result() const {
    Rule all{frame_.to_states(whitened_nodes(cells_)), {}};
    Numbers terms;
    for (const Cell& cell : cells_) {
      terms.insert(terms.end(), cell.terms.begin(), cell.terms.end());
      all.weights.insert(all.weights.end(), unit_.weights.begin(), unit_.weights.end());
    }
    return reweighted(all, terms);
  }

 private:
  /// The first cells along one axis. With up to two states they reach 1e12 deviations.
  [[nodiscard]] std::vector<Cell> cut(const std::vector<Cell>& cells, std::size_t i,
                                      const Range& range) const {
    const Numbers half =
        states_ <= 2 ? Numbers{0.7, 1.4, 2.0, 2.6, 3.2, 5.0, 8.0, 14.0, 28.0} : Numbers{1.4, 3.2};
    const auto axis = static_cast<Eigen::Index>(i);
    const auto stretched = [&](double x) {
      const double s = std::asinh((x - frame_.origin[axis]) / frame_.matrix(axis, axis));
      return std::clamp(s, -half.back(), half.back());
    };
    const double lower = stretched(range.lower.at);
    const double upper = stretched(range.upper.at);
    Numbers edges{lower, 0.0, upper};
    for (const double s : half) edges.insert(edges.end(), {-s, s});
    std::ranges::sort(edges);
    std::vector<Cell> parts;
    for (std::size_t k = 1; k < edges.size(); ++k) {
      if (edges[k - 1] < lower || edges[k] > upper || edges[k - 1] == edges[k]) continue;
      for (Cell part : cells) {
        part.lower[i] = edges[k - 1];
        part.upper[i] = edges[k];
        parts.push_back(std::move(part));
      }
    }
    return parts;
  }

  [[nodiscard]] Matrix whitened_nodes(const std::vector<Cell>& cells) const {
    Matrix z(states_, cells.size() * unit_.weights.size());
    for (std::size_t i = 0; i < states_; ++i) {
      auto next = z.row(i).begin();
      for (const Cell& cell : cells) {
        for (const double u : unit_.nodes.row(i)) {
          *next++ = std::sinh(std::lerp(cell.lower[i], cell.upper[i], 0.5 + 0.5 * u));
        }
      }
    }
    return z;
  }

  void add(std::vector<Cell> cells) {
    const Matrix z = whitened_nodes(cells);
    const Numbers logs = log_density_(frame_.to_states(z));
    std::size_t n = 0;
    for (Cell& cell : cells) {
      double volume = frame_.matrix.diagonal().prod();
      for (std::size_t i = 0; i < states_; ++i) volume *= 0.5 * (cell.upper[i] - cell.lower[i]);
      for (std::size_t k = 0; k < unit_.weights.size(); ++k, ++n) {
        double squares = 1.0;
        for (std::size_t i = 0; i < states_; ++i) squares *= 1.0 + z(i, n) * z(i, n);
        cell.terms.push_back(logs[n] < infinity ? logs[n] + std::log(volume * std::sqrt(squares))
                                                : -infinity);
      }
      judge(cell);
      cells_.push_back(std::move(cell));
    }
  }

  /// How far the parabola through the highest node and its neighbours rises above it in the cell.
  [[nodiscard]] double hidden_rise(const Cell& cell, std::size_t top, std::size_t stride) const {
    const std::size_t count = line_.weights.size();
    const std::size_t place = top / stride % count;
    const std::size_t middle = std::clamp<std::size_t>(place, 1, count - 2);
    const auto x = line_.nodes.row(0).subspan(middle - 1, 3);
    const auto y = [&](std::size_t k) {
      return cell.terms[top + (middle + k - 1 - place) * stride] - cell.terms[top];
    };
    const double slope = (y(1) - y(0)) / (x[1] - x[0]);
    const double bend = ((y(2) - y(1)) / (x[2] - x[1]) - slope) / (x[2] - x[0]);
    const double edge = place == 0 ? -1.0 : 1.0;
    const double at = bend < 0.0 ? std::clamp(0.5 * (x[0] + x[1] - slope / bend), -1.0, 1.0) : edge;
    const double rise = y(0) + (at - x[0]) * (slope + bend * (at - x[1]));
    return std::isfinite(rise) ? std::max(rise, 0.0) : 0.0;
  }

  // A Gauss rule's error is about the square of the last Legendre coefficients that it can see.
  void judge(Cell& cell) const {
    const std::size_t count = line_.weights.size();
    const auto top =
        static_cast<std::size_t>(std::ranges::max_element(cell.terms) - cell.terms.begin());
    if (cell.terms[top] == -infinity) return;
    Numbers masses = unit_.weights;
    for (std::size_t k = 0; k < masses.size(); ++k)
      masses[k] *= std::exp(cell.terms[k] - cell.terms[top]);
    const double mass = std::accumulate(masses.begin(), masses.end(), 0.0);
    cell.log_mass = cell.terms[top] + std::log(mass);
    for (std::size_t i = 0, stride = masses.size() / count; i < states_; ++i, stride /= count) {
      double coefficients = 0.0;
      for (std::size_t first = 0; first < masses.size(); ++first) {
        if (first / stride % count != 0) continue;
        for (const Numbers& polynomial : last_polynomials_) {
          double sum = 0.0;
          for (std::size_t k = 0; k < count; ++k) sum += polynomial[k] * masses[first + k * stride];
          coefficients += std::abs(sum);
        }
      }
      // The rise counts twice, as the logarithm need not be a parabola.
      const double log_error = cell.log_mass + 2.0 * hidden_rise(cell, top, stride) +
                               2.0 * std::log(coefficients / mass);
      if (log_error > cell.log_error) cell.roughest = i;
      cell.log_error = std::max(cell.log_error, log_error);
    }
  }

  [[nodiscard]] Numbers legendre(std::size_t below_count) const {
    Numbers values;
    for (const double x : line_.nodes.values()) {
      values.push_back(std::legendre(static_cast<unsigned>(line_.weights.size() - below_count), x));
    }
    return values;
  }

  const LogDensity& log_density_;
  std::size_t states_;
  Rule line_;
  Rule unit_;
  std::array<Numbers, 2> last_polynomials_{legendre(1), legendre(2)};
  AffineFrame frame_;
  std::vector<Cell> cells_;
};

}  // namespace

Cubature adaptive_cubature(const LogDensity& log_density, const Rule& around,
                           const std::vector<Range>& domain, double tolerance) {
  Bisection bisection(log_density, around, domain);
  const bool is_resolved = bisection.refine(tolerance);
  Cubature result = bisection.result();
  result.is_resolved = is_resolved;
  return result;
}

Cubature reweighted(const Rule& law, const std::vector<double>& log_factors) {
  // Low enough to keep the variance of a tail that falls as a power.
  constexpr double least_share = 1e-40;
  VectorXd logs = as_vector(log_factors);
  for (Eigen::Index n = 0; n < logs.size(); ++n) {
    logs[n] = law.weights[n] > 0.0 ? logs[n] + std::log(law.weights[n]) : -infinity;
  }
  const double top = logs.maxCoeff();
  if (!std::isfinite(top)) return {.log_integral = -infinity};
  std::vector<Eigen::Index> kept;
  for (Eigen::Index n = 0; n < logs.size(); ++n) {
    if (logs[n] - top > std::log(least_share)) kept.push_back(n);
  }
  const VectorXd weights = (logs(kept).array() - top).exp();
  return {{to_matrix(as_matrix(law.nodes)(Eigen::indexing::all, kept)),
           to_vector(weights / weights.sum())},
          top + std::log(weights.sum())};
}

bool agree(const Cubature& a, const Cubature& b, double tolerance) {
  if (!(std::abs(a.log_integral - b.log_integral) < tolerance)) return false;
  const Moments first = moments_of(a.law);
  const Moments second = moments_of(b.law);
  for (std::size_t i = 0; i < first.mean.size(); ++i) {
    const double variance = second.covariance(i, i);
    if (!(std::abs(first.mean[i] - second.mean[i]) < tolerance * std::sqrt(variance) &&
          std::abs(first.covariance(i, i) - variance) < 10.0 * tolerance * variance)) {
      return false;
    }
  }
  return true;
}

Rule initial_nodes(const Model& model, double refinement) {
  const InitialLaw& initial = model.initial;
  const std::size_t d = model.dimension();
  if (initial.kind != InitialLaw::Kind::gaussian) {
    return initial_rule(initial, std::lround(refinement * (d == 1 ? 24.0 : d == 2 ? 10.0 : 5.0)));
  }
  const double count = refinement * (d == 1 ? 100.0 : d == 2 ? 50.0 : d == 3 ? 20.0 : 12.0);
  Rule law = tensor_product(std::vector(d, gauss_hermite(std::lround(count))));
  law.nodes =
      AffineFrame::of(as_vector(initial.moments.mean), as_matrix(initial.moments.covariance))
          .to_states(law.nodes);
  fold_into(model.domain, law.nodes);
  return law;
}

}  // namespace fisherflow
