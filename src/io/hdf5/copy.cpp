#include <hdf5_hl.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "io/hdf5/hdf5.hpp"

namespace fisherflow::hdf5 {
namespace {

/// HDF5's own record of the dimensions.
constexpr std::array dimension_attributes{"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"};

/// The name that `link_name` was given.
std::string plain_name(const std::string& link) {
  if (link == "%2E") return ".";
  return boost::replace_all_copy(boost::replace_all_copy(link, "%2F", "/"), "%252", "%2");
}

template <class Info>
herr_t collect_name(hid_t /*object*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

/// In the order in which they were written.
std::vector<std::string> link_names(const Handle& group) {
  std::vector<std::string> names;
  checked(H5Literate(group.get(), H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collect_name, &names));
  return names;
}

template <class Number>
Number read_number(const Handle& attribute, hid_t type) {
  Number value = 0;
  checked(H5Aread(attribute.get(), type, &value));
  return value;
}

std::string read_text(const Handle& attribute, const Handle& type) {
  std::string text(H5Tget_size(type.get()), '\0');
  checked(H5Aread(attribute.get(), type.get(), text.data()));
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

void copy_attributes(const Handle& from, const Handle& to) {
  for (const Attribute& attribute : read_attributes(from)) write_attribute(to, attribute);
}

struct CopiedDataset {
  Handle source;
  Handle copy;
  std::vector<std::size_t> shape;
  bool is_scale = false;
};

/// Ties to dimensions are addresses in the file, so they are made anew. Every axis has a dimension
/// in its own group, so the source need only be asked where two have one size.
void copy_dimensions(const std::vector<CopiedDataset>& datasets) {
  for (const CopiedDataset& scale : datasets) {
    if (!scale.is_scale) continue;
    const Handle name(H5Aopen(scale.source.get(), "NAME", H5P_DEFAULT));
    make_coordinate(scale.copy, read_text(name, Handle(H5Aget_type(name.get()))));
    const bool has_twin = std::ranges::count_if(datasets, [&](const CopiedDataset& other) {
                            return other.is_scale && other.shape == scale.shape;
                          }) > 1;
    for (const CopiedDataset& dataset : datasets) {
      for (unsigned axis = 0; axis < dataset.shape.size() && !dataset.is_scale; ++axis) {
        if (dataset.shape[axis] == scale.shape.at(0) &&
            (!has_twin ||
             checked(H5DSis_attached(dataset.source.get(), scale.source.get(), axis)) > 0)) {
          checked(H5DSattach_scale(dataset.copy.get(), scale.copy.get(), axis));
        }
      }
    }
  }
}

}  // namespace

std::vector<std::size_t> shape_of(const Handle& dataset) {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = checked(
      H5Sget_simple_extent_dims(Handle(H5Dget_space(dataset.get())).get(), sizes.data(), nullptr));
  return {sizes.begin(), sizes.begin() + rank};
}

std::vector<Attribute> read_attributes(const Handle& object) {
  std::vector<std::string> names;
  checked(H5Aiterate2(object.get(), H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name, &names));
  std::vector<Attribute> attributes;
  for (const std::string& name : names) {
    if (std::ranges::count(dimension_attributes, name) > 0) continue;
    const Handle attribute(H5Aopen(object.get(), name.c_str(), H5P_DEFAULT));
    const Handle type(H5Aget_type(attribute.get()));
    const Handle space(H5Aget_space(attribute.get()));
    if (H5Sget_simple_extent_type(space.get()) != H5S_SCALAR) continue;
    const H5T_class_t kind = H5Tget_class(type.get());
    if (kind == H5T_FLOAT) {
      attributes.push_back({name, read_number<double>(attribute, H5T_NATIVE_DOUBLE)});
    } else if (kind == H5T_INTEGER) {
      attributes.push_back({name, read_number<std::int64_t>(attribute, H5T_NATIVE_INT64)});
    } else if (kind == H5T_STRING && H5Tis_variable_str(type.get()) == 0) {
      attributes.push_back({name, read_text(attribute, type)});
    }
  }
  return attributes;
}

void copy_contents(const Handle& from, const Handle& to) {
  copy_attributes(from, to);
  const Handle values_only(H5Pcreate(H5P_OBJECT_COPY));
  checked(H5Pset_copy_object(values_only.get(), H5O_COPY_WITHOUT_ATTR_FLAG));
  std::vector<CopiedDataset> datasets;
  for (const std::string& link : link_names(from)) {
    const std::string name = plain_name(link);
    Handle child = open_child(from, name);
    if (H5Iget_type(child.get()) == H5I_GROUP) {
      copy_contents(child, open_or_create_group(to, name));
      continue;
    }
    checked(H5Ocopy(from.get(), link.c_str(), to.get(), link.c_str(), values_only.get(),
                    utf8_link().get()));
    CopiedDataset dataset{
        {}, open_child(to, name), shape_of(child), checked(H5DSis_scale(child.get())) > 0};
    copy_attributes(child, dataset.copy);
    dataset.source = std::move(child);
    datasets.push_back(std::move(dataset));
  }
  copy_dimensions(datasets);
}

}  // namespace fisherflow::hdf5
