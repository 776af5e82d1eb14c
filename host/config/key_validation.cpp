#include "host/config/key_validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/document.h"
#include "host/config/experiment.h"
#include "host/config/items.h"
#include "host/config/multiple.h"

namespace learnsim {
namespace {

// At or above this magnitude, a double may differ from the integer that was written.
constexpr double kMinInexactInteger = 0x1p53;
constexpr std::size_t kMaxIntegerListSize = 100'000;

std::optional<std::string> to_lower_case_symbol(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text ? std::optional(to_lower_case(*text)) : std::nullopt;
}

// NaN fails every comparison, and so never passes.
bool is_within_key_limits(const Key& key, double number) {
  return (key.exclude_min ? number > key.min : number >= key.min) && number <= key.max;
}

bool accepts_list(const Key& key) {
  return key.type == KeyType::kIntegerList || key.type == KeyType::kDoubleArray ||
         key.type == KeyType::kNumberOrDoubleArray;
}

std::optional<Value> try_coerce_bool(const Value& value) {
  if (std::holds_alternative<bool>(value)) return value;
  const auto symbol = to_lower_case_symbol(value);
  if (symbol == "true" || symbol == "false") return Value(symbol == "true");
  return std::nullopt;
}

std::optional<Value> try_coerce_integer(const Key& key, const Value& raw_value) {
  Value value = convert_numeric_text(raw_value);
  const auto* integer = std::get_if<std::int64_t>(&value);
  if (integer && is_within_key_limits(key, static_cast<double>(*integer))) return value;
  const auto* real = std::get_if<double>(&value);
  if (real && is_within_key_limits(key, *real) && std::abs(*real) < kMinInexactInteger &&
      *real == std::trunc(*real)) {
    return Value(static_cast<std::int64_t>(*real));
  }
  return std::nullopt;
}

std::optional<Value> try_coerce_enum(const Key& key, const Value& value) {
  const auto symbol = to_lower_case_symbol(value);
  if (symbol && std::ranges::contains(key.symbols, *symbol)) return Value(*symbol);
  return std::nullopt;
}

std::optional<Value> try_coerce_number(const Key& key, const Value& value) {
  const auto symbol = to_lower_case_symbol(value);
  if (const auto number = to_number(convert_numeric_text(value))) {
    return is_within_key_limits(key, *number) ? std::optional<Value>(*number) : std::nullopt;
  }
  const auto multiple = symbol ? parse_symbolic_multiple(*symbol) : std::nullopt;
  if (multiple && std::ranges::contains(key.symbols, multiple->symbol))
    return Value(multiple->text);
  return std::nullopt;
}

// `key` must be of a type that accepts a list.
bool accepts_item(const Key& key, const Value& item) {
  if (key.type == KeyType::kIntegerList) return try_coerce_integer(key, item).has_value();
  const auto number = to_number(convert_numeric_text(item));
  return number && std::isfinite(*number) && is_within_key_limits(key, *number);
}

// Returns the reason why the list-typed `key` rejects `items`, or an empty string if they are
// valid.
std::string describe_list_error(const Key& key, const ListView& items,
                                std::string_view sweep_hint = {}) {
  if (items.size() == 0 && key.type != KeyType::kIntegerList) return "the list is empty";
  const std::size_t max_size =
      key.type == KeyType::kIntegerList ? kMaxIntegerListSize : kMaxArraySize;
  if (items.size() > max_size) {
    return fmt::format("the list has {} items, and the limit is {}", items.size(), max_size);
  }
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Value item = items[index];
    if (accepts_item(key, item)) continue;
    return fmt::format(
        "item {} is {}", index + 1,
        is_list(item)
            ? fmt::format("itself a list; give one flat list, or put several {}", sweep_hint)
            : quote_excerpt(to_text(item)));
  }
  return {};
}

std::optional<Value> try_coerce_list(const Key& key, const Value& value) {
  const ListView items(value);
  if (!describe_list_error(key, items).empty()) return std::nullopt;
  if (key.type == KeyType::kIntegerList) {
    List integers(items.size());
    for (std::size_t index = 0; index < items.size(); ++index) {
      integers[index] = *try_coerce_integer(key, items[index]);
    }
    return Value(std::move(integers));
  }
  if (std::holds_alternative<DoubleArray>(value)) return value;
  std::vector<double> numbers(items.size());
  for (std::size_t index = 0; index < items.size(); ++index) {
    numbers[index] = *to_number(convert_numeric_text(items[index]));
  }
  return Value(DoubleArray(std::move(numbers)));
}

std::optional<Value> try_coerce_string_list(const Value& value) {
  const auto is_string = [](const Value& item) {
    return std::holds_alternative<std::string>(item);
  };
  if (is_string(value)) return Value(List{value});
  const auto* items = std::get_if<List>(&value);
  return items && std::ranges::all_of(*items, is_string) ? std::optional(value) : std::nullopt;
}

bool is_nested_list(const Value& value) {
  const auto* items = std::get_if<List>(&value);
  if (!items) return std::holds_alternative<DoubleArray>(value);
  return std::ranges::all_of(*items, [](const Value& item) {
    return to_number(item) || std::holds_alternative<bool>(item) || is_nested_list(item);
  });
}

// Returns an empty string, or a phrase with a leading space.
std::string format_key_limits(const Key& key, const std::string& max) {
  if (std::isinf(key.min) && std::isinf(key.max)) return "";
  if (key.exclude_min) return fmt::format(" above {} and up to {}", key.min, max);
  return fmt::format(" from {} to {}", key.min, max);
}

std::string format_integer_limits(const Key& key) {
  return format_key_limits(key, key.max < 0x1p63 ? fmt::format("{:.0f}", key.max) : "2^63 - 1");
}

// Describes why try_coerce_value() rejected `value`, with a hint.
std::string describe_value_error(const Key& key, const Value& value, std::string_view location) {
  const std::string sweep_hint = location == kKeywordArgument ? "in sweep={...}" : "under [sweep]";
  if (key.type == KeyType::kStringList || key.type == KeyType::kNestedList) {
    return fmt::format("must be {}, not {}", describe_allowed_values(key),
                       quote_excerpt(to_text(value)));
  }
  if (is_list(value)) {
    if (!accepts_list(key)) {
      return fmt::format("must be {}, not a list{}", describe_allowed_values(key),
                         key.scope == KeyScope::kExperiment ? "" : "; put a list " + sweep_hint);
    }
    return fmt::format("must be {}, but {}", describe_allowed_values(key),
                       describe_list_error(key, ListView(value), sweep_hint));
  }
  std::string actual = to_text(value);
  std::string hint;
  if (const auto* text = std::get_if<std::string>(&value)) {
    actual = "the text " + quote_excerpt(*text);
    hint = suggest_name(*text, key.symbols,
                        key.type == KeyType::kIntegerList ? "write it as [1, 2]" : "");
    if (key.type != KeyType::kEnum && !key.symbols.empty() &&
        text->find_first_of("*/") != std::string::npos) {
      hint = fmt::format("write a multiple as \"2*{0}\" or \"{0}/2\", with a factor above 0",
                         key.symbols.front());
    }
  } else if (std::holds_alternative<Table>(value)) {
    actual = "a table";
  } else if (key.type == KeyType::kString) {
    hint = "put it in quotes";
  } else if (const auto* real = std::get_if<double>(&value);
             real && key.type == KeyType::kInteger && is_within_key_limits(key, *real) &&
             *real >= kMinInexactInteger && *real < 0x1p63) {
    hint = "write an integer this large in plain digits";
  } else if (real) {
    hint = key.fraction_hint;
  }
  return fmt::format("must be {}, not {}{}{}", describe_allowed_values(key), actual,
                     hint.empty() ? "" : "; ", hint);
}

}  // namespace

