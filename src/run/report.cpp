#include "fisherflow/run/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fisherflow {

std::string format_table(const std::vector<TextRow>& rows) {
  std::vector<std::size_t> widths;
  for (const TextRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t j = 0; j < row.size(); ++j) widths[j] = std::max(widths[j], row[j].size());
  }
  std::string text;
  for (const TextRow& row : rows) {
    std::string line;
    for (std::size_t j = 0; j < row.size(); ++j) {
      line += j == 0 ? fmt::format("{:<{}}", row[j], widths[j])
                     : fmt::format("  {:>{}}", row[j], widths[j]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::vector<std::size_t> shown_outputs(std::size_t count) {
  const std::size_t shown = std::min<std::size_t>(count, 6);
  std::vector<std::size_t> indices(shown);
  for (std::size_t k = 1; k < shown; ++k) indices[k] = k * (count - 1) / (shown - 1);
  return indices;
}

TextRow summary_titles(const Problem& problem) {
  TextRow titles;
  if (problem.model.absorbs()) titles.emplace_back("mass");
  for (const std::string& state : problem.model.state) {
    titles.push_back("mean " + state);
    titles.push_back("sd " + state);
  }
  for (const Expectation& expectation : problem.expectations) titles.push_back(expectation.name);
  return titles;
}

TextRow summary_cells(const Problem& problem, const Summary& summary) {
  TextRow cells;
  const auto add = [&](double value) { cells.push_back(fmt::format("{:.7g}", value)); };
  if (problem.model.absorbs()) add(summary.mass);
  for (std::size_t i = 0; i < summary.moments.mean.size(); ++i) {
    add(summary.moments.mean[i]);
    add(std::sqrt(summary.moments.covariance(i, i)));
  }
  for (const double value : summary.expectations) add(value);
  return cells;
}

TextRow absorbing_titles(const Model& model) {
  TextRow titles;
  for (const std::string& side : absorbing_side_names(model)) titles.push_back("out at " + side);
  return titles;
}

std::string format_error(double error) {
  return std::isnan(error) ? "unknown" : fmt::format("{:.1e}", error);
}

TextRow join_cells(const std::vector<TextRow>& parts) {
  TextRow row;
  for (const TextRow& part : parts) row.insert(row.end(), part.begin(), part.end());
  return row;
}

}  // namespace fisherflow
