// A law in several variables is integrated over u, with y = centre + factor sinh(u). Even heavy
// tails then fall exponentially, and the trapezoid rule converges geometrically.
#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "geometry/far_peaks.hpp"
#include "geometry/integrators.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

constexpr double scan_step = 0.5;
constexpr double first_reach = 5.0;
constexpr std::size_t most_nodes = 4'000'000;
constexpr std::size_t panel_order = 8;
constexpr double negligible = 1e-22;

/// Nodes with less probability are left out of the law.
constexpr double unseen = 1e-30;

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
  return tensor_product(factors);
}

Law without_empty_nodes(const Law& law) {
  std::vector<std::size_t> kept;
  for (std::size_t n = 0; n < law.probabilities.size(); ++n) {
    if (law.probabilities[n] > unseen) kept.push_back(n);
  }
  Law result{Matrix(law.points.rows(), kept.size()), {}, {}, law.log_mass};
  for (const std::size_t n : kept) {
    for (std::size_t i = 0; i < law.points.rows(); ++i)
      result.points(i, result.volumes.size()) = law.points(i, n);
    result.probabilities.push_back(law.probabilities[n]);
    result.volumes.push_back(law.volumes[n]);
  }
  return result;
}

/// The nodes of all the parts, with the probabilities that `log_density` gives them.
Law joined(const std::vector<Law>& parts, const Program& log_density) {
  Law all;
  for (const Law& part : parts)
    all.volumes.insert(all.volumes.end(), part.volumes.begin(), part.volumes.end());
  all.points = Matrix(parts.front().points.rows(), all.volumes.size());
  for (std::size_t i = 0; i < all.points.rows(); ++i) {
    auto next = all.points.row(i).begin();
    for (const Law& part : parts) next = std::ranges::copy(part.points.row(i), next).out;
  }
  Matrix logs;
  log_density.evaluate(0.0, all.points, logs);
  weigh_nodes(logs.values(), all);
  return without_empty_nodes(all);
}

/// Finds where one peak of a law lies, and then resolves it.
class Search {
 public:
  /// @param before  searches whose boxes this one leaves to them. If there are any, it starts at
  ///                the point `z` of the first one's frame.
  Search(const Program& log_density, std::size_t variables, std::span<const double> parameters,
         std::span<const Search> before = {}, const VectorXd& z = {})
      : log_density_(log_density),
        parameters_(parameters),
        size_(static_cast<long>(variables)),
        before_(before) {
    const double last_reach = variables < 3 ? 32.0 : 14.0;
    for (const double reach : {first_reach, last_reach}) {
      centre_ = before.empty() ? VectorXd::Zero(size_) : before[0].place(z).col(0).eval();
      factor_ = before.empty() ? MatrixXd::Identity(size_, size_) : before[0].factor_;
      if (scan_to(reach) <= (reach == last_reach ? 1e-10 : negligible)) return;
    }
    cannot_normalise();
  }

  [[nodiscard]] Law resolve(const Surfaces& surfaces) const {
    Surfaces in_u;
    if (surfaces)
      in_u = [&](const Matrix& u, Matrix& values) { surfaces(law_on({u, {}}).points, values); };
    // Each refinement raises the error to at least this power.
    const double refinement = surfaces ? 2.0 : 1.5;
    double last_mass = NAN;
    for (double step = surfaces ? scan_step : scan_step / 2.0;; step /= refinement) {
      std::vector<std::vector<double>> axes;
      for (const auto& [first, last] : box_) axes.push_back(steps(first, last, step));
      const Law law = law_on(surfaces ? piecewise_rule(axes, panel_order, in_u) : trapezoid(axes));
      if (std::abs(law.log_mass - last_mass) < 1e-8 + 1e-14 * std::abs(last_mass))
        return without_empty_nodes(law);
      if (static_cast<double>(law.volumes.size()) * std::pow(refinement, size_) > most_nodes)
        throw NumericalError("the density is too rough to integrate");
      last_mass = law.log_mass;
    }
  }

  /// The log-density at points of this frame.
  [[nodiscard]] VectorXd heights(const MatrixXd& z) const {
    Matrix points = points_with(size_, z.cols(), parameters_);
    Eigen::Map<MatrixXd>(points.values().data(), z.cols(), size_) = place(z).transpose();
    Matrix logs;
    log_density_.evaluate(0.0, points, logs);
    return as_vector(logs.values()).array().isFinite().select(as_vector(logs.values()), -INFINITY);
  }

  [[nodiscard]] MatrixXd place(const MatrixXd& z) const {
    return factor_.lazyProduct(z).colwise() + centre_;
  }

