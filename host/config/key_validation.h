// Validates a value against a key's declaration, and describes the allowed values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"
#include "host/config/key.h"

namespace learnsim {

// Converts `value` to the canonical form for the key's type (a number as a double, an enum value in
// lower case, integers as a List, other lists as a DoubleArray). Returns nullopt if it is invalid.
std::optional<Value> try_coerce_value(const Key& key, const Value& value);

// Such as `an integer from 1 to 1024`.
std::string describe_allowed_values(const Key& key);

// Returns the result of try_coerce_value(), or throws the InputError `LOCATION: NAME: REASON`.
Value validate_value(const Key& key, const Value& value, std::string_view location,
                     std::string_view name);

// get_common_keys(), with the schemas' model names as the allowed values of `model`.
std::vector<Key> get_common_keys_for_models(std::span<const Schema> schemas);

}  // namespace learnsim
