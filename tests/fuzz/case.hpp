#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "fisherflow/io/case.hpp"
#include "fisherflow/io/ensemble_case.hpp"
#include "fisherflow/io/estimation_case.hpp"
#include "fisherflow/io/filter_case.hpp"
#include "fisherflow/io/fingerprint.hpp"
#include "fisherflow/io/finite_case.hpp"
#include "fisherflow/io/fit_case.hpp"
#include "fisherflow/io/geodesic_case.hpp"
#include "fisherflow/io/market_case.hpp"
#include "fisherflow/io/study_case.hpp"
#include "fisherflow/io/sweep_case.hpp"
#include "fuzz/property.hpp"

namespace fisherflow {

/// The tables that commands read when they run.
inline void read_other_tables(const Case& input) {
  const auto read_if = [&](const char* table, const auto& read) {
    if (input.has(table)) is_accepted([&] { return read(input); });
  };
  read_if("sweep", read_sweep);
  read_if("flow", read_flow_case);
  read_if("graph", read_graph_case);
  read_if("spins", read_graph_case);
  read_if("ascent", read_ascent_case);
  read_if("master", read_master_case);
  read_if("geodesic", read_geodesic_case);
  read_if("fit", read_fit_case);
  read_if("model", read_study_options);
  read_if("ensemble", read_ensemble_case);
  read_if("market", read_market_case);
  read_if("calibration", read_calibration_case);
  read_if("observation", [](const Case& read) {
    return read_estimation_case(read, read_filter_case(read).methods);
  });
}

/// Reads a case that stands beside the shipped ones, and may use their data files.
/// @return whether its shared tables are valid
inline bool exercise_case(const std::string& text) {
  const auto may_name_other_files = [&](const char* way) { return text.find(way) != text.npos; };
  if (std::ranges::any_of(std::array{"\"/", "'/", "\n/", "..", "\\"}, may_name_other_files))
    return false;
  const std::string path = FISHERFLOW_INPUTS "/fuzzed.toml";
  Case input;
  if (!is_accepted([&] { input = parse_case(text, path); })) return false;
  insist(std::ranges::is_sorted(input.times), "the output times are in order");
  read_other_tables(input);
  is_accepted([&] { return fingerprint_of(input); });

  // An override has the case written anew, and a result keeps that text.
  Case changed;
  if (is_accepted([&] { changed = parse_case(text, path, {"sweep={}"}); })) {
    insist(is_accepted([&] { return parse_case(changed.text, path); }),
           "a case's own text can be read");
  }
  return true;
}

}  // namespace fisherflow
