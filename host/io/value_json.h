// Converts a Value to and from strict JSON, which has neither infinities nor NaN.
#pragma once

#include <string>
#include <string_view>

#include "host/base/value.h"

namespace learnsim {

// Returns indented JSON that ends in a newline. An infinity becomes "inf" or "-inf", and NaN
// becomes null. Bytes that are not UTF-8 are dropped.
std::string to_json(const Value& value);

// Preserves the order of keys, and distinguishes 1 from 1.0. "inf" and "-inf" become numbers, whose
// to_text() is the same string, and null becomes an empty Value. Throws InputError with the
// position of a syntax error.
Value value_from_json(std::string_view text);

}  // namespace learnsim
