#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fisherflow {

struct CsvHeader {
  std::vector<std::string> titles{};
  char separator = ',';
  std::size_t line = 0;
  std::size_t end = 0;  ///< Where the next line begins.
};

/// The first line of `text` that holds all the names, under the separator that gives it the most
/// cells. Blanks separate only if nothing else gives a header, since they also split a title.
/// @throws InputError with the line that comes nearest.
[[nodiscard]] CsvHeader find_header(const std::string& file, std::string_view text,
                                    std::span<const std::string> names);

/// Where the header has `name`: exactly or, failing that, in its plain spelling.
/// @throws InputError if it has it twice.
[[nodiscard]] std::optional<std::size_t> find_column(const std::string& file,
                                                     const CsvHeader& header,
                                                     const std::string& name);

/// In lower case, with '_' for a space or a hyphen: "Implied Vol" is "implied_vol".
[[nodiscard]] std::string plain_spelling(std::string_view title);

}  // namespace fisherflow