  [[nodiscard]] bool covers(const VectorXd& point) const {
    const VectorXd z = factor_.triangularView<Eigen::Lower>().solve(point - centre_);
    for (long i = 0; i < size_; ++i) {
      if (z[i] < std::sinh(box_[i].first) || z[i] > std::sinh(box_[i].second)) return false;
    }
    return true;
  }

 private:
  /// Settles the frame, and the box that holds the mass. Returns the most mass at a node of the
  /// rim.
  double scan_to(double reach) {
    constexpr int most_moves = 60;  // Between far modes the frame never comes to rest.
    const Rule scan = trapezoid(std::vector(size_, steps(-reach, reach, scan_step)));
    Law law;
    try {
      law = law_on(scan);
    } catch (const NumericalError&) {  // A wider scan may find the mass.
      if (reach == first_reach) return INFINITY;
      throw;
    }
    for (int moves = 0; moves < most_moves && recentre(scan, law); ++moves, law = law_on(scan)) {
      if (!(factor_.norm() < 1e100 && law.log_mass < 1e15)) cannot_normalise();
    }
    box_.assign(size_, {0.0, 0.0});
    double rim = 0.0;
    for (std::size_t n = 0; n < scan.weights.size(); ++n) {
      for (long i = 0; i < size_ && law.probabilities[n] > negligible; ++i) {
        const double u = scan.nodes(i, n);
        if (std::abs(u) == reach) rim = std::max(rim, law.probabilities[n]);
        box_[i] = {std::min(box_[i].first, u - scan_step), std::max(box_[i].second, u + scan_step)};
      }
    }
    return rim;
  }

  /// A rule without weights gets only its points.
  [[nodiscard]] Law law_on(const Rule& rule) const {
    using Row = Eigen::Map<Eigen::ArrayXd>;
    const auto count = static_cast<long>(rule.nodes.columns());
    Law law{points_with(size_, count, parameters_), {}, rule.weights};
    for (long i = 0; i < size_; ++i) std::ranges::fill(law.points.row(i), centre_[i]);
    for (long j = 0; j < size_; ++j) {
      const Eigen::ArrayXd half = 0.5 * as_vector(rule.nodes.row(j)).array().exp();
      const Eigen::ArrayXd sinh = half - 0.25 / half;
      for (long i = j; i < size_; ++i) Row(law.points.row(i).data(), count) += factor_(i, j) * sinh;
      if (!law.volumes.empty())
        Row(law.volumes.data(), count) *= factor_(j, j) * (2.0 * half - sinh);
    }
    if (law.volumes.empty()) return law;
    Matrix logs;
    log_density_.evaluate(0.0, law.points, logs);
    const Eigen::Map<const MatrixXd> points(law.points.values().data(), count, size_);
    for (const Search& other : before_) {
      for (long n = 0; n < count; ++n) {
        if (other.covers(points.row(n))) logs(0, n) = -INFINITY;
      }
    }
    weigh_nodes(logs.values(), law);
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

  const Program& log_density_;
  std::span<const double> parameters_;
  long size_;
  std::span<const Search> before_;
  VectorXd centre_;
  MatrixXd factor_;  ///< Lower triangular.
  std::vector<std::pair<double, double>> box_;
};

Law peak_by_peak(const Program& log_density, std::size_t variables,
                 std::span<const double> parameters, const Surfaces& surfaces) {
  constexpr double least_log_share =
      -30.0;  // Of the height. Well above what lies on the edge of a box.
  const Search first(log_density, variables, parameters);
  const auto size = static_cast<long>(variables);
  const std::vector<FarPeak> peaks =
      far_peaks([&](const MatrixXd& z) { return first.heights(z); }, size);
  std::vector searches{first};
  searches.reserve(1 + peaks.size());  // Each refers to those before it.
  std::vector parts{first.resolve(surfaces)};
  if (peaks.empty()) return parts.front();
  const Law& main = parts.front();
  const auto top = std::ranges::max_element(main.probabilities) - main.probabilities.begin();
  const double least =
      main.log_mass + std::log(main.probabilities[top] / main.volumes[top]) + least_log_share;
  for (const FarPeak& peak : peaks) {
    const auto covers = [&](const Search& search) { return search.covers(first.place(peak.z)); };
    if (peak.height < least || std::ranges::any_of(searches, covers)) continue;

    searches.push_back(Search(log_density, variables, parameters, searches, peak.z));
    parts.push_back(searches.back().resolve(surfaces));
  }
  return parts.size() == 1 ? parts.front() : joined(parts, log_density);
}

/// Whether `expanded_log` has had to take the size of a factor that depends on the variables. A
/// positive constant plus more, as the base of Student's law is, counts as keeping its sign.
bool may_change_sign(const Expr& log_term, std::size_t variables) {
  const auto is_call = [](const ExprNode& node, Function function) {
    return node.kind == ExprNode::Kind::call && node.function == function;
  };
  return std::ranges::any_of(parts_of(log_term), [&](const Expr& part) {
    const ExprNode& node = part.node();
    if (!is_call(node, Function::log) || !is_call(node.operands[0].node(), Function::abs))
      return false;
    const ExprNode& factor = node.operands[0].node().operands[0].node();
    const bool is_base = factor.kind == ExprNode::Kind::sum && factor.value > 0.0;
    return !is_base && factor.variables % (1U << variables) != 0;
  });
}

/// The logarithms of the terms, if the density has a sum of bumps as a factor. Otherwise none.
std::vector<Expr> mixture_terms(const Expr& log_density, std::size_t variables) {
  using Kind = ExprNode::Kind;
  const ExprNode& whole = log_density.node();
  const bool is_sum = whole.kind == Kind::sum;
  for (std::size_t k = 0; k < (is_sum ? whole.operands.size() : 1); ++k) {
    const Expr log = is_sum ? whole.operands[k] : log_density;
    const double times = is_sum ? whole.numbers[k] : 1.0;
    if (log.node().kind != Kind::call || log.node().function != Function::log) continue;
    // A sum of unknown sign stands squared under its logarithm.
    const ExprNode* sum = &log.node().operands[0].node();
    double power = times;
    if (sum->kind == Kind::product && sum->operands.size() == 1) {
      power *= sum->numbers[0];
      sum = &sum->operands[0].node();
    }
    if (sum->kind != Kind::sum || power != 1.0 || sum->variables % (1U << variables) == 0) continue;
    std::vector<Expr> terms;
    const Expr rest = log_density - times * log;
    if (sum->value != 0.0) terms.push_back(rest + std::log(std::abs(sum->value)));
    for (std::size_t j = 0; j < sum->operands.size(); ++j)
      terms.push_back(rest + expanded_log(sum->numbers[j] * sum->operands[j]));
    if (std::ranges::none_of(terms,
                             [&](const Expr& term) { return may_change_sign(term, variables); }))
      return terms;
  }
  return {};
}

/// Masses that differ by less than this, relatively, are the same.
constexpr double same_mass = 1e-7;

}  // namespace

