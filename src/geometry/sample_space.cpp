// A continuous law is integrated over u, with y = centre + factor sinh(u). Even heavy tails then
// fall exponentially, and the trapezoid rule converges geometrically.
#include "fisherflow/geometry/sample_space.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "family/dense.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

constexpr double scan_step = 0.5;
constexpr double island_step = 1.0 / 32.0;
constexpr double island_reach = 7.0;
constexpr std::size_t most_nodes = 4'000'000;
constexpr std::size_t panel_order = 8;
constexpr double negligible = 1e-22;

[[noreturn]] void cannot_normalise() { throw NumericalError("the density cannot be normalised"); }

std::vector<double> steps(double first, double last, double step) {
  std::vector<double> values;
  for (double u = first; u <= last; u += step) values.push_back(u);
  return values;
}

Rule trapezoid(const std::vector<std::vector<double>>& axes) {
  std::vector<Rule> factors;
  for (const std::vector<double>& axis : axes) {
    factors.push_back({Matrix(1, axis.size()), std::vector(axis.size(), axis[1] - axis[0])});
    std::ranges::copy(axis, factors.back().nodes.values().begin());
  }
  return factors.size() == 1 ? factors[0] : tensor_product(factors);
}

/// Takes volumes and points, and fills in the rest. Where the formula is undefined there is no
/// mass.
void weigh(const Program& log_density, Law& law) {
  Matrix logs;
  log_density.evaluate(0.0, law.points, logs);
  double top = -INFINITY;
  for (const double value : logs.values()) top = std::isfinite(value) ? std::max(top, value) : top;
  if (std::isinf(top)) throw NumericalError("the density is zero or undefined everywhere");
  law.probabilities = law.volumes;
  for (std::size_t n = 0; n < logs.columns(); ++n) {
    law.probabilities[n] *= std::isfinite(logs(0, n)) ? std::exp(logs(0, n) - top) : 0.0;
  }
  const double total = std::reduce(law.probabilities.begin(), law.probabilities.end());
  for (double& probability : law.probabilities) probability /= total;
  law.log_mass = top + std::log(total);
}

Matrix with_parameters(std::size_t variables, std::size_t nodes,
                       std::span<const double> parameters) {
  Matrix points(variables + parameters.size(), nodes);
  for (std::size_t k = 0; k < parameters.size(); ++k)
    std::ranges::fill(points.row(variables + k), parameters[k]);
  return points;
}

Law discrete_law(const Program& log_density, const ValueRange& support,
                 std::span<const double> parameters) {
  for (double count = 64.0; count < most_nodes; count *= 2.0) {
    const auto size =
        static_cast<std::size_t>(std::min(count, support.upper - support.lower + 1.0));
    Law law{with_parameters(1, size, parameters), {}, std::vector(size, 1.0)};
    std::iota(law.points.row(0).begin(), law.points.row(0).end(), support.lower);
    Matrix logs;
    log_density.evaluate(0.0, law.points, logs);
    if (!std::ranges::all_of(logs.values(), [](double value) { return value < INFINITY; })) {
      throw NumericalError(
          "a probability overflows or is undefined; write it as exp of its logarithm");
    }
    weigh(log_density, law);
    if (law.points(0, size - 1) >= support.upper || law.probabilities.back() < negligible)
      return law;
  }
  cannot_normalise();
}

/// Finds where one law lies, and then resolves it.
class Search {
 public:
  Search(const Program& log_density, std::size_t variables, std::span<const double> parameters)
      : log_density_(log_density), parameters_(parameters), size_(static_cast<long>(variables)) {
    constexpr int most_moves = 60;  // Between far modes the frame never comes to rest.
    const double reach = variables < 3 ? 32.0 : 14.0;
    Rule scan = trapezoid(std::vector(variables, steps(-reach, reach, scan_step)));
    Law law = law_on(scan);
    for (int moves = 0; moves < most_moves && recentre(scan, law); ++moves, law = law_on(scan)) {
      if (!(factor_.norm() < 1e100)) cannot_normalise();
    }
    if (variables == 1) {  // A closer look finds modes up to several hundred widths away.
      std::vector<double> finer = steps(-reach, reach, scan_step);
      std::erase_if(finer, [](double u) { return std::abs(u) <= island_reach; });
      std::ranges::copy(steps(-island_reach, island_reach, island_step), std::back_inserter(finer));
      std::ranges::sort(finer);
      scan = trapezoid({finer});
      law = law_on(scan);
    }
    box_.assign(variables, {0.0, 0.0});
    int islands = 0;
    for (std::size_t n = 0; n < scan.weights.size(); ++n) {
      if (law.probabilities[n] <= negligible) continue;
      if (n == 0 || law.probabilities[n - 1] <= negligible) ++islands;
      for (std::size_t i = 0; i < variables; ++i) {
        const double u = scan.nodes(i, n);
        if (std::abs(u) == reach && law.probabilities[n] > 1e-10) cannot_normalise();
        box_[i] = {std::min(box_[i].first, u - scan_step), std::max(box_[i].second, u + scan_step)};
      }
    }
    if (variables == 1 && islands > 1) first_step_ = island_step / 16.0;
  }

