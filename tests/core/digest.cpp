#include "fisherflow/core/digest.hpp"

#include <gtest/gtest.h>

namespace fisherflow {
namespace {

// From Python's uuid.uuid5(uuid.NAMESPACE_OID, text).
TEST(Digest, IsTheVersion5Uuid) {
  EXPECT_EQ(digest(""), "0a68eb57-c88a-5f34-9e9d-27f85e68af4f");
  EXPECT_EQ(digest(std::string(1000, 'a')), "a06fc555-af37-52f7-82d2-ed252c68225d");
}

}  // namespace
}  // namespace fisherflow
