#include "host/config/multiple.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "host/base/error_format.h"

namespace learnsim {
namespace {

// Each consume_ function removes its token from the front of the text, if the token is present.
class MultipleScanner {
 public:
  explicit MultipleScanner(std::string_view text) : remaining_(text) { advance(0); }

  bool is_at_end() const { return remaining_.empty(); }

  bool consume_character(char expected) {
    if (!remaining_.starts_with(expected)) return false;
    advance(1);
    return true;
  }

  // from_chars alone would also accept a minus sign, and the "inf" of a symbol such as "infant".
  std::optional<double> consume_number() {
    if (remaining_.find_first_of(".0123456789") != 0) return std::nullopt;
    double value = 0;
    const auto [end, error] = std::from_chars(remaining_.begin(), remaining_.end(), value);
    if (error != std::errc()) return std::nullopt;
    advance(end - remaining_.begin());
    return value;
  }

  std::string consume_symbol() {
    std::string letters(
        remaining_.substr(0, remaining_.find_first_not_of("abcdefghijklmnopqrstuvwxyz_")));
    advance(letters.size());
    return letters;
  }

 private:
  void advance(std::size_t count) {
    remaining_.remove_prefix(
        std::min(remaining_.find_first_not_of(" \t", count), remaining_.size()));
  }

  std::string_view remaining_;
};

}  // namespace

std::optional<SymbolicMultiple> parse_symbolic_multiple(std::string_view text) {
  const std::string lower = to_lower_case(text);
  MultipleScanner scanner(lower);
  std::optional<double> multiplier = scanner.consume_number();
  if (multiplier) scanner.consume_character('*');
  SymbolicMultiple multiple;
  multiple.text = multiple.symbol = scanner.consume_symbol();
  if (!multiplier && scanner.consume_character('*'))
    multiplier = scanner.consume_number().value_or(0);
  if (multiplier) {
    multiple.factor = *multiplier;
    multiple.text = fmt::format("{}*{}", *multiplier, multiple.symbol);
  }
  if (scanner.consume_character('/')) {
    const double divisor = scanner.consume_number().value_or(0);
    multiple.factor /= divisor;
    multiple.text += fmt::format("/{}", divisor);
  }
  if (!scanner.is_at_end() || multiple.symbol.empty() || !std::isnormal(multiple.factor))
    return std::nullopt;
  return multiple;
}

}  // namespace learnsim
