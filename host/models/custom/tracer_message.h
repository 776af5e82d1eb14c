// The binary messages between PythonSource and the tracer. python/learnsim/_model_messages.py
// implements the same encoding.
// The tracer is the Python code that converts a model's functions to the compiler's IR.
#pragma once

#include <string>
#include <string_view>

#include "host/base/value.h"

namespace learnsim {

std::string encode_tracer_message(const Value& value);
Value decode_tracer_message(std::string_view message);

// A message may also come from a damaged checkpoint, so these throw InputError if it is malformed.
[[noreturn]] void throw_malformed_trace();

template <typename T>
const T& get_traced_value(const Value* value) {
  const T* typed = std::get_if<T>(value);
  if (typed == nullptr) throw_malformed_trace();
  return *typed;
}

template <typename T>
const T& get_traced_field(const Table& table, std::string_view name) {
  return get_traced_value<T>(find_value(table, name));
}

}  // namespace learnsim
