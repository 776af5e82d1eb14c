// Generates the key reference page from the key declarations.
#pragma once

#include <span>
#include <string>

#include "host/config/key.h"

namespace learnsim {

// Markdown: a second-level heading and a table for the common keys, then for each model.
std::string format_key_reference(std::span<const Schema> schemas);

}  // namespace learnsim
