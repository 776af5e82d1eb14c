// Formats user-supplied text and numbers for display.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace learnsim {

// What a table shows for a missing value.
inline constexpr const char* kMissingValueText = "-";

// The maximum number of characters that a message quotes from a file.
inline constexpr std::size_t kMaxQuotationLength = 60;

// Returns valid UTF-8 on one line of at most `max_length` characters. Longer text is elided in the
// middle, because the variant names in a sweep differ at their ends.
std::string sanitize_line(std::string_view text, std::size_t max_length = std::string::npos);

// Escapes `text` for HTML and SVG, as element content or as an attribute value.
std::string escape_markup(std::string_view text);

std::size_t count_characters(std::string_view text);

// Estimates the width of `text` in Helvetica, in ems. It tends to overestimate.
double estimate_width_in_ems(std::string_view text);

// Rounds `number` to `significant_digits`. Returns kMissingValueText for NaN, which marks a missing
// value.
std::string format_number(double number, int significant_digits = 4);

// Inserts thousands separators: 4096 becomes "4,096".
std::string format_count(std::uint64_t count);

}  // namespace learnsim
