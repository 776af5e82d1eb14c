// Estimates of the work in a schedule, which guide its layout and the sizes of batches.
#pragma once

#include "host/compiler/schedule.h"

namespace learnsim::compiler {

struct SectionCost {
  double operation_count = 0;  // in multiplications, as if each of the model's `when` blocks ran
  // These two omit `when` blocks, which often run rarely.
  double iteration_count = 0;
  double loop_nest_count = 0;
};

SectionCost estimate_cost(const Schedule& schedule, Section section);

// The number of elements in the buffers that `step` uses.
std::int64_t count_working_set(const Schedule& schedule);

}  // namespace learnsim::compiler
