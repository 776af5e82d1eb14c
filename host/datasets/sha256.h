// Incremental SHA-256, through OpenSSL.
#pragma once

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "host/base/errors.h"

namespace learnsim {

class Sha256 {
 public:
  Sha256() {
    check_openssl_call(digest_ && EVP_DigestInit_ex(digest_.get(), EVP_sha256(), nullptr) == 1);
  }

  void update(std::span<const std::byte> bytes) {
    check_openssl_call(EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size()) == 1);
  }

  // Returns the digest in hexadecimal.
  std::string finish() {
    std::array<uint8_t, 32> hash{};
    check_openssl_call(EVP_DigestFinal_ex(digest_.get(), hash.data(), nullptr) == 1);
    return fmt::format("{:02x}", fmt::join(hash, ""));
  }

 private:
  static void check_openssl_call(bool succeeded) {
    if (!succeeded) throw MachineError("OpenSSL cannot compute SHA-256");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> digest_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace learnsim
