#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {
namespace byte_format {

template <class T>
concept Sequence = requires(T sequence) {
  sequence.resize(0);
};

template <class T>
concept FlatSequence = Sequence<T> && std::is_arithmetic_v<typename T::value_type>;

template <class T>
concept Tuple = requires {
  std::tuple_size<T>::value;
};

struct Writer {
  std::string bytes;

  void copy(const void* from, std::size_t count) {
    bytes.append(static_cast<const char*>(from), count);
  }

  template <class T>
  void operator()(const T& item) {
    if constexpr (FlatSequence<T>) {
      (*this)(item.size());
      copy(item.data(), item.size() * sizeof item[0]);
    } else if constexpr (Sequence<T>) {
      (*this)(item.size());
      for (const auto& element : item) (*this)(element);
    } else if constexpr (Tuple<T>) {
      std::apply([this](const auto&... parts) { ((*this)(parts), ...); }, item);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      copy(&item, sizeof item);
    } else {
      (*this)(members_of(const_cast<T&>(item)));  // One list serves both directions.
    }
  }

  void operator()(const Matrix& item) {
    (*this)(std::tuple(item.rows(), item.columns()));
    copy(item.values().data(), item.values().size_bytes());
  }

  template <class T>
  void operator()(const std::optional<T>& item) {
    (*this)(item.has_value());
    if (item) (*this)(*item);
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

  void copy(void* to, std::size_t count) {
    require(count);
    if (count > 0) std::memcpy(to, bytes.data(), count);
    bytes.remove_prefix(count);
  }

  template <class T>
  T read() {
    T item{};
    (*this)(item);
    return item;
  }

  template <class T>
  void operator()(T& item) {
    if constexpr (Sequence<T>) {
      const auto size = read<std::size_t>();
      require(size);
      item.resize(size);
      if constexpr (FlatSequence<T>) {
        copy(item.data(), size * sizeof item[0]);
      } else {
        for (auto& element : item) (*this)(element);
      }
    } else if constexpr (Tuple<T>) {
      std::apply([this](auto&... parts) { ((*this)(parts), ...); }, item);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      copy(&item, sizeof item);
    } else {
      auto parts = members_of(item);
      (*this)(parts);
    }
  }

  void operator()(Matrix& item) {
    const auto [rows, columns] = read<std::tuple<std::size_t, std::size_t>>();
    require(rows * columns);
    item.reshape(rows, columns);
    copy(item.values().data(), item.values().size_bytes());
  }

  template <class T>
  void operator()(std::optional<T>& item) {
    item.reset();
    if (read<bool>()) item = read<T>();
  }

  template <class... Types>
  void operator()(std::variant<Types...>& item) {
    const auto index = read<std::size_t>();
    std::size_t candidate = 0;
    ((candidate++ == index ? (*this)(item.template emplace<Types>()) : void()), ...);
  }
};

}  // namespace byte_format

/// The items as bytes, for another rank or a later run of the same program.
///
/// An item is a number or a struct of numbers, a `Matrix`, or a string, vector, array, tuple,
/// optional or variant of items. Any other struct needs a function in its own namespace:
///
///     inline auto members_of(Row& row) { return std::tie(row.name, row.values); }
template <class... Items>
[[nodiscard]] std::string pack_bytes(const Items&... items) {
  byte_format::Writer writer;
  (writer(items), ...);
  return std::move(writer.bytes);
}

/// Undoes `pack_bytes`.
/// @throws std::runtime_error if `bytes` end early.
template <class... Items>
void unpack_bytes(std::string_view bytes, Items&... items) {
  byte_format::Reader reader{bytes};
  (reader(items), ...);
}

}  // namespace fisherflow
