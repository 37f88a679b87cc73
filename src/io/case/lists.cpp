#include "io/case/lists.hpp"

#include <fmt/format.h>

namespace fisherflow {

std::vector<double> read_numbers(const Value& list, const Names& names, std::size_t count) {
  std::vector<double> numbers;
  for (const Value& item : list.one_or_many()) numbers.push_back(names.finite_number(item));
  if (count > 0 && numbers.size() != count)
    list.reject_for(fmt::format("a list of {} numbers", count));
  if (numbers.empty()) list.reject_for("a list of numbers");
  return numbers;
}

std::vector<Formula> read_vector(const Value& value, const Names& names, std::size_t size,
                                 std::string_view each) {
  const std::vector<Value> items = value.one_or_many();
  if (items.size() != size) value.reject_for(fmt::format("a list of {} (one {})", size, each));
  std::vector<Formula> formulas;
  for (const Value& item : items) formulas.push_back(names.formula(item));
  return formulas;
}

FormulaMatrix read_matrix(const Value& value, const Names& names, std::size_t rows,
                          std::size_t columns, std::string_view row, std::string_view column) {
  const std::vector<Value> items = value.one_or_many();
  if (items.size() != rows) {
    value.reject_for(fmt::format("a list of {} row{} (one {})", rows, rows == 1 ? "" : "s", row));
  }
  FormulaMatrix matrix;
  for (const Value& item : items) {
    // A flat list could mean a diagonal or a column.
    if (rows > 1 && item.kind != Value::Kind::list) {
      item.reject_for("a row in brackets, as in [[1, 0], [0, 1]]");
    }
    matrix.push_back(read_vector(item, names, columns, column));
  }
  return matrix;
}

}  // namespace fisherflow
