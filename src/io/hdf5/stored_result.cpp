#include "io/hdf5/stored_result.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "io/hdf5/hdf5.hpp"

namespace fisherflow {
namespace {

using hdf5::Handle;

class StoredResult {
 public:
  /// @param wanted  what the file should be, for the message if it is not
  StoredResult(const std::filesystem::path& path, std::string wanted)
      : name_(path.string()), wanted_(std::move(wanted)) {
    try {
      file_ = hdf5::open_file(path);
    } catch (const hdf5::Failure&) {
      throw InputError(name_ +
                       (exists(path) ? ": cannot be read as a result" : ": there is no such file"));
    }
  }

  /// All of a dataset, or one index of its first dimension.
  [[nodiscard]] std::vector<double> numbers(const std::string& path,
                                            std::optional<hsize_t> row = {}) const {
    const Handle dataset = open(path);
    Block part{.name = path,
               .dimensions = {},
               .offset = {},
               .count = hdf5::shape_of(dataset),
               .values = {}};
    if (part.count.empty() || std::ranges::min(part.count) == 0) refuse();
    part.offset.resize(part.count.size());
    if (row) {
      part.offset[0] = *row;
      part.count[0] = 1;
    }
    try {
      return hdf5::read_block(dataset, part);
    } catch (const hdf5::Failure&) {
      refuse();
    }
  }

  [[nodiscard]] std::vector<std::string> strings(const std::string& path) const {
    const Handle dataset = open(path);
    const Handle type(H5Dget_type(dataset.get()));
    const std::size_t length = H5Tget_size(type.get());
    std::string bytes(length * static_cast<std::size_t>(H5Sget_simple_extent_npoints(
                                   Handle(H5Dget_space(dataset.get())).get())),
                      '\0');
    if (bytes.empty() ||
        H5Dread(dataset.get(), type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()) < 0)
      refuse();
    std::vector<std::string> texts;
    for (std::size_t first = 0; first < bytes.size(); first += length)
      texts.emplace_back(bytes.substr(first, length).c_str());
    return texts;
  }

 private:
  [[noreturn]] void refuse() const {
    throw InputError(fmt::format("{}: this is not {}", name_, wanted_));
  }

  [[nodiscard]] Handle open(const std::string& path) const {
    const hid_t id = H5Dopen(file_.get(), path.c_str(), H5P_DEFAULT);
    if (id < 0) refuse();
    return Handle(id);
  }

  std::string name_;
  std::string wanted_;
  Handle file_;
};

}  // namespace

TabulatedDensity read_stored_density(const std::filesystem::path& file,
                                     std::optional<double> time) {
  const StoredResult result(file, "a result of solve or study that holds the density");
  const std::vector<double> times = result.numbers("/grid/time");
  const double wanted = time.value_or(times.back());
  const auto found = std::ranges::find_if(
      times, [&](double t) { return t == wanted || std::abs(t / wanted - 1.0) < 1e-12; });
  if (found == times.end()) {
    throw InputError(fmt::format("{}: t = {} is none of its {} output times, from {} to {}",
                                 file.string(), wanted, times.size(), times.front(), times.back()));
  }
  const auto row = static_cast<hsize_t>(found - times.begin());
  if (std::ranges::max(result.numbers("/grid/covariance", row)) == 0.0) {
    throw InputError(
        fmt::format("{}: at t = {} all the mass is at a point", file.string(), wanted));
  }
  TabulatedDensity density{
      {}, result.numbers("/grid/weights"), result.numbers("/grid/density", row)};
  for (const std::string& state : result.strings("/grid/state"))
    density.axes.push_back(result.numbers("/grid/axis_" + state));
  return density;
}

StoredFit read_stored_fit(const std::filesystem::path& file) {
  const StoredResult result(file, "a result of fit that holds a continuous density");
  StoredFit fit{result.strings("/fit/state"), {}, result.strings("/fit/density_formula").front()};
  const std::vector<double> lower = result.numbers("/fit/lower");
  const std::vector<double> upper = result.numbers("/fit/upper");
  for (std::size_t i = 0; i < lower.size(); ++i) fit.supports.push_back({lower[i], upper.at(i)});
  return fit;
}

}  // namespace fisherflow
