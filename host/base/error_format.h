// Helpers that format input error messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "host/base/message.h"

namespace learnsim {

std::string to_lower_case(std::string_view text);

// Returns `text` in quotes, truncated, and with control characters escaped.
std::string quote_excerpt(std::string_view text);

// Such as `"a", "b" or "c"`, where `conjunction` is "or". A long list is truncated.
std::string join_names(std::span<const std::string_view> names, std::string_view conjunction);

// Returns `did you mean "NAME"?` for the element of `names` that is closest to `input_name`, or
// `default_hint` if none is close.
std::string suggest_name(std::string_view input_name, std::span<const std::string_view> names,
                         std::string_view default_hint);

// Throws the InputError `LOCATION: KEY: MESSAGE`.
[[noreturn]] void throw_input_error(std::string_view location, std::string_view key,
                                    const ErrorMessage& message);

}  // namespace learnsim
