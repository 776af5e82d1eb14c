#include "host/io/json_fields.h"

#include <fmt/format.h>

#include <cmath>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/statistics/summary.h"

namespace learnsim {

template <typename Type>
const Type& JsonField::get_as(std::string_view description) const {
  require(std::holds_alternative<Type>(*value_), description);
  return std::get<Type>(*value_);
}

bool JsonField::has_key(std::string_view key) const {
  const Value* child = find_value(as_table(), key);
  return child != nullptr && !std::holds_alternative<std::monostate>(*child);
}

JsonField JsonField::operator[](std::string_view key) const {
  const Value* child = find_value(as_table(), key);
  if (child == nullptr)
    throw InputError(fmt::format("the field {} is missing", make_child_path(key)));
  return JsonField(*child, make_child_path(key));
}

JsonField JsonField::get_member(const Table::value_type& entry) const {
  return JsonField(entry.second, make_child_path(sanitize_line(entry.first, kMaxQuotationLength)));
}

bool JsonField::as_bool() const { return get_as<bool>("true or false"); }
std::int64_t JsonField::as_integer() const { return get_as<std::int64_t>("an integer"); }
const List& JsonField::as_list() const { return get_as<List>("a list"); }
const Table& JsonField::as_table() const { return get_as<Table>("an object"); }

std::int64_t JsonField::as_count() const {
  require(as_integer() >= 0 && as_integer() <= kMaxStoredCount, "from 0 to 2^53");
  return as_integer();
}

double JsonField::as_double() const {
  const std::optional<double> number = to_number(*value_);
  require(number || std::holds_alternative<std::monostate>(*value_), "a number");
  return number.value_or(kNoValue);
}

// The parser converts the string "inf" to a number, so convert it back.
std::string JsonField::as_string() const {
  return std::isinf(to_number(*value_).value_or(0)) ? to_text(*value_)
                                                    : get_as<std::string>("text");
}

void JsonField::require(bool condition, std::string_view description) const {
  if (condition) return;
  throw InputError(fmt::format("{} should be {}", path_.empty() ? "it" : path_, description));
}

JsonField JsonField::get_item(std::size_t index) const {
  return JsonField(as_list()[index], fmt::format("{}[{}]", path_, index));
}

std::string JsonField::make_child_path(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

}  // namespace learnsim
