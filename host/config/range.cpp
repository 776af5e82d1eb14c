#include "host/config/range.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <string>

#include "host/base/error_format.h"
#include "host/config/inputs.h"
#include "host/config/key_validation.h"
#include "host/config/multiple.h"

namespace learnsim {
namespace {

constexpr std::array<std::string_view, 4> kRangeFields = {"start", "stop", "count", "spacing"};
constexpr std::string_view kRangeSyntaxHint =
    R"(write a range as {start = 0.1, stop = 10, count = 5, spacing = "log"})";

// A plain number is returned with an empty symbol.
std::optional<SymbolicMultiple> parse_range_endpoint(const Value& value) {
  const auto number = to_number(convert_numeric_text(value));
  const auto* text = std::get_if<std::string>(&value);
  if (text && !number) return parse_symbolic_multiple(*text);
  if (!number || !std::isfinite(*number)) return std::nullopt;
  return SymbolicMultiple{*number, "", ""};
}

// Rounds `value` so that variant names show 0.3, not 0.30000000000000004. A small `gap` to the
// adjacent value requires more significant digits, so that the two stay distinct.
double round_range_value(double value, double gap) {
  constexpr double kMinRangeDigits = 6;
  constexpr double kMaxRangeDigits = 17;
  if (value == 0) return value;
  const double required_digits = 3 + std::ceil(std::log10(std::abs(value / gap)));
  const std::string text =
      fmt::format("{:.{}g}", value,
                  static_cast<int>(std::clamp(required_digits, kMinRangeDigits, kMaxRangeDigits)));
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::vector<double> generate_range_values(double start, double stop, std::int64_t count,
                                          bool is_log_spaced, bool is_integer) {
  const auto get_value_at = [&](std::int64_t index) {
    const double fraction = static_cast<double>(index) / static_cast<double>(count - 1);
    return is_log_spaced ? std::exp(std::lerp(std::log(start), std::log(stop), fraction))
                         : std::lerp(start, stop, fraction);
  };
  std::vector<double> values = {start};
  for (std::int64_t index = 1; index + 1 < count; ++index) {
    const double value = get_value_at(index);
    values.push_back(is_integer ? std::round(value)
                                : round_range_value(value, value - get_value_at(index - 1)));
  }
  values.push_back(stop);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace

List read_range(const Table& range, bool is_integer, std::string_view location,
                std::string_view name) {
  const auto require = [&](bool condition, std::string_view message) {
    if (!condition) throw_input_error(location, name, message);
  };
  std::map<std::string, Value> fields;
  for (const auto& [field, value] : range) {
    require(std::ranges::contains(kRangeFields, to_lower_case(field)),
            fmt::format("a range has no {}; {}", quote_excerpt(field), kRangeSyntaxHint));
    require(fields.emplace(to_lower_case(field), value).second,
            fmt::format("the range has {} twice; remove one", quote_excerpt(field)));
  }
  fields.emplace("spacing", "linear");
  for (const std::string_view field : kRangeFields) {
    require(fields.contains(std::string(field)),
            fmt::format("the range is missing its {}; {}", field, kRangeSyntaxHint));
  }
  const auto read_field = [&](const Key& field) {
    return validate_value(field, fields.at(std::string(field.name)), location,
                          fmt::format("{}: {}", name, field.name));
  };
  const auto count = std::get<std::int64_t>(read_field(
      {.name = "count", .type = KeyType::kInteger, .min = 2, .max = kMaxVariants, .help = ""}));
  const bool is_log_spaced =
      read_field(
          {.name = "spacing", .type = KeyType::kEnum, .symbols = {"linear", "log"}, .help = ""}) ==
      Value("log");
  const auto start = parse_range_endpoint(fields.at("start"));
  const auto stop = parse_range_endpoint(fields.at("stop"));
  if (!start || !stop || start->symbol != stop->symbol) {
    throw_input_error(
        location, name,
        R"(start and stop must be finite numbers, or multiples of one symbol such as "2*tau")");
  }
  require(start->factor != stop->factor, "start and stop are equal; list the one value instead");
  require(!is_log_spaced || std::min(start->factor, stop->factor) > 0,
          "a log range needs start and stop above 0; they are the values, not their exponents");

  List values;
  for (const double value :
       generate_range_values(start->factor, stop->factor, count, is_log_spaced, is_integer)) {
    values.push_back(start->symbol.empty() ? Value(value)
                                           : fmt::format("{}*{}", value, start->symbol));
  }
  return values;
}

}  // namespace learnsim
