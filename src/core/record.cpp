#include "fisherflow/core/record.hpp"

#include "fisherflow/core/bytes.hpp"

namespace fisherflow {

// Outside the unnamed namespace, where the archives could not find them.
static auto members_of(Dimension& item) { return std::tie(item.name, item.size); }
static auto members_of(Attribute& item) { return std::tie(item.name, item.value); }
static auto members_of(Dataset& item) { return std::tie(item.name, item.dimensions, item.values); }
static auto members_of(Record& item) {
  return std::tie(item.name, item.attributes, item.datasets, item.groups);
}

std::string to_bytes(const Record& record) { return pack_bytes(record); }

Record record_from_bytes(std::string_view bytes) {
  Record record;
  unpack_bytes(bytes, record);
  return record;
}

}  // namespace fisherflow
