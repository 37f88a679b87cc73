#include "fisherflow/core/digest.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <boost/uuid/uuid.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <memory>
#include <stdexcept>

namespace fisherflow {
namespace {

using Sum = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute a SHA-1 digest");
}

/// A sum over the namespace of object identifiers. Copying one is quicker than starting one.
Sum started_sum() {
  constexpr std::array<unsigned char, 16> space{0x6b, 0xa7, 0xb8, 0x12, 0x9d, 0xad, 0x11, 0xd1,
                                                0x80, 0xb4, 0x00, 0xc0, 0x4f, 0xd4, 0x30, 0xc8};
  Sum sum(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(sum && EVP_DigestInit_ex(sum.get(), EVP_sha1(), nullptr) == 1 &&
          EVP_DigestUpdate(sum.get(), space.data(), space.size()) == 1);
  return sum;
}

}  // namespace

// A version 5 UUID. Checkpoints hold these texts, so they must not change.
std::string digest(std::string_view bytes) {
  static const Sum start = started_sum();
  const Sum sum(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  require(sum && EVP_MD_CTX_copy_ex(sum.get(), start.get()) == 1 &&
          EVP_DigestUpdate(sum.get(), bytes.data(), bytes.size()) == 1 &&
          EVP_DigestFinal_ex(sum.get(), hash.data(), nullptr) == 1);
  hash[6] = (hash[6] & 0x0fU) | 0x50U;  // The version.
  hash[8] = (hash[8] & 0x3fU) | 0x80U;  // The variant.
  boost::uuids::uuid uuid{};
  std::copy_n(hash.begin(), uuid.size(), uuid.begin());
  return to_string(uuid);
}

}  // namespace fisherflow
