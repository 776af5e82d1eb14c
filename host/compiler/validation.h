// Checks the rules of docs/compiler.md. Code generated from a valid program stays within its
// arrays.
#pragma once

#include <string_view>

#include "host/compiler/program.h"

namespace learnsim::compiler {

// Throws InputError, which includes `reason`, unless `condition` holds.
void require_valid(bool condition, std::string_view reason);

// Throws InputError if `program` is invalid or exceeds a limit.
void validate_program(const Program& program);

}  // namespace learnsim::compiler
