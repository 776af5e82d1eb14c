#include "host/runs/shard.h"

#include <fmt/format.h>

#include <charconv>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

// Returns 0, which is never a valid shard number, unless `text` consists only of digits.
std::uint64_t parse_shard_number(std::string_view text) {
  std::uint64_t number = 0;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : 0;
}

}  // namespace

std::string Shard::to_string() const { return fmt::format("{}/{}", number, count); }

Shard parse_shard(std::string_view text) {
  if (const std::size_t slash = text.find('/'); slash != std::string_view::npos) {
    const Shard shard = {parse_shard_number(text.substr(0, slash)),
                         parse_shard_number(text.substr(slash + 1))};
    if (shard.is_valid()) return shard;
  }
  throw InputError(
      format_message("{}: {} is not I/N, as in 2/3, with I from 1 to N and N at most {}",
                     {Option{"shard"}, quote_excerpt(text), std::to_string(kMaxShardCount)}));
}

}  // namespace learnsim
