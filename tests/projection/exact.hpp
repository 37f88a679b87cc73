#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "fisherflow/projection/project.hpp"
#include "support/cases.hpp"

namespace fisherflow {

/// A case from the lines of its tables. `more` holds any other tables.
inline Problem posed(const std::string& model, const std::string& initial, const std::string& time,
                     const std::string& more = "") {
  return problem_from_toml("[model]\n" + model + "\n[initial]\n" + initial + "\n[time]\n" + time +
                           "\n" + more + "\n");
}

inline std::string scalar(const std::string& drift, const std::string& noise) {
  return "state = ['x']\ndrift = ['" + drift + "']\nnoise = [['" + noise + "']]";
}

inline bool mentions(const std::string& text, const char* word) {
  return text.find(word) != std::string::npos;
}

/// A projection that must reach the end.
struct Projected : Projection {
  Projected(const Problem& problem, std::size_t degree)
      : Projected(problem, project(problem, {.degree = degree})) {}

  Projected(const Problem& problem, Record result)
      : Projection(problem, result), record(std::move(result)) {
    if (!failure.empty()) throw std::runtime_error(failure);
  }

  [[nodiscard]] double mean(std::size_t i = 0) const { return summaries.back().moments.mean[i]; }
  [[nodiscard]] double covariance(std::size_t i = 0, std::size_t j = 0) const {
    return summaries.back().moments.covariance(i, j);
  }
  [[nodiscard]] double expectation(std::size_t k = 0) const {
    return summaries.back().expectations[k];
  }
  [[nodiscard]] double density(double x) const {
    return std::exp(densities.back()->log_density(Matrix(1, 1, x))[0]);
  }
  [[nodiscard]] const std::vector<double>& dataset(const std::string& name) const {
    const auto index =
        std::ranges::find(record.datasets, name, &Dataset::name) - record.datasets.begin();
    return std::get<std::vector<double>>(record.datasets.at(index).values);
  }

  Record record;
};

}  // namespace fisherflow
