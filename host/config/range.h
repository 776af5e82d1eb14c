// A swept key's values, from a table such as {start = 0.001, stop = 1, count = 7, spacing = "log"}.
#pragma once

#include <string_view>

#include "host/base/value.h"

namespace learnsim {

// Both endpoints are included. If `is_integer`, values are rounded to integers. Duplicates are
// removed. Throws an InputError that contains `location` and `name`.
List read_range(const Table& range, bool is_integer, std::string_view location,
                std::string_view name);

}  // namespace learnsim
