#include "fisherflow/core/digest.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <span>
#include <stdexcept>

namespace fisherflow {

// A version 5 UUID in the namespace of object identifiers. Checkpoints hold these texts, so they
// must not change.
std::string digest(std::string_view bytes) {
  constexpr std::array<unsigned char, 16> space{0x6b, 0xa7, 0xb8, 0x12, 0x9d, 0xad, 0x11, 0xd1,
                                                0x80, 0xb4, 0x00, 0xc0, 0x4f, 0xd4, 0x30, 0xc8};
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> sum(EVP_MD_CTX_new(),
                                                                    EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  if (!sum || EVP_DigestInit_ex(sum.get(), EVP_sha1(), nullptr) != 1 ||
      EVP_DigestUpdate(sum.get(), space.data(), space.size()) != 1 ||
      EVP_DigestUpdate(sum.get(), bytes.data(), bytes.size()) != 1 ||
      EVP_DigestFinal_ex(sum.get(), hash.data(), nullptr) != 1) {
    throw std::runtime_error("OpenSSL cannot compute a SHA-1 digest");
  }
  hash[6] = (hash[6] & 0x0fU) | 0x50U;  // The version.
  hash[8] = (hash[8] & 0x3fU) | 0x80U;  // The variant.
  const auto part = [&](std::size_t first, std::size_t count) {
    return fmt::format("{:02x}", fmt::join(std::span(hash).subspan(first, count), ""));
  };
  return fmt::format("{}-{}-{}-{}-{}", part(0, 4), part(4, 2), part(6, 2), part(8, 2), part(10, 6));
}

}  // namespace fisherflow
