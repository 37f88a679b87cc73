#include "fisherflow/io/dates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <chrono>
#include <utility>

namespace fisherflow {
namespace {

constexpr int minute = 60;
constexpr int hour = 60 * minute;
constexpr int day = 24 * hour;
constexpr double year = 365.25 * day;

constexpr std::array<std::pair<std::string_view, double>, 9> units{{{"microsecond", 1e-6},
                                                                    {"millisecond", 1e-3},
                                                                    {"second", 1.0},
                                                                    {"minute", minute},
                                                                    {"hour", hour},
                                                                    {"day", day},
                                                                    {"week", 7 * day},
                                                                    {"month", year / 12},
                                                                    {"year", year}}};

/// Takes the fields of a date off the front of its text.
class Fields {
 public:
  explicit Fields(std::string_view text) : text_(text) {}

  /// Whether every field was sound, and nothing is left.
  [[nodiscard]] bool complete() const { return sound_ && text_.empty(); }

  /// Takes one of `marks`, if it comes next.
  bool take(std::string_view marks) {
    const bool found = !text_.empty() && std::ranges::count(marks, text_.front()) > 0;
    if (found) text_.remove_prefix(1);
    return found;
  }

  bool take_word(std::string_view word) {
    const bool found = text_.starts_with(word);
    if (found) text_.remove_prefix(word.size());
    return found;
  }

  int number(std::size_t fewest_digits, std::size_t most_digits, int largest) {
    const std::string_view field = digits(most_digits);
    int value = 0;
    for (const char digit : field) value = 10 * value + (digit - '0');
    sound_ = sound_ && field.size() >= fewest_digits && value <= largest;
    return value;
  }

  /// The digits after a decimal mark.
  double fraction() {
    const std::string_view field = digits(text_.size());
    sound_ = sound_ && !field.empty();
    double value = 0.0;
    for (auto digit = field.rbegin(); digit != field.rend(); ++digit) {
      value = (value + (*digit - '0')) / 10.0;
    }
    return value;
  }

 private:
  std::string_view digits(std::size_t most) {
    std::size_t count = 0;
    while (count < std::min(most, text_.size()) && text_[count] >= '0' && text_[count] <= '9') {
      ++count;
    }
    return std::exchange(text_, text_.substr(count)).substr(0, count);
  }

  std::string_view text_;
  bool sound_ = true;
};

void add_time_of_day(Fields& fields, Date& date) {
  int seconds = hour * fields.number(1, 2, 24);
  if (fields.take(":")) seconds += minute * fields.number(2, 2, 59);
  if (fields.take(":")) {
    seconds += fields.number(2, 2, 60);
    if (fields.take(".,")) date.fraction = fields.fraction();
  }
  fields.take(" ");
  const int sign = fields.take("+") ? 1 : (fields.take("-") ? -1 : 0);
  date.has_zone = sign != 0 || fields.take("Zz") || fields.take_word("UTC");
  if (sign != 0) {
    seconds -= sign * hour * fields.number(2, 2, 23);
    fields.take(":");
    seconds -= sign * minute * fields.number(0, 2, 59);
  }
  date.seconds += seconds;
}

}  // namespace

std::optional<Date> parse_date(std::string_view text) {
  namespace chrono = std::chrono;
  Fields fields(text);
  const chrono::year in_year{fields.number(4, 4, 9999)};
  // 2024.03 is a number, so a point must come twice.
  const bool dotted = std::ranges::count(text.substr(0, 8), '.') == 2;
  const std::string_view marks = dotted ? "." : "-/";
  if (!fields.take(marks)) return std::nullopt;
  const int in_month = fields.number(1, 2, 12);
  const int on_day = fields.take(marks) ? fields.number(1, 2, 31) : 1;
  const chrono::year_month_day civil = in_year / in_month / on_day;
  if (!civil.ok()) return std::nullopt;

  Date date{.seconds = chrono::sys_seconds(chrono::sys_days(civil)).time_since_epoch().count()};
  if (fields.take("Tt ")) add_time_of_day(fields, date);
  return fields.complete() ? std::optional(date) : std::nullopt;
}

std::string format_date(const Date& date) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds moment{chrono::seconds(date.seconds)};
  const auto midnight = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day civil(midnight);
  const chrono::hh_mm_ss clock(moment - midnight);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}{}", static_cast<int>(civil.year()),
                     static_cast<unsigned>(civil.month()), static_cast<unsigned>(civil.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     date.fraction == 0.0 ? "" : fmt::format("{:.9f}", date.fraction).substr(1),
                     date.has_zone ? "Z" : "");
}

std::vector<std::string> time_unit_names() {
  std::vector<std::string> names;
  for (const auto& unit : units) names.emplace_back(unit.first);
  return names;
}

std::optional<double> seconds_in(std::string_view unit) {
  if (unit.ends_with('s') || unit.ends_with('S')) unit.remove_suffix(1);
  for (const auto& [name, seconds] : units) {
    if (unit.size() == name.size() && (unit == name || boost::iequals(unit, name))) return seconds;
  }
  return std::nullopt;
}

double Calendar::time(const Date& date) const {
  return date.seconds_since(origin.value()) / seconds_in(unit).value();
}

}  // namespace fisherflow
