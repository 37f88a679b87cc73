#include "fisherflow/sampling/start.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <numeric>

#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {
namespace {

/// The density is resolved on each panel, so between its nodes it rises by far less than this.
constexpr double headroom = 2.0;

Matrix lower_factor(const Matrix& covariance) {
  const auto d = static_cast<Eigen::Index>(covariance.rows());
  Matrix factor = covariance;
  // Row-major storage turns the upper factor into the lower one.
  Eigen::Map<Eigen::MatrixXd> entries(factor.values().data(), d, d);
  entries = Eigen::LLT<Eigen::MatrixXd>(entries).matrixU();
  return factor;
}

/// The interval of increasing `edges` that holds x.
std::size_t interval_of(const std::vector<double>& edges, double x) {
  const auto inner = edges.begin() + 1;
  return static_cast<std::size_t>(std::upper_bound(inner, edges.end() - 1, x) - inner);
}

}  // namespace

StartSampler::StartSampler(const Model& model)
    : law_(model.initial), absorbing_sides_(absorbing_side_names(model).size()) {
  if (law_.kind == InitialLaw::Kind::gaussian) factor_ = lower_factor(law_.moments.covariance);
  if (law_.kind == InitialLaw::Kind::density) build_envelope();
}

void StartSampler::build_envelope() {
  density_ = Program({law_.density});
  const Matrix nodes = initial_rule(law_).nodes;
  Matrix values;
  density_.evaluate(0.0, nodes, values);

  std::size_t cells = 1;
  for (const auto& edges : law_.panels) cells *= edges.size() - 1;
  heights_.assign(cells, 0.0);
  for (std::size_t k = 0; k < nodes.columns(); ++k) {
    std::size_t cell = 0;
    for (std::size_t i = nodes.rows(); i-- > 0;) {
      cell = cell * (law_.panels[i].size() - 1) + interval_of(law_.panels[i], nodes(i, k));
    }
    heights_[cell] = std::max(heights_[cell], headroom * values(0, k));
  }

  cumulative_ = {0.0};
  for (std::size_t cell = 0; cell < cells; ++cell) {
    double mass = heights_[cell];
    for_each_side(cell,
                  [&](std::size_t /*state*/, double /*lower*/, double width) { mass *= width; });
    cumulative_.push_back(cumulative_.back() + mass);
  }
}

template <class Visit>
void StartSampler::for_each_side(std::size_t cell, const Visit& visit) const {
  for (std::size_t i = 0; i < law_.panels.size(); ++i) {
    const std::vector<double>& edges = law_.panels[i];
    const std::size_t panel = cell % (edges.size() - 1);
    cell /= edges.size() - 1;
    visit(i, edges[panel], edges[panel + 1] - edges[panel]);
  }
}

Paths StartSampler::draw(std::uint64_t seed, std::uint64_t first, std::size_t count) const {
  const std::vector<double>& mean = law_.moments.mean;
  Paths paths{.seed = seed,
              .first = first,
              .state = Matrix(mean.size(), count),
              .weight = std::vector(count, 1.0),
              .absorbed = Matrix(absorbing_sides_, count),
              .time_inside = std::vector(count, 0.0)};
  for (std::size_t i = 0; i < mean.size(); ++i) std::ranges::fill(paths.state.row(i), mean[i]);
  if (law_.kind == InitialLaw::Kind::gaussian) draw_gaussian(paths);
  if (law_.kind == InitialLaw::Kind::density) draw_by_rejection(paths);
  return paths;
}

void StartSampler::draw_gaussian(Paths& paths) const {
  NormalStreams normals(paths.stream(0, Purpose::start), paths.size());
  std::vector<double> z(paths.size());
  for (std::size_t j = 0; j < factor_.columns(); ++j) {
    normals.next(1.0, z);
    for (std::size_t i = j; i < factor_.rows(); ++i) {
      for (std::size_t k = 0; k < z.size(); ++k) paths.state(i, k) += factor_(i, j) * z[k];
    }
  }
}

/// Draws points under the envelope until each path has one under the density.
void StartSampler::draw_by_rejection(Paths& paths) const {
  std::vector<std::size_t> waiting(paths.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  std::vector<double> levels(paths.size());
  Matrix points;
  Matrix values;
  for (std::uint32_t attempt = 0; !waiting.empty(); ++attempt) {
    points.reshape(paths.state.rows(), waiting.size());
    for (std::size_t slot = 0; slot < waiting.size(); ++slot) {
      RandomStream random(paths.stream(waiting[slot], Purpose::start), attempt);
      const std::size_t cell = interval_of(cumulative_, random.uniform() * cumulative_.back());
      levels[slot] = random.uniform() * heights_[cell];
      for_each_side(cell, [&](std::size_t i, double lower, double width) {
        points(i, slot) = lower + random.uniform() * width;
      });
    }
    density_.evaluate(0.0, points, values);
    std::size_t rejected = 0;
    for (std::size_t slot = 0; slot < waiting.size(); ++slot) {
      for (std::size_t i = 0; i < points.rows(); ++i)
        paths.state(i, waiting[slot]) = points(i, slot);
      if (!(values(0, slot) > levels[slot])) waiting[rejected++] = waiting[slot];
    }
    waiting.resize(rejected);
  }
}

}  // namespace fisherflow
