// Parses TOML into Values, independently of any schema.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"

namespace learnsim {

inline constexpr std::size_t kMaxExperimentMegabytes = 16;

// The keys of this section of a document act as overrides that come before any others.
inline constexpr std::string_view kOverrideSection = "override";

// The keys, and the list indices from 0, that lead from the root to a value.
using KeyPath = std::vector<std::string>;

struct Document {
  std::string source;  // the document's name in error messages
  Table root;
  // The line number of each key, and of each table in a list. It may be empty.
  std::map<KeyPath, std::uint32_t> lines;
  std::filesystem::path directory = {};  // the base of a relative `source`

  std::uint32_t get_line(const KeyPath& path) const;    // 0 if unknown
  std::string get_location(const KeyPath& path) const;  // "source:line", or the source alone
};

// Parses `text`, which error messages call `source`. Throws InputError if it is invalid.
Document read_toml(std::string_view text, std::string_view source);

// Converts text that is a decimal number, such as "1e-3" or " +17", to that number. Returns any
// other value unchanged.
Value convert_numeric_text(const Value& value);

// Parses the text after `--set key=` as a TOML value, or else as a number such as .5. Otherwise
// returns the text as a string.
Value parse_override_text(std::string_view text);

}  // namespace learnsim