  [[nodiscard]] Law resolve(const Surfaces& surfaces, bool is_graded) const {
    Surfaces in_u;
    if (surfaces) in_u = [&](const Matrix& u, Matrix& values) { surfaces(points_at(u), values); };
    double last_mass = NAN;
    for (double step = surfaces ? 2.0 * first_step_ : first_step_;; step /= 2.0) {
      std::vector<std::vector<double>> axes;
      for (const auto& [first, last] : box_) axes.push_back(steps(first, last, step));
      if (is_graded && size_ == 1) grade(axes[0], in_u);
      Law law = law_on(surfaces ? piecewise_rule(axes, panel_order, in_u) : trapezoid(axes));
      // Halving the step squares the error.
      if (std::abs(law.log_mass - last_mass) < 1e-9 + 1e-14 * std::abs(last_mass)) return law;
      if (law.volumes.size() << size_ > most_nodes)
        throw NumericalError("the density is too rough to integrate");
      last_mass = law.log_mass;
    }
  }

 private:
  [[nodiscard]] Matrix points_at(const Matrix& u) const {
    Matrix points = with_parameters(u.rows(), u.columns(), parameters_);
    for (long i = 0; i < size_; ++i) std::ranges::fill(points.row(i), centre_[i]);
    for (long j = 0; j < size_; ++j) {
      for (std::size_t n = 0; n < u.columns(); ++n) {
        const double z = std::sinh(u(j, n));
        for (long i = j; i < size_; ++i) points(i, n) += factor_(i, j) * z;
      }
    }
    return points;
  }

  [[nodiscard]] Law law_on(const Rule& rule) const {
    Law law{points_at(rule.nodes), {}, rule.weights};
    const double volume = factor_.diagonal().prod();
    for (std::size_t n = 0; n < law.volumes.size(); ++n) {
      law.volumes[n] *= volume;
      for (long i = 0; i < size_; ++i) law.volumes[n] *= std::cosh(rule.nodes(i, n));
    }
    weigh(log_density_, law);
    return law;
  }

  /// Moves the frame so that u has mean 0 and a spread near 1. Returns false if it has already.
  bool recentre(const Rule& scan, const Law& law) {
    constexpr double spread = 0.8;
    const auto count = std::ssize(law.probabilities);
    const MatrixXd u =
        Eigen::Map<const MatrixXd>(scan.nodes.values().data(), count, size_).transpose();
    VectorXd mean = u * as_vector(law.probabilities);
    // A law that one node holds is narrower than the step.
    MatrixXd covariance =
        gram(u, mean, as_vector(law.probabilities), negligible) / (spread * spread);
    covariance.diagonal().array() += std::pow(scan_step / 3.0, 2);
    Cholesky cholesky;
    if (!cholesky.factor(covariance)) cannot_normalise();
    MatrixXd root = covariance * cholesky.inverse_factor().transpose();
    // Heavy tails can give a wide spread to a law whose peak is not resolved.
    if (long peak = 0; as_vector(law.probabilities).maxCoeff(&peak) > std::pow(0.35, size_)) {
      mean = u.col(peak);
      root *= std::min(1.0, 0.5 / root.diagonal().minCoeff());
    } else if (mean.norm() < 1.0 && root.diagonal().minCoeff() > 0.6 &&
               root.diagonal().maxCoeff() < 4.0) {
      return false;
    }
    centre_ += factor_ * mean.array().sinh().matrix();
    factor_ = product(factor_ * mean.array().cosh().matrix().asDiagonal(), root);
    return true;
  }

