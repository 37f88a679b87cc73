#pragma once

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <string>
#include <vector>

#include "fisherflow/io/csv.hpp"
#include "fisherflow/io/input_table.hpp"
#include "fisherflow/io/observation_file.hpp"
#include "fuzz/property.hpp"
#include "support/scratch_file.hpp"

namespace fisherflow {

/// Reads a file with the columns t, u and perhaps x: as numbers, as observations and as tables.
/// @return whether the column u holds numbers
inline bool exercise_csv(const std::string& text) {
  static const ScratchFile file("fuzzed.csv");
  const auto column_u = [](const std::string& contents) {
    std::vector<double> values;
    const std::vector<std::string> names{"t", "u"};
    is_accepted([&] { values = CsvColumns(file.holding(contents), names).numbers(1); });
    return values;
  };
  const std::vector<double> values = column_u(text);
  insist(std::ranges::none_of(values, [](double u) { return std::isinf(u); }),
         "no value is infinite");

  using Values = ObservationFileSpec::Values;
  for (const Values kind : {Values::samples, Values::increments, Values::path}) {
    is_accepted([&] {
      const ObservationFile data = read_observation_file({.file = file.path(),
                                                          .time_column = "t",
                                                          .columns = {"u"},
                                                          .values = kind,
                                                          .unit = "day"});
      insist(std::ranges::is_sorted(data.times) && data.start <= data.times.front() &&
                 data.times.back() <= data.end,
             "the times are in order, and within their limits");
      insist(data.times.size() == values.size(), "each row is an observation");
    });
  }
  for (const std::vector<std::string>& axes : {std::vector<std::string>{"t"}, {"t", "x"}}) {
    is_accepted([&] {
      const auto table = read_input_table({"f", file.path(), axes, "u", Interpolation::cubic});
      const double place = 0.5;
      double value = 0.0;
      table->evaluate(std::array{&place, &place}, {&value, 1});
    });
  }

  if (text.find('\r') == std::string::npos) {
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    insist(std::ranges::equal(values, column_u(boost::replace_all_copy(text, "\n", "\r\n")), same),
           "line ends make no difference");
  }
  return !values.empty();
}

}  // namespace fisherflow