SpaceIntegrator::SpaceIntegrator(const Expr& log_density, std::size_t variables)
    : log_density_({log_density}), variables_(variables) {
  for (const Expr& term : mixture_terms(log_density, variables))
    terms_.emplace_back(std::vector{term});
}

// Nodes for the whole resolve the scores better where terms overlap, so they are preferred.
Law SpaceIntegrator::law(std::span<const double> parameters, const Surfaces& surfaces) const {
  const std::optional<Law> parts = by_terms(parameters, surfaces);
  try {
    Law whole = peak_by_peak(log_density_, variables_, parameters, surfaces);
    if (!parts || std::abs(whole.log_mass - parts->log_mass) < same_mass) return whole;
  } catch (const NumericalError&) {
    if (!parts) throw;
  }
  return *parts;
}

// The nodes of each term have its share of the density as a factor of their volumes.
std::optional<Law> SpaceIntegrator::by_terms(std::span<const double> parameters,
                                             const Surfaces& surfaces) const {
  if (terms_.empty()) return std::nullopt;
  try {
    std::vector<Law> parts;
    for (const Program& term : terms_)
      parts.push_back(peak_by_peak(term, variables_, parameters, surfaces));
    const auto log_of = [](const Program& term, const Law& law) -> Eigen::ArrayXd {
      Matrix logs;
      term.evaluate(0.0, law.points, logs);
      return as_vector(logs.values());
    };
    for (std::size_t k = 0; k < parts.size(); ++k) {
      const Eigen::ArrayXd own = log_of(terms_[k], parts[k]);
      Eigen::ArrayXd all = Eigen::ArrayXd::Zero(own.size());
      for (const Program& term : terms_) {
        const Eigen::ArrayXd ratios = (log_of(term, parts[k]) - own).exp();
        all += ratios.isNaN().select(0.0, ratios);
      }
      for (long n = 0; n < all.size(); ++n) parts[k].volumes[n] /= all[n];
    }
    Law whole = joined(parts, log_density_);
    double shares = 0.0;
    for (const Law& part : parts) shares += std::exp(part.log_mass - whole.log_mass);
    if (std::abs(shares - 1.0) < same_mass) return whole;
    return std::nullopt;
  } catch (const NumericalError&) {
    return std::nullopt;
  }
}

}  // namespace fisherflow