  /// Adds ever shorter panels on both sides of each zero, for integrands that are infinite there.
  static void grade(std::vector<double>& edges, const Surfaces& surfaces) {
    const auto first_surface = [&](double u) {
      Matrix values;
      surfaces(Matrix(1, 1, u), values);
      return values(0, 0);
    };
    const double step = edges[1] - edges[0];
    Matrix values;
    surfaces(trapezoid({edges}).nodes, values);
    for (std::size_t k = 1; k < values.columns(); ++k) {
      if (!(values(0, k - 1) * values(0, k) <= 0.0) || values(0, k - 1) == 0.0) continue;
      const double zero = root_between(first_surface, edges[k - 1], edges[k]);
      for (double gap = step; gap > 1e-13; gap /= 4.0)
        edges.insert(edges.end(), {zero - gap, zero + gap});
    }
    std::ranges::sort(edges);
  }

  const Program& log_density_;
  std::span<const double> parameters_;
  long size_;
  VectorXd centre_ = VectorXd::Zero(size_);
  MatrixXd factor_ = MatrixXd::Identity(size_, size_);  ///< Lower triangular.
  std::vector<std::pair<double, double>> box_;
  double first_step_ = scan_step / 2.0;
};

}  // namespace

Expr ValueRange::value(const Expr& y) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return y;
  if (std::isinf(upper)) return lower + call(Function::exp, {y});
  if (std::isinf(lower)) return upper - call(Function::exp, {-y});
  return lower + (upper - lower) / (1.0 + call(Function::exp, {-y}));
}

double ValueRange::coordinate(double x) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return x;
  return (std::isinf(lower) ? 0.0 : std::log(x - lower)) -
         (std::isinf(upper) ? 0.0 : std::log(upper - x));
}

ValueRange::Jet ValueRange::at(double y) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return {y, 1.0, 0.0};
  const double growth = std::exp(std::isinf(upper) ? y : -y);
  if (std::isinf(upper)) return {lower + growth, growth, growth};
  if (std::isinf(lower)) return {upper - growth, growth, -growth};
  const double share = 1.0 / (1.0 + growth);
  const double slope = (upper - lower) * growth * share * share;
  return {lower + (upper - lower) * share, slope, slope * (1.0 - 2.0 * share)};
}

Expr smooth_log(const Expr& density, std::span<const ValueRange> ranges) {
  const auto is_call = [](const Expr& part, Function function) {
    return part.node().kind == ExprNode::Kind::call && part.node().function == function;
  };
  const Expr expanded = expanded_log(density);
  std::unordered_map<std::uint64_t, Expr> images;
  for (const Expr& part : parts_of(expanded)) {
    std::vector<Expr> operands;
    for (const Expr& operand : part.node().operands)
      operands.push_back(images.at(operand.node().hash));
    Expr& image = images[part.node().hash];
    if (!is_call(part, Function::log) || !is_call(operands[0], Function::abs)) {
      image = with_operands(part, operands);
      continue;
    }
    const Expr factor = operands[0].node().operands[0];
    const bool is_positive =
        factor.node().kind == ExprNode::Kind::variable && ranges[factor.node().index].lower >= 0.0;
    image =
        is_positive ? call(Function::log, {factor}) : 0.5 * call(Function::log, {factor * factor});
  }
  return images.at(expanded.node().hash);
}

Expr on_the_line(const Expr& log_density, std::span<const ValueRange> supports) {
  std::vector<Expr> values;
  Expr log_slopes;
  for (const ValueRange& support : supports) {
    const Expr y = Expr::variable(values.size());
    values.push_back(support.value(y));
    log_slopes = log_slopes +
                 smooth_log(derivative(values.back(), y), std::vector<ValueRange>(supports.size()));
  }
  return substitute(log_density, values) + log_slopes;
}

Integrator::Integrator(const Expr& log_density, std::vector<ValueRange> supports)
    : log_density_({log_density}), kinks_(switches(log_density)), supports_(std::move(supports)) {}

Law Integrator::law(std::span<const double> parameters, const Surfaces& splits) const {
  if (supports_[0].is_discrete) return discrete_law(log_density_, supports_[0], parameters);
  Surfaces surfaces = splits;
  if (kinks_.outputs() > 0) {
    surfaces = [&](const Matrix& points, Matrix& values) {
      Matrix first;
      Matrix second;
      if (splits) splits(points, first);
      kinks_.evaluate(0.0, points, second);
      values.reshape(first.rows() + second.rows(), points.columns());
      std::ranges::copy(second.values(),
                        std::ranges::copy(first.values(), values.values().begin()).out);
    };
  }
  return Search(log_density_, supports_.size(), parameters).resolve(surfaces, splits != nullptr);
}

}  // namespace fisherflow
