#include "io/case/value.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"

namespace fisherflow {
namespace {

std::string describe(const Value& value) {
  if (value.kind == Value::Kind::table) return "a table";
  if (value.kind == Value::Kind::date) return "a date or a time of day";
  if (value.kind == Value::Kind::list) return fmt::format("a list of {}", value.items.size());
  if (const auto* text = value.as<std::string>()) return fmt::format("\"{:.60}\"", *text);
  return std::visit([](const auto& scalar) { return fmt::format("{}", scalar); }, value.scalar);
}

}  // namespace

const Value* Value::find(std::string_view key) const {
  const auto found = std::ranges::find(items, key, &Value::name);
  return found == items.end() ? nullptr : &*found;
}

void Value::reject(const std::string& cause) const {
  throw InputError(place() + (path.empty() ? " " : ": ") + cause);
}

void Value::reject_for(std::string_view wanted) const {
  reject(fmt::format("expected {}, found {}", wanted, describe(*this)));
}

const std::vector<Value>& Value::entries() const {
  if (kind != Kind::table) reject_for("a table");
  return items;
}

std::vector<Value> Value::one_or_many() const {
  return kind == Kind::list ? items : std::vector<Value>{*this};
}

const std::string& Value::text() const {
  if (as<std::string>() == nullptr) reject_for("text in double quotes");
  return *as<std::string>();
}

std::filesystem::path Value::file(const std::filesystem::path& folder) const {
  if (text().empty()) reject_for("the name of a file");
  return folder / text();
}

bool Value::truth() const {
  if (as<bool>() == nullptr) reject_for("true or false");
  return *as<bool>();
}

std::size_t Value::choice(const std::vector<std::string>& words) const {
  const auto found = std::find(words.begin(), words.end(), boost::to_lower_copy(text()));
  if (found == words.end()) {
    reject(fmt::format("expected \"{}\", found {}{}", fmt::join(words, "\" or \""), describe(*this),
                       suggest(text(), words)));
  }
  return static_cast<std::size_t>(found - words.begin());
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "";
  return fmt::format("; did you mean '{}'?", nearest_spelling(word, candidates));
}

}  // namespace fisherflow
