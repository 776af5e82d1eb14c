#include "host/base/error_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

#include "host/base/errors.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxExcerptBytes = 200;
constexpr std::size_t kMaxJoinedNameCount = 12;

// The Levenshtein distance: the minimum number of insertions, deletions and substitutions that turn
// `a` into `b`.
std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char character : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t substitution_cost = diagonal + (character != b[j] ? 1 : 0);
      diagonal = row[j + 1];
      row[j + 1] = std::min({substitution_cost, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string to_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return lower;
}

std::string quote_excerpt(std::string_view text) {
  return fmt::format("{:?}{}", text.substr(0, kMaxExcerptBytes),
                     text.size() > kMaxExcerptBytes ? "..." : "");
}

std::string join_names(std::span<const std::string_view> names, std::string_view conjunction) {
  std::vector<std::string> items;
  for (const std::string_view name : names.first(std::min(names.size(), kMaxJoinedNameCount))) {
    items.push_back(quote_excerpt(name));
  }
  if (names.size() > items.size()) {
    items.push_back(fmt::format("{} more", names.size() - items.size()));
  }
  if (items.size() < 2) return fmt::format("{}", fmt::join(items, ""));
  return fmt::format("{} {} {}", fmt::join(items.begin(), items.end() - 1, ", "), conjunction,
                     items.back());
}

std::string suggest_name(std::string_view input_name, std::span<const std::string_view> names,
                         std::string_view default_hint) {
  const std::string lower_input = to_lower_case(input_name.substr(0, kMaxExcerptBytes));
  std::string_view nearest;
  std::size_t min_distance = std::string::npos;
  for (const std::string_view name : names) {
    const std::string lower_name = to_lower_case(name);
    const std::size_t distance = compute_edit_distance(lower_input, lower_name);
    const bool is_typo = distance <= std::max<std::size_t>(2, lower_input.size() / 3);
    // Substrings match too: "learning_rate" should suggest "rate" despite the large edit distance.
    const bool is_substring = lower_input.contains(lower_name) || lower_name.contains(lower_input);
    if (lower_input.size() > 2 && (is_typo || is_substring) && distance < min_distance) {
      nearest = name;
      min_distance = distance;
    }
  }
  return nearest.empty() ? std::string(default_hint)
                         : fmt::format("did you mean {}?", quote_excerpt(nearest));
}

void throw_input_error(std::string_view location, std::string_view key,
                       const ErrorMessage& message) {
  throw InputError(format_message("{}: {}: {}", {location, KeyName{std::string(key)}, message}));
}

}  // namespace learnsim
