#include "host/base/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cmath>

namespace learnsim {
namespace {

using boost::locale::conv::utf_to_utf;

// Skips bytes that are not UTF-8.
std::u32string decode_utf8(std::string_view text) {
  return utf_to_utf<char32_t>(std::to_address(text.begin()), std::to_address(text.end()));
}

// Code points that terminals interpret as commands or that XML forbids.
bool is_control_code_point(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0xfffe || c == 0xffff;
}

}  // namespace

std::string sanitize_line(std::string_view text, std::size_t max_length) {
  std::u32string line = decode_utf8(text);
  std::ranges::replace_if(line, is_control_code_point, U' ');
  if (line.size() > max_length) line.replace(max_length / 2, line.size() - max_length + 1, 1, U'…');
  return utf_to_utf<char>(line);
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : sanitize_line(text)) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::size_t count_characters(std::string_view text) { return decode_utf8(text).size(); }

double estimate_width_in_ems(std::string_view text) {
  constexpr std::u32string_view kNarrowCharacters = U" !'(),-./:;I[]fijlrt|";
  constexpr std::u32string_view kWideCharacters = U"%@MWmw…";
  constexpr char32_t kFirstFullWidth = 0x2e80;
  double width = 0;
  for (const char32_t c : decode_utf8(text)) {
    if (kNarrowCharacters.contains(c)) {
      width += 0.33;
    } else if (kWideCharacters.contains(c) || c >= kFirstFullWidth) {
      width += 1;
    } else {
      width += (c >= U'A' && c <= U'Z') || c > 0x7f ? 0.75 : 0.58;
    }
  }
  return width;
}

std::string format_number(double number, int significant_digits) {
  return std::isnan(number) ? kMissingValueText
                            : fmt::format("{:.{}g}", number, significant_digits);
}

std::string format_count(std::uint64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

}  // namespace learnsim
