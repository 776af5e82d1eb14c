// Parses the entries of a sweep into their lists of values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"
#include "host/config/inputs.h"

namespace learnsim {

// Splits a comma-separated list of key names, such as "outputs, inputs".
std::vector<std::string> split_key_names(std::string_view names);

// Adds an entry of [sweep] to `inputs`, or one of the sweep of the section `variant`, which
// replaces an entry of the same keys for that section. The entries of [sweep] must come first.
// `raw_values` is a list, or a table that describes a range. Throws InputError.
void add_sweep_axis(ExperimentInputs& inputs, std::optional<std::size_t> variant,
                    const std::vector<KeyAddress>& addresses, const Value& raw_values,
                    const std::string& location, std::string_view name);

// Throws InputError if a [[variant]] section sets a key that is swept for it.
void check_swept_keys_unset(const ExperimentInputs& inputs);

}  // namespace learnsim
