#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/projection/flow.hpp"

// Tools for writing a member's record, and for reading it back.
namespace fisherflow {

template <class Item>
[[nodiscard]] const Item* find_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

template <class Item>
[[nodiscard]] const Item& named(const std::vector<Item>& items, std::string_view name) {
  if (const Item* found = find_named(items, name)) return *found;
  throw std::invalid_argument("the record has no " + std::string(name));
}

template <class Value>
[[nodiscard]] Value attribute(const Record& record, std::string_view name) {
  return std::get<Value>(named(record.attributes, name).value);
}

template <class Value = double>
[[nodiscard]] const std::vector<Value>& values_of(const Record& record, std::string_view name) {
  return std::get<std::vector<Value>>(named(record.datasets, name).values);
}

/// A dataset's values at one output time.
template <class Value = double>
[[nodiscard]] std::vector<Value> at_output(const Record& record, std::string_view name,
                                           std::size_t output) {
  const std::vector<Value>& all = values_of<Value>(record, name);
  const std::size_t count = all.size() / named(record.datasets, name).dimensions.front().size;
  return {all.data() + output * count, all.data() + (output + 1) * count};
}

/// A dataset over time and `inner`. `entry(state, k)` gives the kth value at one time, and is not
/// asked about a point start.
template <class Entry>
[[nodiscard]] Dataset series(std::string name, std::span<const FlowState> states,
                             std::vector<Dimension> inner, const Entry& entry) {
  using Value = decltype(entry(FlowState{}, 0));
  std::size_t count = 1;
  for (const Dimension& dimension : inner) count *= dimension.size;
  std::vector<Value> values;
  for (const FlowState& state : states) {
    for (std::size_t k = 0; k < count; ++k) {
      values.push_back(state.density ? entry(state, k) : std::numeric_limits<Value>::quiet_NaN());
    }
  }
  inner.insert(inner.begin(), {"time", states.size()});
  return {std::move(name), std::move(inner), std::move(values)};
}

}  // namespace fisherflow
