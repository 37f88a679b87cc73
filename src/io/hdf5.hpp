#pragma once

#include <hdf5.h>

#include <filesystem>
#include <string>
#include <utility>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/sink.hpp"

/// Thin calls on HDF5. On a shared file all are collective. They throw std::runtime_error.
namespace fisherflow::hdf5 {

/// The one owner of an HDF5 identifier.
class Handle {
 public:
  Handle() = default;
  /// @throws std::runtime_error with HDF5's message if `id` marks a failure.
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
void close_file(Handle file);

/// `name` as one step of a path: "/" becomes "%2F", and no two names become the same.
[[nodiscard]] std::string link_name(const std::string& name);

[[nodiscard]] bool has_child(const Handle& group, const std::string& name);
[[nodiscard]] Handle open_child(const Handle& group, const std::string& name);
[[nodiscard]] Handle open_or_create_group(const Handle& parent, const std::string& name);

void write_attribute(const Handle& object, const Attribute& attribute);

/// Only rank 0's values are written.
Handle write_dataset(const Communicator& comm, const Handle& group, const Dataset& dataset);

/// A dataset of doubles that are NaN until they are written.
[[nodiscard]] Handle create_field(const Handle& group, const std::string& name,
                                  const std::vector<Dimension>& dimensions);
void write_block(const Communicator& comm, const Handle& field, const Block& block);

/// Marks a one-dimensional dataset as the coordinate of the dimension of its name.
void make_coordinate(const Handle& dataset, const std::string& name);

/// Adds a dimension that has no coordinate.
void create_bare_dimension(const Handle& group, const Dimension& dimension);

/// Ties an axis of `dataset` to a dimension in `group`, whose size it must have.
void attach_dimension(const Handle& group, const Handle& dataset, unsigned axis,
                      const Dimension& dimension);

}  // namespace fisherflow::hdf5
