#pragma once

#include <map>
#include <string>

#include "fisherflow/io/case.hpp"

namespace fisherflow {

/// Named short texts that tell one computation from another.
using Fingerprint = std::map<std::string, std::string>;

/// A digest of each key's value and of each data file's contents. Comments, spacing and the order
/// of tables make no difference. A number of paths is given as it is, since it may grow.
/// @throws InputError if a data file cannot be read.
[[nodiscard]] Fingerprint fingerprint_of(const Case& input);

/// A line "NAME = TEXT" for each entry.
[[nodiscard]] std::string to_text(const Fingerprint& fingerprint);
[[nodiscard]] Fingerprint fingerprint_from_text(const std::string& text);

/// The names whose entries differ, or that only one of the two has.
[[nodiscard]] std::vector<std::string> differences(const Fingerprint& a, const Fingerprint& b);

}  // namespace fisherflow
