#include "run/commands/small_result.hpp"

#include <fmt/format.h>

#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::vector<double> flat(const std::vector<std::vector<double>>& rows) {
  std::vector<double> values;
  for (const std::vector<double>& row : rows) values.insert(values.end(), row.begin(), row.end());
  return values;
}

double or_unknown(const std::function<double()>& compute) {
  try {
    return compute();
  } catch (const NumericalError&) {
    return NAN;
  }
}

std::vector<std::string> numbered(const std::string& stem, std::size_t count) {
  std::vector<std::string> names;
  for (std::size_t k = 1; k <= count; ++k) names.push_back(stem + std::to_string(k));
  return names;
}

std::string format_rows(TextRow titles, const std::vector<std::vector<double>>& rows) {
  constexpr std::size_t most_columns = 7;
  titles.resize(std::min(titles.size(), most_columns));
  std::vector<TextRow> table{titles};
  for (const std::size_t k : shown_outputs(rows.size())) {
    TextRow& cells = table.emplace_back();
    for (std::size_t j = 0; j < titles.size(); ++j)
      cells.push_back(fmt::format("{:.9g}", rows[k][j]));
  }
  return format_table(table);
}

Outcome finish(const Context& context, Record record, const Stopwatch& watch,
               const Outcome& outcome) {
  record.attributes.push_back(
      {"status", outcome.failure.empty() ? "complete" : "failed: " + outcome.failure});
  record.attributes.push_back({"compute_seconds", context.comm.max(watch.seconds())});
  context.sink.write("/", record);
  return outcome;
}

}  // namespace fisherflow
