// Lossless serialization of a Value. JSON would lose infinities and text that is not UTF-8.
//
// The bytes are a Protocol Buffers message, which docs/clusters.md specifies.
#pragma once

#include <string>
#include <string_view>

#include "host/base/errors.h"
#include "host/base/value.h"

namespace learnsim {

std::string to_bytes(const Value& value);

// The functions below report malformed data with an InputError whose message is a clause with no
// file name.
Value value_from_bytes(std::string_view bytes);

[[noreturn]] void throw_malformed_metadata();

template <typename T>
const T& get_stored_value(const Value* value) {
  const T* typed = value ? std::get_if<T>(value) : nullptr;
  if (!typed) throw_malformed_metadata();
  return *typed;
}

template <typename T>
const T& get_stored_field(const Table& table, std::string_view key) {
  return get_stored_value<T>(find_value(table, key));
}

}  // namespace learnsim
