// Typed access to parsed JSON. A missing field or a wrong type throws an InputError that gives the
// field's path, such as variants[2].name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "host/base/value.h"

namespace learnsim {

// The largest count or step that stored results may hold. A double represents every integer up to
// this value exactly.
inline constexpr std::int64_t kMaxStoredCount = std::int64_t{1} << 53;

// A non-owning view of a Value, which must outlive the view.
class JsonField {
 public:
  explicit JsonField(const Value& value, std::string path = {})
      : value_(&value), path_(std::move(path)) {}

  bool has_key(std::string_view key) const;  // false if the value is null
  JsonField operator[](std::string_view key) const;
  JsonField get_member(const Table::value_type& entry) const;

  bool as_bool() const;
  std::int64_t as_integer() const;
  std::int64_t as_count() const;  // from 0 to kMaxStoredCount
  double as_double() const;       // kNoValue for null
  std::string as_string() const;
  const List& as_list() const;
  const Table& as_table() const;

  // Returns the result of `read(JsonField)` for each item of a list.
  template <typename Read>
  auto map_items(Read read) const {
    std::vector<std::invoke_result_t<Read, const JsonField&>> items;
    items.reserve(as_list().size());
    for (std::size_t i = 0; i < as_list().size(); ++i)
      items.push_back(std::invoke(read, get_item(i)));
    return items;
  }

  // Unless `condition` holds, throws InputError "<path> should be <description>".
  void require(bool condition, std::string_view description) const;

 private:
  JsonField get_item(std::size_t index) const;
  std::string make_child_path(std::string_view key) const;

  template <typename Type>
  const Type& get_as(std::string_view description) const;

  const Value* value_;
  std::string path_;
};

}  // namespace learnsim
