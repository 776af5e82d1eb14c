#include "host/config/toml_limits.h"

#include <fmt/format.h>

#include <algorithm>

namespace learnsim {
namespace {

// Returns the offset just past the string that starts at `offset`, or text.size() if it is
// unterminated.
std::size_t skip_string(std::string_view text, std::size_t offset) {
  const char quote = text[offset];
  const std::size_t quote_count = text.substr(offset, 3) == std::string(3, quote) ? 3 : 1;
  const std::string_view delimiter = text.substr(offset, quote_count);
  for (offset += quote_count; offset < text.size(); ++offset) {
    if (quote == '"' && text[offset] == '\\') {
      ++offset;
    } else if (text.substr(offset, quote_count) == delimiter) {
      // A multi-line string's content may end in quotes.
      return quote_count == 1 ? offset + 1
                              : std::min(text.find_first_not_of(quote, offset), text.size());
    }
  }
  return text.size();
}

class StructureCounter {
 public:
  // Updates the counts for the next character `c`, which must be outside strings and comments.
  void add_character(char c) {
    if (c == ' ' || c == '\t') return;
    if (c == '.') ++dot_count_;
    if (c == '[' && depth_ == 0 && is_line_start_) is_header_ = true;
    if (c == '{' || (c == '[' && depth_ == 0 && is_header_)) ++table_count_;
    if (c == '=' || (c == ']' && is_header_)) key_count_ += dot_count_ + 1;
    if (c == '[' || c == '{') ++depth_;
    if ((c == ']' || c == '}') && depth_ > 0) --depth_;
    if (c == ']' || c == '\n') is_header_ = false;
    if (c == '=' || c == ',' || c == ']' || c == '\n') dot_count_ = 0;
    is_line_start_ = c == '\n';
  }

  // Returns an error message, or an empty string if the counts are within the limits.
  std::string describe_violation() const {
    if (dot_count_ >= kMaxNestingDepth) {
      return fmt::format(
          "a dotted key has more than {} parts; write keys such as phase.2.rate, "
          "and put text in quotes",
          kMaxNestingDepth);
    }
    if (depth_ > kMaxNestingDepth) {
      return fmt::format("lists and tables are nested more than {} deep; flatten them",
                         kMaxNestingDepth);
    }
    if (key_count_ > kMaxTomlKeyCount || table_count_ > kMaxTomlTableCount) {
      return fmt::format("the file has more than {} keys or {} tables; use [sweep], or split it",
                         kMaxTomlKeyCount, kMaxTomlTableCount);
    }
    return {};
  }

 private:
  std::size_t dot_count_ = 0;  // since the last delimiter; a number has at most one
  std::size_t depth_ = 0;
  std::size_t key_count_ = 0;  // each part of a dotted key counts
  std::size_t table_count_ = 0;
  bool is_line_start_ = true;
  bool is_header_ = false;
};

}  // namespace

std::optional<TomlLimitViolation> find_limit_violation(std::string_view text) {
  StructureCounter counter;
  for (std::size_t offset = 0; offset < text.size();) {
    const char c = text[offset];
    if (c == '#') {
      offset = text.find('\n', offset);
    } else if (c == '"' || c == '\'') {
      offset = skip_string(text, offset);
    } else {
      counter.add_character(c);
      if (std::string message = counter.describe_violation(); !message.empty()) {
        const std::size_t line = 1 + std::ranges::count(text.substr(0, offset), '\n');
        return TomlLimitViolation{line, std::move(message)};
      }
      ++offset;
    }
  }
  return std::nullopt;
}

}  // namespace learnsim