std::optional<Value> try_coerce_value(const Key& key, const Value& value) {
  switch (key.type) {
    case KeyType::kBool:
      return try_coerce_bool(value);
    case KeyType::kInteger:
      return try_coerce_integer(key, value);
    case KeyType::kNumber:
      return try_coerce_number(key, value);
    case KeyType::kEnum:
      return try_coerce_enum(key, value);
    case KeyType::kIntegerList:
    case KeyType::kDoubleArray:
      return try_coerce_list(key, value);
    case KeyType::kNumberOrDoubleArray:
      return is_list(value) ? try_coerce_list(key, value) : try_coerce_number(key, value);
    case KeyType::kStringList:
      return try_coerce_string_list(value);
    case KeyType::kNestedList:
      return is_nested_list(value) ? std::optional(value) : std::nullopt;
    case KeyType::kStringOrInteger:
      if (std::holds_alternative<std::int64_t>(value)) return Value(to_text(value));
      break;
    case KeyType::kString:
      break;
  }
  return std::holds_alternative<std::string>(value) ? std::optional(value) : std::nullopt;
}

std::string describe_allowed_values(const Key& key) {
  switch (key.type) {
    case KeyType::kBool:
      return "true or false";
    case KeyType::kInteger:
      return "an integer" + format_integer_limits(key);
    case KeyType::kNumber:
    case KeyType::kNumberOrDoubleArray:
      return "a number" + format_key_limits(key, to_text(key.max)) +
             (accepts_list(key) ? ", or a list of them" : "") +
             (key.symbols.empty()
                  ? ""
                  : ", or " + join_names(key.symbols, "or") + " or a multiple of it");
    case KeyType::kDoubleArray:
      return "a list of numbers" + format_key_limits(key, to_text(key.max));
    case KeyType::kEnum:
      return join_names(key.symbols, "or");
    case KeyType::kIntegerList:
      return "a list of integers" + format_integer_limits(key);
    case KeyType::kStringList:
      return "a list of names";
    case KeyType::kNestedList:
      return "a list of numbers, or of such lists";
    case KeyType::kStringOrInteger:
      return "a name or an integer";
    case KeyType::kString:
      break;
  }
  return "text";
}

Value validate_value(const Key& key, const Value& value, std::string_view location,
                     std::string_view name) {
  auto result = try_coerce_value(key, value);
  if (!result) throw_input_error(location, name, describe_value_error(key, value, location));
  return std::move(*result);
}

std::vector<Key> get_common_keys_for_models(std::span<const Schema> schemas) {
  std::vector<Key> keys = get_common_keys();
  Key& model = *std::ranges::find(keys, "model", &Key::name);
  for (const Schema& schema : schemas) model.symbols.push_back(schema.model);
  return keys;
}

}  // namespace learnsim
