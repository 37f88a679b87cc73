#include "io/hdf5/hdf5.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <hdf5_hl.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "io/files.hpp"

namespace fisherflow::hdf5 {
namespace {

/// Readers then list things in the order in which they were written.
constexpr unsigned creation_order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;

/// Properties for a file or a group.
Handle ordered_properties(hid_t kind) {
  Handle properties(H5Pcreate(kind));
  checked(H5Pset_link_creation_order(properties.get(), creation_order));
  checked(H5Pset_attr_creation_order(properties.get(), creation_order));
  return properties;
}

Handle make_space(const std::vector<Dimension>& dimensions) {
  if (dimensions.empty()) return Handle(H5Screate(H5S_SCALAR));
  std::vector<hsize_t> sizes;
  for (const Dimension& dimension : dimensions) sizes.push_back(dimension.size);
  return Handle(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

/// Values as HDF5 takes them.
struct Packed {
  Handle type;
  std::size_t count = 0;
  const void* numbers = nullptr;  ///< They stay where they are.
  std::string texts{};

  [[nodiscard]] const void* data() const { return numbers != nullptr ? numbers : texts.data(); }
};

template <class Number>
Packed pack(const std::vector<Number>& values) {
  return {Handle(H5Tcopy(std::is_integral_v<Number> ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE)),
          values.size(), values.data()};
}

Packed pack(const std::vector<std::string>& values) {
  std::size_t width = 1;
  for (const std::string& value : values) width = std::max(width, value.size());
  Packed packed{Handle(H5Tcopy(H5T_C_S1)), values.size()};
  checked(H5Tset_size(packed.type.get(), width));
  checked(H5Tset_strpad(packed.type.get(), H5T_STR_NULLPAD));
  checked(H5Tset_cset(packed.type.get(), H5T_CSET_UTF8));
  for (const std::string& value : values) {
    packed.texts.append(value).append(width - value.size(), '\0');
  }
  return packed;
}

Handle create_dataset(const Handle& group, const std::string& name, hid_t type, const Handle& space,
                      hid_t properties = H5P_DEFAULT) {
  Handle dataset(H5Dcreate2(group.get(), link_name(name).c_str(), type, space.get(),
                            utf8_link().get(), properties, H5P_DEFAULT));
  if (link_name(name) != name) write_attribute(dataset, {"long_name", name});
  return dataset;
}

std::size_t size_of(const Handle& space) {
  return static_cast<std::size_t>(checked(H5Sget_simple_extent_npoints(space.get())));
}

/// Claims the disk for a shared file, up to the end of `object` if that is a dataset, and otherwise
/// for `more` bytes beyond the last claim. Parallel HDF5 can hang if a write fails, so a full disk
/// must show itself before. Collective.
void reserve(const Communicator& comm, const Handle& object, std::size_t more = 0) {
  constexpr std::size_t room_for_metadata = 65'536;  // Closing gives back what is left.
  if (comm.size() == 1) return;
  comm.agree([&] {
    if (comm.rank() != 0) return;
    std::string path(checked(H5Fget_name(object.get(), nullptr, 0)), '\0');
    checked(H5Fget_name(object.get(), path.data(), path.size() + 1));
    try {
      std::size_t end = std::filesystem::file_size(path) + more;
      if (H5Iget_type(object.get()) == H5I_DATASET) {
        const hsize_t size = H5Dget_storage_size(object.get());
        end = size == 0 ? 0 : H5Dget_offset(object.get()) + size;
      }
      OpenFile(path, O_WRONLY).reserve(end + room_for_metadata);
    } catch (const std::system_error& error) {
      throw Failure(error.code().message());
    }
  });
}

/// A rectangle of a dataset with `size` values, and the flat array that holds them in memory.
struct Selection {
  Handle in_file;
  Handle in_memory;

  Selection(const Handle& dataset, const std::vector<std::size_t>& offset,
            const std::vector<std::size_t>& count, std::size_t size)
      : in_file(H5Dget_space(dataset.get())), in_memory(make_space({{"", 1}})) {
    if (size == 0) {
      checked(H5Sselect_none(in_file.get()));
      checked(H5Sselect_none(in_memory.get()));
      return;
    }
    const std::vector<hsize_t> starts(offset.begin(), offset.end());
    const std::vector<hsize_t> counts(count.begin(), count.end());
    checked(H5Sselect_hyperslab(in_file.get(), H5S_SELECT_SET, starts.data(), nullptr,
                                counts.data(), nullptr));
    in_memory = make_space({{"", size}});
  }
};

/// Those rows of a dataset of bytes that hold `count` of them from `offset` on.
Selection select_bytes(const Handle& dataset, std::size_t offset, std::size_t count) {
  const std::vector<std::size_t> shape = shape_of(dataset);
  if (shape.size() == 1) return {dataset, {offset}, {count}, count};
  return {dataset, {offset / shape[1], 0}, {count / shape[1], shape[1]}, count};
}

}  // namespace

void fail() {
  std::string cause = "unknown cause";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  // The system's own words, where HDF5 quotes them, say all that a user needs.
  constexpr std::string_view quote = "error message = '";
  if (const std::size_t start = cause.find(quote); start != std::string::npos) {
    cause.erase(0, start + quote.size());
    cause = cause.substr(0, cause.find('\''));
  }
  throw Failure(cause);
}

Handle::Handle(hid_t id) : id_(checked(id)) {}

Handle::~Handle() {
  if (is_open()) H5Idec_ref(id_);
}

Handle create_file(const Communicator& comm, const std::filesystem::path& path) {
  checked(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // Starting MPI-IO takes longer than a small case takes to solve.
  if (comm.size() > 1) checked(H5Pset_fapl_mpio(access.get(), comm.raw(), MPI_INFO_NULL));
  // A buffer would put off writes until a handle's destructor, where their failure is lost.
  checked(H5Pset_sieve_buf_size(access.get(), 0));
  // The 1.8 format has attributes beyond 64 KiB, as the text of a case may be.
  checked(H5Pset_libver_bounds(access.get(), H5F_LIBVER_V18, H5F_LIBVER_V18));
  return Handle(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, ordered_properties(H5P_FILE_CREATE).get(),
                          access.get()));
}

Handle open_file(const std::filesystem::path& path) {
  checked(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
}

void close_file(const Communicator& comm, Handle& file, std::size_t attribute_bytes) {
  reserve(comm, file, attribute_bytes);
  // Closing is collective, but only some ranks may see it fail.
  comm.agree([&] { checked(H5Fclose(file.release())); });
}

Handle utf8_link() {
  Handle properties(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_char_encoding(properties.get(), H5T_CSET_UTF8));
  return properties;
}

std::string link_name(const std::string& name) {
  if (name == ".") return "%2E";
  return boost::replace_all_copy(boost::replace_all_copy(name, "%2", "%252"), "/", "%2F");
}

bool has_child(const Handle& group, const std::string& name) {
  return checked(H5Lexists(group.get(), link_name(name).c_str(), H5P_DEFAULT)) > 0;
}

Handle open_child(const Handle& group, const std::string& name) {
  return Handle(H5Oopen(group.get(), link_name(name).c_str(), H5P_DEFAULT));
}

Handle open_or_create_group(const Handle& parent, const std::string& name) {
  if (has_child(parent, name)) return open_child(parent, name);
  return Handle(H5Gcreate2(parent.get(), link_name(name).c_str(), utf8_link().get(),
                           ordered_properties(H5P_GROUP_CREATE).get(), H5P_DEFAULT));
}

void write_attribute(const Handle& object, const Attribute& attribute) {
  const auto values =
      std::visit([](const auto& value) -> decltype(Dataset::values) { return std::vector{value}; },
                 attribute.value);
  const Packed packed = std::visit([](const auto& one) { return pack(one); }, values);
  const Handle created(H5Acreate2(object.get(), attribute.name.c_str(), packed.type.get(),
                                  make_space({}).get(), H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(created.get(), packed.type.get(), packed.data()));
}

Handle write_dataset(const Communicator& comm, const Handle& group, const Dataset& dataset) {
  const Packed packed = std::visit([](const auto& values) { return pack(values); }, dataset.values);
  const Handle space = make_space(dataset.dimensions);
  if (packed.count != size_of(space)) {
    throw std::logic_error(fmt::format("the dataset {} has {} values in place of {}", dataset.name,
                                       packed.count, size_of(space)));
  }
  Handle created = create_dataset(group, dataset.name, packed.type.get(), space);
  // Without it, xarray shows strings as bytes.
  if (std::holds_alternative<std::vector<std::string>>(dataset.values)) {
    write_attribute(created, {"_Encoding", "utf-8"});
  }
  reserve(comm, created);
  comm.agree([&] {
    if (comm.rank() != 0 || packed.count == 0) return;
    checked(
        H5Dwrite(created.get(), packed.type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, packed.data()));
  });
  return created;
}

Handle open_or_create_field(const Communicator& comm, const Handle& group, const Block& block,
                            bool marks_gaps) {
  if (has_child(group, block.name)) return open_child(group, block.name);
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  const Handle space = make_space(block.dimensions);
  reserve(comm, group, sizeof(double) * size_of(space));
  const double missing = block.integers ? -1.0 : std::numeric_limits<double>::quiet_NaN();
  if (marks_gaps) checked(H5Pset_fill_value(properties.get(), H5T_NATIVE_DOUBLE, &missing));
  Handle field =
      create_dataset(group, block.name, block.integers ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                     space, properties.get());
  reserve(comm, field);
  return field;
}

void write_block(const Communicator& comm, const Handle& field, const Block& block) {
  if (size_of(Handle(H5Dget_space(field.get()))) == 0) return;
  const Selection share(field, block.offset, block.count, block.values.size());
  const Handle transfer(H5Pcreate(H5P_DATASET_XFER));
  if (comm.size() > 1) checked(H5Pset_dxpl_mpio(transfer.get(), H5FD_MPIO_COLLECTIVE));
  // HDF5 gives up collective writing if it has to convert. It refuses a null buffer, even for an
  // empty share.
  std::vector<std::int64_t> whole{0};
  if (block.integers) whole.insert(whole.begin(), block.values.begin(), block.values.end());
  const void* values = whole.data();
  if (!block.integers && !block.values.empty()) values = block.values.data();
  checked(H5Dwrite(field.get(), block.integers ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                   share.in_memory.get(), share.in_file.get(), transfer.get(), values));
}

std::vector<double> read_block(const Handle& field, const Block& share) {
  std::vector<double> values(
      std::reduce(share.count.begin(), share.count.end(), std::size_t{1}, std::multiplies<>()));
  if (values.empty()) return values;
  const Selection part(field, share.offset, share.count, values.size());
  checked(H5Dread(field.get(), H5T_NATIVE_DOUBLE, part.in_memory.get(), part.in_file.get(),
                  H5P_DEFAULT, values.data()));
  return values;
}

Handle create_bytes(const Communicator& comm, const Handle& group, const std::string& name,
                    const std::vector<Dimension>& dimensions) {
  Handle dataset = create_dataset(group, name, H5T_NATIVE_UCHAR, make_space(dimensions));
  reserve(comm, dataset);
  return dataset;
}

void write_bytes(const Handle& dataset, std::size_t offset, std::string_view bytes) {
  if (bytes.empty()) return;
  const Selection part = select_bytes(dataset, offset, bytes.size());
  checked(H5Dwrite(dataset.get(), H5T_NATIVE_UCHAR, part.in_memory.get(), part.in_file.get(),
                   H5P_DEFAULT, bytes.data()));
}

std::string read_bytes(const Handle& dataset, std::size_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  if (count == 0) return bytes;
  const Selection part = select_bytes(dataset, offset, count);
  checked(H5Dread(dataset.get(), H5T_NATIVE_UCHAR, part.in_memory.get(), part.in_file.get(),
                  H5P_DEFAULT, bytes.data()));
  return bytes;
}

void make_coordinate(const Handle& dataset, const std::string& name) {
  checked(H5DSset_scale(dataset.get(), name.c_str()));
}

void create_bare_dimension(const Handle& group, const Dimension& dimension) {
  // netCDF-4 knows such a dimension by these very words.
  make_coordinate(
      create_dataset(group, dimension.name, H5T_NATIVE_FLOAT, make_space({dimension})),
      fmt::format("This is a netCDF dimension but not a netCDF variable.{:10}", dimension.size));
}

void attach_dimension(const Handle& group, const Handle& dataset, unsigned axis,
                      const Dimension& dimension) {
  const Handle scale = open_child(group, dimension.name);
  if (size_of(Handle(H5Dget_space(scale.get()))) != dimension.size) {
    throw std::logic_error(fmt::format("the dimension {} has two sizes", dimension.name));
  }
  checked(H5DSattach_scale(dataset.get(), scale.get(), axis));
}

}  // namespace fisherflow::hdf5
