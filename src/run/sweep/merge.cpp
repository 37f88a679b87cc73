#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/core/errors.hpp"
#include "run/sweep/sweep.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

struct PartFile {
  fs::path path;
  Part part;
  Fingerprint fingerprint;  ///< What all parts of a sweep share.
  std::map<std::string, std::string> attributes;
};

PartFile read_part(const fs::path& path) {
  PartFile file{path, {}, {}, read_result_attributes(path)};
  file.fingerprint = fingerprint_from_text(file.attributes["fingerprint"]);
  const auto part = file.fingerprint.extract("--part");
  if (!part) throw InputError(path.string() + ": not a part of a sweep; --part makes those");
  file.part = parse_part(part.mapped());
  return file;
}

/// Whether `path` holds nothing, or else this very sweep.
bool is_free_for(const fs::path& path, const Fingerprint& sweep) {
  if (!fs::exists(path)) return true;
  return changed_entries(fingerprint_from_text(read_result_attributes(path)["fingerprint"]), sweep)
      .empty();
}

void check_match(const PartFile& file, const PartFile& first) {
  std::vector<std::string> names = changed_entries(file.fingerprint, first.fingerprint);
  if (file.part.count != first.part.count) names.emplace_back("the number of parts");
  if (names.empty()) return;
  throw InputError(fmt::format("{} and {} are parts of different sweeps: they differ in {}",
                               first.path.string(), file.path.string(), fmt::join(names, ", ")));
}

/// By their numbers. A pattern of the shell's may also have caught the checkpoints of unfinished
/// parts, and a script may list parts that were never written: both count as missing.
std::map<std::size_t, PartFile> read_parts(const std::vector<fs::path>& paths) {
  std::map<std::size_t, PartFile> parts;
  for (const fs::path& path : paths) {
    if (path.extension() == ".checkpoint" || !fs::exists(path)) continue;
    const PartFile file = read_part(path);
    if (!parts.empty()) check_match(file, parts.begin()->second);
    const auto [earlier, is_new] = parts.emplace(file.part.number, file);
    if (!is_new && !fs::equivalent(earlier->second.path, path)) {
      throw InputError(fmt::format("{} and {} are both part {}", earlier->second.path.string(),
                                   path.string(), to_text(file.part)));
    }
  }
  if (paths.empty()) throw InputError("give the parts, as in: fisherflow merge *.part-*.h5");
  if (parts.empty()) throw InputError(paths.front().string() + ": no such part has been written");
  return parts;
}

/// Empty if all are there.
std::string describe_missing(const std::map<std::size_t, PartFile>& parts) {
  const std::size_t count = parts.begin()->second.part.count;
  std::vector<std::size_t> missing;
  for (std::size_t number = 1; number <= count; ++number) {
    if (!parts.contains(number)) missing.push_back(number);
  }
  if (missing.empty()) return "";
  const bool is_one = missing.size() == 1;
  return fmt::format("{} {} of {} {} missing", is_one ? "part" : "parts", format_numbers(missing),
                     count, is_one ? "is" : "are");
}

fs::path merged_path(const Invocation& invocation, const PartFile& first) {
  if (!invocation.output.empty()) return invocation.output;
  const std::string name = first.path.filename().string();
  const std::string tag = part_tag(first.part);
  if (name.find(tag) == std::string::npos) throw InputError("give -o, the name of the result");
  return std::string(name).erase(name.rfind(tag), tag.size());
}

}  // namespace

Outcome merge_parts(const Invocation& invocation) {
  const std::map<std::size_t, PartFile> parts = read_parts(invocation.part_files);
  const PartFile& first = parts.begin()->second;
  const std::string missing = describe_missing(parts);
  if (!missing.empty() && !invocation.allow_missing) {
    throw InputError(missing + "; run with --part and --resume, or merge with --allow-missing");
  }
  const fs::path output = merged_path(invocation, first);
  const std::size_t count = std::stoul(read_result_attributes(first.path, "/sweep").at("points"));
  std::vector<PointSource> sources;
  int ranks = 0;
  for (const auto& [number, file] : parts) {
    std::error_code absent;
    if (fs::equivalent(output, file.path, absent)) {
      throw InputError(output.string() + ": the result would replace one of its parts");
    }
    for (std::size_t point = number - 1; point < count; point += file.part.count) {
      sources.push_back({point, file.path, point_group(point)});
    }
    ranks += std::stoi(file.attributes.at("ranks"));
  }
  std::ranges::sort(sources, {}, &PointSource::point);

  // Two tasks of an array that end together both merge, and neither may fail for that.
  const bool may_replace =
      invocation.overwrite || (invocation.resume && is_free_for(output, first.fingerprint));
  ResultFile file(Communicator::self(), output, may_replace);
  const PointAttributes points = read_points(count, sources);
  file.write("/", sweep_record(points));
  file.copy(first.path, "/sweep/parameters", "/sweep/parameters");
  for (const PointSource& source : sources) file.copy(source.file, source.group, source.group);
  std::string failure = describe_failed_points(points);
  if (!missing.empty()) failure = failure.empty() ? missing : missing + "; " + failure;
  std::vector<Attribute> attributes =
      root_attributes(first.attributes.at("command"), first.attributes.at("case"), ranks, failure);
  if (missing.empty()) attributes.push_back({"fingerprint", to_text(first.fingerprint)});
  file.publish(attributes);
  return {fmt::format("{} of {} points, from {} of {} parts\n{}", sources.size(), count,
                      parts.size(), first.part.count, wrote_line(output, failure)),
          failure};
}

}  // namespace fisherflow
