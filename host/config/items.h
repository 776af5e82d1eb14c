// A uniform view of a List or a DoubleArray.
#pragma once

#include <cstddef>

#include "host/base/value.h"

namespace learnsim {

inline bool is_list(const Value& value) {
  return std::holds_alternative<List>(value) || std::holds_alternative<DoubleArray>(value);
}

// A value of any other type is treated as a list of one item.
class ListView {
 public:
  explicit ListView(const Value& value) : value_(value) {}

  std::size_t size() const {
    if (const auto* array = std::get_if<DoubleArray>(&value_)) return array->get_items().size();
    const auto* list = std::get_if<List>(&value_);
    return list ? list->size() : 1;
  }

  Value operator[](std::size_t index) const {
    if (const auto* array = std::get_if<DoubleArray>(&value_)) return array->get_items()[index];
    const auto* list = std::get_if<List>(&value_);
    return list ? (*list)[index] : value_;
  }

 private:
  const Value& value_;
};

}  // namespace learnsim
