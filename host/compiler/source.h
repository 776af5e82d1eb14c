// The compiler's entry points: from a valid program to source text for one target.
#pragma once

#include <string>

#include "host/compiler/layout.h"
#include "host/compiler/step_blocking.h"

namespace learnsim::compiler {

// What the passes before the layout need to know of a target.
struct ScheduleOptions {
  BlockOrder block_order;
  std::int64_t max_selection_size;  // see lower_small_indexing()

  auto operator<=>(const ScheduleOptions&) const = default;
};

ScheduleOptions choose_schedule_options(const Target& target);

// Runs the passes before the layout. The variables of `program` keep their indices.
// Throws InputError if one trial's arrays exceed their limit.
Schedule schedule_program(Program program, const ScheduleOptions& options);

// Returns source that includes no header, and defines the function that toolchain.h loads. It
// contains no text from the program.
std::string generate_source(const Program& program, const Schedule& schedule, const Layout& layout);

}  // namespace learnsim::compiler
