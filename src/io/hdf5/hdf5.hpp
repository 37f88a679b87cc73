#pragma once

#include <hdf5.h>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/sink.hpp"

/// Thin calls on HDF5. On a shared file all are collective. They throw `Failure`.
namespace fisherflow::hdf5 {

class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& cause) : std::runtime_error(std::string(lead) + cause) {}

  /// Also of one that has come from another rank, and so has lost its type.
  [[nodiscard]] static std::string cause_of(const std::exception& error) {
    const std::string text = error.what();
    return text.starts_with(lead) ? text.substr(lead.size()) : text;
  }

 private:
  static constexpr std::string_view lead = "cannot write the result: ";
};

/// @throws Failure with the cause of HDF5's last error.
[[noreturn]] void fail();

template <class Status>
Status checked(Status status) {
  if (status < 0) fail();
  return status;
}

/// The one owner of an HDF5 identifier.
class Handle {
 public:
  Handle() = default;
  /// @throws Failure with HDF5's message if `id` marks a failure.
  explicit Handle(hid_t id);
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  [[nodiscard]] hid_t get() const { return id_; }
  [[nodiscard]] bool is_open() const { return id_ >= 0; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

[[nodiscard]] Handle create_file(const Communicator& comm, const std::filesystem::path& path);

/// Fails on all ranks or on none.
/// @param attribute_bytes  of large attributes that were written after the last dataset
void close_file(const Communicator& comm, Handle& file, std::size_t attribute_bytes = 0);

/// Properties for a link whose name is UTF-8.
[[nodiscard]] Handle utf8_link();

/// `name` as one step of a path: "/" becomes "%2F", and no two names become the same.
[[nodiscard]] std::string link_name(const std::string& name);

[[nodiscard]] bool has_child(const Handle& group, const std::string& name);
[[nodiscard]] Handle open_child(const Handle& group, const std::string& name);
[[nodiscard]] Handle open_or_create_group(const Handle& parent, const std::string& name);

void write_attribute(const Handle& object, const Attribute& attribute);

/// Only rank 0's values are written.
Handle write_dataset(const Communicator& comm, const Handle& group, const Dataset& dataset);

/// The dataset of which `block` is a share, created at the first call.
/// @param marks_gaps  whether values are NaN, or -1, until written; it costs a pass over the disk
[[nodiscard]] Handle open_or_create_field(const Communicator& comm, const Handle& group,
                                          const Block& block, bool marks_gaps);
void write_block(const Communicator& comm, const Handle& field, const Block& block);

/// A dataset of bytes, in one row or in many.
[[nodiscard]] Handle create_bytes(const Communicator& comm, const Handle& group,
                                  const std::string& name,
                                  const std::vector<Dimension>& dimensions);

/// Not collective. Of a dataset with many rows, only whole rows are written and read.
void write_bytes(const Handle& dataset, std::size_t offset, std::string_view bytes);

/// Marks a one-dimensional dataset as the coordinate of the dimension of its name.
void make_coordinate(const Handle& dataset, const std::string& name);

/// Adds a dimension that has no coordinate.
void create_bare_dimension(const Handle& group, const Dimension& dimension);

/// Ties an axis of `dataset` to a dimension in `group`, whose size it must have.
void attach_dimension(const Handle& group, const Handle& dataset, unsigned axis,
                      const Dimension& dimension);

// Reading is done by each rank for itself.

[[nodiscard]] Handle open_file(const std::filesystem::path& path);
[[nodiscard]] std::vector<std::size_t> shape_of(const Handle& dataset);
[[nodiscard]] std::string read_bytes(const Handle& dataset, std::size_t offset, std::size_t count);
[[nodiscard]] std::vector<double> read_block(const Handle& field, const Block& share);

/// Those that `write_attribute` can write, less those that describe dimensions.
[[nodiscard]] std::vector<Attribute> read_attributes(const Handle& object);

/// Copies all that a group holds into one of another file, which one rank has to itself.
void copy_contents(const Handle& from, const Handle& to);

}  // namespace fisherflow::hdf5
