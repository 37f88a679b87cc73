#include "fisherflow/core/record.hpp"

#include <cstring>
#include <stdexcept>
#include <type_traits>

namespace fisherflow {
namespace {

/// The members of each struct, listed once for both directions.
template <class Archive, class Struct>
void transfer_members(Archive& archive, Struct& item) {
  using Plain = std::remove_const_t<Struct>;
  archive(item.name);
  if constexpr (std::is_same_v<Plain, Dimension>) {
    archive(item.size);
  } else if constexpr (std::is_same_v<Plain, Attribute>) {
    archive(item.value);
  } else if constexpr (std::is_same_v<Plain, Dataset>) {
    archive(item.dimensions);
    archive(item.values);
  } else {
    archive(item.attributes);
    archive(item.datasets);
    archive(item.groups);
  }
}

template <class T>
concept Sequence = requires(T sequence) {
  sequence.resize(0);
};

struct Writer {
  std::string bytes;

  template <class T>
  void operator()(const T& item) {
    if constexpr (std::is_arithmetic_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
    } else if constexpr (Sequence<T>) {
      (*this)(item.size());
      for (const auto& element : item) (*this)(element);
    } else {
      transfer_members(*this, item);
    }
  }

  template <class... Types>
  void operator()(const std::variant<Types...>& item) {
    (*this)(item.index());
    std::visit(*this, item);
  }
};

struct Reader {
  std::string_view bytes;

  void require(std::size_t count) const {
    if (count > bytes.size()) throw std::runtime_error("a record's bytes end early");
  }

  std::size_t read_size() {
    std::size_t size = 0;
    (*this)(size);
    return size;
  }

  template <class T>
  void operator()(T& item) {
    if constexpr (std::is_arithmetic_v<T>) {
      require(sizeof item);
      std::memcpy(&item, bytes.data(), sizeof item);
      bytes.remove_prefix(sizeof item);
    } else if constexpr (Sequence<T>) {
      const std::size_t size = read_size();
      require(size);
      item.resize(size);
      for (auto& element : item) (*this)(element);
    } else {
      transfer_members(*this, item);
    }
  }

  template <class... Types>
  void operator()(std::variant<Types...>& item) {
    const std::size_t index = read_size();
    std::size_t candidate = 0;
    ((candidate++ == index ? (*this)(item.template emplace<Types>()) : void()), ...);
  }
};

}  // namespace

std::string to_bytes(const Record& record) {
  Writer writer;
  writer(record);
  return std::move(writer.bytes);
}

Record record_from_bytes(std::string_view bytes) {
  Record record;
  Reader{bytes}(record);
  return record;
}

}  // namespace fisherflow
