// CSV cells and lines as in RFC 4180, except that lines end in LF instead of CRLF.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "host/base/value.h"

namespace learnsim {

// The shortest representation that round-trips, `inf` or `-inf`; empty for kNoValue.
std::string format_number_cell(double number);

// Quotes `text` if necessary. Text that a spreadsheet would evaluate as a formula gets a leading
// apostrophe, even if it already starts with apostrophes, so that parse_text_cell() can invert
// this.
std::string format_text_cell(std::string_view text);

// Inverts format_text_cell() for a cell that is already unquoted.
std::string parse_text_cell(std::string_view cell);

// Joins formatted cells with commas and appends a newline.
std::string format_csv_line(std::span<const std::string> cells);

// Calls `callback` with the unquoted cells of each non-blank row. Throws InputError if `csv` is
// malformed, and prefixes the row number to any InputError that `callback` throws.
void for_each_csv_row(std::string_view csv,
                      const std::function<void(std::span<const std::string>)>& callback);

}  // namespace learnsim
