#pragma once

#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// Packs plain values, vectors of them and matrices, for `Filter::save`.
class StateWriter {
 public:
  template <class... Values>
  [[nodiscard]] static std::string pack(const Values&... values) {
    StateWriter writer;
    (writer.put(values), ...);
    return std::move(writer.bytes_);
  }

 private:
  template <class T>
  void put(const T& value) {
    put_array(&value, 1);
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(values.size());
    put_array(values.data(), values.size());
  }
  void put(const std::string& text) {
    put(text.size());
    bytes_ += text;
  }
  void put(const Matrix& matrix) {
    put(matrix.rows());
    put(matrix.columns());
    put_array(matrix.values().data(), matrix.values().size());
  }
  template <class T>
  void put_array(const T* values, std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (count > 0) bytes_.append(reinterpret_cast<const char*>(values), count * sizeof(T));
  }

  std::string bytes_;
};

/// Unpacks what `StateWriter` packed, in the same order.
class StateReader {
 public:
  /// @throws std::runtime_error if `bytes` end early.
  template <class... Values>
  static void unpack(std::string_view bytes, Values&... values) {
    StateReader reader;
    reader.bytes_ = bytes;
    (reader.get(values), ...);
  }

 private:
  template <class T>
  void get(T& value) {
    get_array(&value, 1);
  }
  template <class T>
  void get(std::vector<T>& values) {
    values.resize(get_size());
    get_array(values.data(), values.size());
  }
  void get(std::string& text) {
    text.resize(get_size());
    get_array(text.data(), text.size());
  }
  void get(Matrix& matrix) {
    const std::size_t rows = get_size();
    matrix.reshape(rows, get_size());
    get_array(matrix.values().data(), matrix.values().size());
  }
  std::size_t get_size() {
    std::size_t size = 0;
    get(size);
    return size;
  }
  template <class T>
  void get_array(T* values, std::size_t count) {
    const std::size_t size = count * sizeof(T);
    if (size > bytes_.size()) throw std::runtime_error("a filter's saved state ends early");
    if (size > 0) std::memcpy(values, bytes_.data(), size);
    bytes_.remove_prefix(size);
  }

  std::string_view bytes_;
};

}  // namespace fisherflow
