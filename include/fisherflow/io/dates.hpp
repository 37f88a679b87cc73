#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fisherflow {

/// A moment of the calendar, counted from 1970-01-01. The whole seconds are kept apart, so that the
/// difference of two dates keeps its microseconds.
struct Date {
  std::int64_t seconds = 0;
  double fraction = 0.0;
  bool has_zone = false;  ///< If so, the seconds are those of UTC.

  [[nodiscard]] double seconds_since(const Date& origin) const {
    return static_cast<double>(seconds - origin.seconds) + (fraction - origin.fraction);
  }
};

/// Reads a date that begins with its year, as 2024-03-09, 2024/3/9 or 2024-03 do. A time of day may
/// follow, after T or a space, and then a zone: 2024-03-09T14:05:30.25+01:00. Unset for other text.
[[nodiscard]] std::optional<Date> parse_date(std::string_view text);

/// As in 2024-03-09T14:05:30, with a fraction and Z where the date has them.
[[nodiscard]] std::string format_date(const Date& date);

/// The singular names of the units of time.
[[nodiscard]] std::vector<std::string> time_unit_names();

/// The length of a unit, named in the singular or the plural. A year has 365.25 days, and a month
/// is a twelfth of it. Unset for any other word.
[[nodiscard]] std::optional<double> seconds_in(std::string_view unit);

/// How dates become times.
struct Calendar {
  std::string unit{};            ///< Empty if the case gives none.
  std::optional<Date> origin{};  ///< The date of t = 0.

  /// Needs a unit and an origin.
  [[nodiscard]] double time(const Date& date) const;
};

}  // namespace fisherflow
