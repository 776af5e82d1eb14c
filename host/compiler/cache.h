// The on-disk cache of compiled code, which concurrent processes may share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "host/base/workers.h"

namespace learnsim::compiler {

inline constexpr std::uintmax_t kMaxCacheBytes = std::uintmax_t{64} << 20;

// Returns the first of these directories that exists or can be created, and that only this user can
// write: `compiled` in the user's cache directory, and `learnsim-compiled-UID` in the temporary
// directory. Returns an empty path if neither qualifies.
std::filesystem::path find_code_cache_directory();

// Returns the bytes cached under `key`, which must include everything that they depend on. If there
// is no intact entry, stores and returns the result of `compile`, and evicts the least recently
// used entries beyond `max_bytes`. A cache that cannot be written is not an error.
std::string get_or_compile(std::string_view key, const std::function<std::string()>& compile,
                           const Poll& poll, std::uintmax_t max_bytes = kMaxCacheBytes);

}  // namespace learnsim::compiler
