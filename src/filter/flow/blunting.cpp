#include "filter/flow/blunting.hpp"

#include <algorithm>
#include <cmath>

#include "family/affine_frame.hpp"
#include "filter/cloud.hpp"
#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {

bool is_sharp(const Rule& law, const std::vector<double>& log_density) {
  constexpr double least_gap = 0.7;  // Two equal peaks, four times narrower than their spread.
  return entropy_gap({law.nodes, law.weights, log_density}) > least_gap;
}

double blunting_length(Pace& pace, const Anchor& anchor, double stop) {
  constexpr std::size_t most_nodes = 200'000;
  constexpr double most_turn = 0.1;  // The step's relative error is about a tenth of its square.
  const Rule& law = anchor.law;
  if (law.weights.empty() || law.weights.size() > most_nodes) return 0.0;
  const double least = 1e-3 * std::ranges::max(law.weights);
  std::vector<Eigen::Index> bulk;
  for (Eigen::Index n = 0; n < std::ssize(law.weights); ++n) {
    if (law.weights[n] > least) bulk.push_back(n);
  }
  const double span = stop - anchor.time;
  const double rate =
      pace.rate(anchor.time, span, to_matrix(as_matrix(law.nodes)(Eigen::indexing::all, bulk)));
  return std::min(0.25 * span, most_turn / rate);
}

Rule blunted(const Model& model, const Anchor& anchor, double length) {
  Stepper stepper(model);
  const std::size_t sources = model.noise.front().size();
  const Rule noise = tensor_product(std::vector(sources, gauss_hermite(sources == 1   ? 11
                                                                       : sources == 2 ? 5
                                                                                      : 3)));
  const std::size_t count = anchor.law.weights.size();
  const std::size_t total = count * noise.weights.size();
  Paths paths{.state = Matrix(model.dimension(), total),
              .weight = std::vector<double>(total, 1.0),
              .absorbed = Matrix(absorbing_side_names(model).size(), total),
              .time_inside = std::vector<double>(total)};
  Matrix increments(stepper.channels(), total);
  for (std::size_t n = 0; n < total; ++n) {
    for (std::size_t i = 0; i < model.dimension(); ++i)
      paths.state(i, n) = anchor.law.nodes(i, n % count);
    for (std::size_t j = 0; j < sources; ++j)
      increments(j, n) = std::sqrt(length) * noise.nodes(j, n / count);
  }
  stepper.advance({anchor.time + 0.5 * length, length}, increments, paths);
  for (std::size_t n = 0; n < total; ++n) {
    paths.weight[n] *= anchor.law.weights[n % count] * noise.weights[n / count];
  }
  return {std::move(paths.state), std::move(paths.weight)};
}

}  // namespace fisherflow
