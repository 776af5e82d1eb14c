// Limits on the structure of TOML text. They are checked before parsing, because toml++ recurses
// once for each part of a dotted key and allocates hundreds of bytes for each key.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace learnsim {

inline constexpr std::size_t kMaxNestingDepth = 16;  // of brackets, and of the parts of a key
inline constexpr std::size_t kMaxTomlKeyCount = 120'000;
inline constexpr std::size_t kMaxTomlTableCount = 20'000;

struct TomlLimitViolation {
  std::size_t line;
  std::string message;
};

// Returns the first violation. Syntax errors are left to the parser.
std::optional<TomlLimitViolation> find_limit_violation(std::string_view text);

}  // namespace learnsim
