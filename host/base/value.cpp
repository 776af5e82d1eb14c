#include "host/base/value.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <optional>

namespace learnsim {
namespace {

constexpr std::size_t kMaxInlineListBytes = 120;

std::uint32_t compute_array_checksum(std::span<const double> numbers) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(numbers.data()), numbers.size_bytes());
}

// Returns an abbreviation of the list, or nullopt if it is short enough to print in full.
std::optional<std::string> abbreviate_long_list(std::span<const double> numbers,
                                                std::uint32_t checksum) {
  if (numbers.size() < kMaxInlineListBytes &&
      fmt::formatted_size("{}", fmt::join(numbers, ", ")) <= kMaxInlineListBytes) {
    return std::nullopt;
  }
  return fmt::format("[{:g}, {:g}, ..., {:g}] ({} numbers, #{:08x})", numbers[0], numbers[1],
                     numbers.back(), numbers.size(), checksum);
}

// Within a list or a table, TOML needs quotes around text.
std::string format_nested_value(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text ? fmt::format("{:?}", *text) : to_text(value);
}

struct ValueFormatter {
  std::string operator()(std::monostate) const { return {}; }
  std::string operator()(const auto& scalar) const { return fmt::format("{}", scalar); }
  std::string operator()(const DoubleArray& array) const {
    if (auto text = abbreviate_long_list(array.get_items(), array.get_checksum()))
      return std::move(*text);
    return fmt::format("[{}]", fmt::join(array.get_items(), ", "));
  }
  std::string operator()(const List& list) const {
    std::vector<double> numbers;
    for (const Value& item : list) {
      if (const auto number = to_number(item)) numbers.push_back(*number);
    }
    if (numbers.size() == list.size()) {
      if (auto text = abbreviate_long_list(numbers, compute_array_checksum(numbers)))
        return std::move(*text);
    }
    std::vector<std::string> items;
    items.reserve(list.size());
    for (const Value& item : list) items.push_back(format_nested_value(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  std::string operator()(const Table& table) const {
    std::vector<std::string> items;
    items.reserve(table.size());
    for (const auto& [key, item] : table) items.push_back(key + " = " + format_nested_value(item));
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
};

}  // namespace

DoubleArray::DoubleArray(std::vector<double> values)
    : items_(std::make_shared<const std::vector<double>>(std::move(values))),
      checksum_(compute_array_checksum(*items_)) {}

bool DoubleArray::operator==(const DoubleArray& other) const {
  return items_ == other.items_ ||
         (checksum_ == other.checksum_ && std::ranges::equal(get_items(), other.get_items()));
}

std::optional<double> to_number(const Value& value) {
  if (const auto* floating_point = std::get_if<double>(&value)) return *floating_point;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return static_cast<double>(*integer);
  return std::nullopt;
}

const Value* find_value(const Table& table, std::string_view key) {
  const auto match = std::ranges::find(table, key, &Table::value_type::first);
  return match == table.end() ? nullptr : &match->second;
}

std::string to_text(const Value& value) { return std::visit(ValueFormatter{}, value); }

}  // namespace learnsim
